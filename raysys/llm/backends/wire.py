"""OpenAI's request and reply formats, as direct calls, batch jobs and embeddings all use them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import AliasPath, BaseModel, Field, NonNegativeInt, SecretStr, ValidationError

from raysys.errors import UserError
from raysys.llm.attempts import Adjustment, Call, Failure, Reply, RequestSpec
from raysys.llm.prompts import Messages, size
from raysys.llm.schemas import without_bounds, without_long_bounds
from raysys.llm.specs import OPENAI, Llm
from raysys.runtime.retries import retry_after

if TYPE_CHECKING:
    import openai

_NO_QUOTA = re.compile(
    r"insufficient_quota|credit_balance|(spend|usage)_limit_exceeded|billing_"
    r"|credit balance is too low|specified API usage limits|Key limit exceeded"
)
_DAILY_QUOTA = re.compile(r"PerDay|-per-day|per day \([RT]PD\)")  # Gemini, OpenRouter, OpenAI
_BAD_KEY = re.compile(r"API key (not valid|expired)|valid API key")  # Gemini says it with a 400
_NO_MODEL = re.compile(r"not a valid model ID")  # and so does OpenRouter
_FLAGGED = re.compile(r"moderation|flagged|guardrail", re.IGNORECASE)
_TOO_LARGE = re.compile(r"Request too large")  # for the tokens of a whole minute
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|input) length|too many tokens"
    r"|(prompt|input)\b.{0,30} too (long|large)|input token count.{0,20} exceeds",
    re.IGNORECASE,
)
_REMEDIES = {
    r"max_tokens.*max_completion_tokens": (Adjustment.NEW_LIMIT,),
    r"temperature": (Adjustment.NO_TEMPERATURE,),
    r"schema|grammar|(response|output)_format|structured output|For '\w+' type": (
        Adjustment.NO_BOUNDS,
        Adjustment.NO_SCHEMA,
    ),
}
_NO_REASONING = re.compile(r"reasoning|think", re.IGNORECASE)
_SETTINGS = ("model", "reasoning_effort", "max_tokens", "max_completion_tokens")
_LONGEST_WAIT = 600
_STILL_THINKING = (
    "the model was still thinking, or had only begun its answer, "
    "so raise llm.reasoning_tokens or lower llm.reasoning_effort"
)


def _at(key: str, *path: str | int) -> Any:
    """A field that lies deeper in the reply, and is None if any step of its path is missing."""
    return Field(None, validation_alias=AliasPath(key, *path))


class _Completion(BaseModel):
    choices: list[dict[str, Any]] = Field(min_length=1)
    content: str | None = _at("choices", 0, "message", "content")
    refusal: str | None = _at("choices", 0, "message", "refusal")
    reasoning: Any = _at("choices", 0, "message", "reasoning")
    reasoning_content: Any = _at("choices", 0, "message", "reasoning_content")
    finish_reason: str | None = _at("choices", 0, "finish_reason")

    @property
    def ends_in_thought(self) -> bool:
        """Of a message that was cut off. Where thoughts are hidden, it has no text at all."""
        text = (self.content or "").strip()
        return bool(self.reasoning or self.reasoning_content or not text or text.startswith("<th"))


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt | None = None
    total_tokens: int | None = None
    written_tokens: NonNegativeInt | None = _at("prompt_tokens_details", "cache_write_tokens")
    reasoning_tokens: int | None = _at("completion_tokens_details", "reasoning_tokens")

    @property
    def output(self) -> int:
        """Gemini bills thinking as output, and counts it only in the total."""
        return max(self.completion_tokens or 0, (self.total_tokens or 0) - self.prompt_tokens)

    @property
    def billed(self) -> dict[str, Any]:
        """As the fields of a `Reply`."""
        tokens = self.prompt_tokens, self.output
        return {"tokens": tokens, "written_tokens": self.written_tokens or 0}

    @property
    def has_thinking(self) -> bool:
        return bool(self.reasoning_tokens) or self.output > (self.completion_tokens or 0)


def cautious_tokens(messages: Messages) -> int:
    """A server's tokenizer is not at hand. If this is too few, it says so, and more is cut."""
    return size(messages) // 3


def request_body(spec: RequestSpec, call: Call) -> dict[str, Any]:
    llm, question, adjusted = spec.llm, spec.question, call.adjustments
    at_openai = llm.base_url == OPENAI
    # OpenAI's reasoning models refuse a temperature and the old name of the limit. Ollama ignores
    # the new name, and would have no limit. A batch job is too slow to learn from its refusals.
    is_strict = llm.reasoning and (at_openai or llm.is_openai_reasoner or spec.rules.batch)
    has_new_limit = is_strict or at_openai or Adjustment.NEW_LIMIT in adjusted
    body: dict[str, Any] = {"model": llm.name, "messages": call.messages}
    if Adjustment.NO_SCHEMA not in adjusted:
        schema = question.schema if at_openai else without_long_bounds(question.schema)
        schema = without_bounds(schema) if Adjustment.NO_BOUNDS in adjusted else schema
        named = {"name": question.name, "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    body["max_completion_tokens" if has_new_limit else "max_tokens"] = call.answer_tokens
    if not (is_strict or Adjustment.NO_TEMPERATURE in adjusted):
        body["temperature"] = call.temperature
    if llm.reasoning_effort:
        body["reasoning_effort"] = llm.reasoning_effort
    return body


def tokens_in(body: Any) -> tuple[int, int] | None:
    usage = _usage_in(body)
    return (usage.prompt_tokens, usage.output) if usage else None


def _usage_in(body: Any) -> _Usage | None:
    with suppress(ValidationError, KeyError, TypeError):
        return _Usage.model_validate(body["usage"])
    return None


class Server:
    """Reads one server's replies. Its key is taken out of every error."""

    def __init__(self, llm: Llm, key: SecretStr, is_patient: bool = True) -> None:
        self._llm, self._key, self._is_patient = llm, key.get_secret_value(), is_patient
        self.has_answered = False
        self._silences = 0

    @property
    def client_options(self) -> dict[str, Any]:
        address, timeout = self._llm.base_url, self._llm.timeout_seconds
        return {"api_key": self._key, "base_url": address, "timeout": timeout, "max_retries": 0}

    def completion(self, body: Any) -> Reply:
        self.has_answered, usage = True, _usage_in(body)
        reply = partial(Reply, **usage.billed) if usage else partial(Reply, tokens=None)
        if failed := self.late_error(body):
            return failed
        try:
            answer = _Completion.model_validate(body)
        except ValidationError:
            return reply(self.masked(f"not a chat completion: {body}"), Failure.INVALID)
        error, finish = answer.choices[0].get("error"), answer.finish_reason or ""
        if error or finish == "error":
            return self._late(error or "the answer broke off", body)
        if answer.refusal or finish.startswith(("content_filter", "refusal")):
            return reply(answer.refusal or "content filter", Failure.REFUSED)
        if finish != "length":
            return reply(answer.content or "")
        if not (answer.ends_in_thought or (usage and usage.has_thinking)):
            return reply(answer.content or "", Failure.CUT_OFF)
        remedies = (Adjustment.THINKING,) if self._llm.thinking_room else ()
        return reply(_STILL_THINKING, Failure.CUT_OFF, remedies=remedies)

    def late_error(self, body: Any) -> Reply | None:
        """An error in a reply of status 200, as OpenRouter sends once it has taken a call."""
        error = isinstance(body, dict) and body.get("error")
        return self._late(error, body) if error else None

    def _late(self, error: Any, body: Any) -> Reply:
        code = error.get("code") if isinstance(error, dict) else None
        reply = self.error(code if isinstance(code, int) and code >= 400 else 502, error)
        if usage := _usage_in(body):
            return replace(reply, **usage.billed)
        may_be_billed = reply.failure == Failure.UNAVAILABLE
        return replace(reply, tokens=None) if may_be_billed else reply

    def exception(self, error: "openai.APIError | ValueError") -> Reply:
        import httpx2
        import openai

        if isinstance(error, openai.APIStatusError):
            return self.error(error.status_code, error.body, error.response.headers)
        cause = error.__cause__ or error
        text = self.masked(f"{type(cause).__name__} {cause}".strip())
        self._silences += 1
        is_dead = not self.has_answered and self._silences > 2
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            if is_dead:
                address = self._llm.base_url
                raise UserError(
                    f"No server answers at {address} ({text}): start it, or check --base-url."
                )
            return Reply(text, Failure.UNAVAILABLE)
        stop = None
        if isinstance(error, openai.APITimeoutError) and (is_dead or not self._is_patient):
            stop = (
                f"{self._llm.model} took a call and gave no answer in "
                f"{self._llm.timeout_seconds:g} seconds: try again later, or raise "
                "llm.timeout_seconds."
            )
        return Reply(text, Failure.UNAVAILABLE, None, stop=stop)

    def error(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> Reply:
        """Raises `UserError` where every other call would fail too."""
        self.has_answered, details = True, _details(body)
        text = self.masked(f"{status} {details.get('message') or body} {_passed_on(details)}")
        kind = f"{details.get('type')} {details.get('code')}"
        wait = min(retry_after(headers or {}) or 0, _LONGEST_WAIT)
        reply = partial(Reply, text, status=status, retry_after=wait)
        if status == 403 and _FLAGGED.search(text):
            return reply(Failure.REJECTED)
        self._stop_if_lasting(status, details, text, kind)
        if status == 429 and not _TOO_LARGE.search(text):
            return reply(Failure.LIMITED)
        if status in (413, 429) or _TOO_LONG.search(f"{kind} {text}"):
            return reply(Failure.TOO_LONG)
        is_passing = status in (408, 409) or status >= 500
        if is_passing and "grammar" not in text:  # llama-server may refuse one with a 500
            return reply(Failure.UNAVAILABLE)
        for words, remedies in _REMEDIES.items():
            if re.search(words, f"{details.get('param')} {text}", re.IGNORECASE):
                return reply(Failure.REJECTED, remedies=remedies)
        effort = self._llm.reasoning_effort
        if details.get("param") in _SETTINGS or (effort and _NO_REASONING.search(text)):
            raise UserError(
                f"{self._llm.model} does not accept this request ({text}): check the model's "
                "name, llm.reasoning_effort and llm.reasoning_tokens."
            )
        return reply(Failure.REJECTED)

    def _stop_if_lasting(self, status: int, details: dict[str, Any], text: str, kind: str) -> None:
        llm = self._llm
        if status == 402 or _NO_QUOTA.search(f"{kind} {text}"):
            raise UserError(
                f"The quota for {llm.model} is spent ({text}): add credit, then run again."
            )
        if status == 429 and _DAILY_QUOTA.search(str(details)):
            raise UserError(
                f"The day's quota for {llm.model} is spent ({text}): every answer is kept, so "
                "run again tomorrow, or on a plan with a higher limit."
            )
        if status in (401, 403) or _BAD_KEY.search(text):
            raise UserError(f"{llm.base_url} refused the key ({text}): check {llm.key_variable}.")
        if status in (404, 405) or _NO_MODEL.search(text):
            raise UserError(
                f"{llm.base_url} does not serve this for {llm.name} ({text}): check the model's "
                "name and --base-url, which usually ends in /v1."
            )

    def masked(self, text: str) -> str:
        return " ".join(text.replace(self._key, "[key]").split())[:500]


def _details(body: Any) -> dict[str, Any]:
    """The fields of an error. Gemini puts its error in a list."""
    if isinstance(body, list) and body:
        return _details(body[0])
    if isinstance(body, dict):
        return _details(body["error"]) if body.get("error") and "message" not in body else body
    return {"message": body}


def _passed_on(details: dict[str, Any]) -> str:
    """The words of the provider behind OpenRouter."""
    metadata = details.get("metadata")
    return str(metadata.get("raw") or "") if isinstance(metadata, dict) else ""
