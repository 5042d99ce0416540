"""OpenAI's request and reply formats, as direct calls, batch jobs and embeddings all use them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, SecretStr, ValidationError

from raysys.errors import UserError
from raysys.llm.attempts import Call, Failure, Reply, RequestSpec
from raysys.llm.prompts import Messages, size
from raysys.llm.specs import OPENAI, Llm

if TYPE_CHECKING:
    import openai

_NO_QUOTA = re.compile(r"insufficient_quota|credit_balance|(spend|usage)_limit_exceeded|billing_")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|input) length|too many tokens"
    r"|(prompt|input)\b.{0,30} too (long|large)",
    re.IGNORECASE,
)
_SETTINGS = ("model", "temperature", "response_format", "reasoning_effort", "max_tokens")
_LONGEST_WAIT = 600


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int = Field(ge=0)
    completion_tokens: int = Field(0, ge=0)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def cautious_tokens(messages: Messages) -> int:
    """A server's tokenizer is not at hand. If this is too few, it says so, and more is cut."""
    return size(messages) // 3


def request_body(spec: RequestSpec, call: Call) -> dict[str, Any]:
    llm, question = spec.llm, spec.question
    schema = {"name": question.name, "strict": True, "schema": question.schema}
    # Reasoning models refuse the old name of the limit, and Ollama ignores the new one.
    limit = "max_completion_tokens" if llm.reasoning or llm.base_url == OPENAI else "max_tokens"
    return {
        "model": llm.name,
        "messages": call.messages,
        "response_format": {"type": "json_schema", "json_schema": schema},
        limit: call.answer_tokens,
        **({} if llm.reasoning else {"temperature": call.temperature}),
        **({"reasoning_effort": llm.reasoning_effort} if llm.reasoning_effort else {}),
    }


def tokens_in(body: Any) -> tuple[int, int] | None:
    with suppress(ValidationError, KeyError, TypeError):
        usage = _Usage.model_validate(body["usage"])
        return usage.prompt_tokens, usage.completion_tokens
    return None


class Server:
    """Reads one server's replies. Its key is taken out of every error."""

    def __init__(self, llm: Llm, key: SecretStr) -> None:
        self._llm, self._key = llm, key.get_secret_value()
        self.has_answered = False
        self._refused_connections = 0

    @property
    def client_options(self) -> dict[str, Any]:
        llm = self._llm
        return {"api_key": self._key, "base_url": llm.base_url, "timeout": llm.timeout_seconds}

    def completion(self, body: Any) -> Reply:
        self.has_answered, tokens = True, tokens_in(body)
        try:
            choice = _Completion.model_validate(body).choices[0]
        except ValidationError:
            return Reply(self.masked(f"not a chat completion: {body}"), Failure.INVALID, tokens)
        text = choice.message.content or ""
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Reply(choice.message.refusal or "content filter", Failure.REFUSED, tokens)
        return Reply(text, Failure.CUT_OFF if choice.finish_reason == "length" else None, tokens)

    def exception(self, error: "openai.APIError | ValueError") -> Reply:
        import httpx2
        import openai

        if isinstance(error, openai.APIStatusError):
            return self.error(error.status_code, error.body, error.response.headers)
        cause = error.__cause__ or error
        text = self.masked(f"{type(cause).__name__} {cause}".strip())
        if not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Reply(text, Failure.UNAVAILABLE, tokens=None)
        self._refused_connections += 1
        if not self.has_answered and self._refused_connections > 2:
            raise UserError(
                f"No server answers at {self._llm.base_url} ({text}): "
                "start it, or check --base-url."
            )
        return Reply(text, Failure.UNAVAILABLE)

    def error(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> Reply:
        """Raises `UserError` where every other call would fail too."""
        self.has_answered, llm = True, self._llm
        details = body if isinstance(body, dict) else {"message": body}
        text = self.masked(f"{status} {details.get('message') or body}")
        kind = f"{details.get('type')} {details.get('code')}"
        if status == 402 or _NO_QUOTA.search(kind):
            raise UserError(
                f"The quota for {llm.model} is spent ({text}): add credit, then run again."
            )
        if status in (401, 403):
            raise UserError(f"{llm.base_url} refused the key ({text}): check {llm.key_variable}.")
        if status in (404, 405):
            raise UserError(
                f"{llm.base_url} does not serve this for {llm.name} ({text}): check the model's "
                "name and --base-url, which usually ends in /v1."
            )
        if status == 429:
            return Reply(text, Failure.LIMITED, retry_after=_retry_after(headers or {}))
        if status == 413 or _TOO_LONG.search(f"{kind} {text}"):
            return Reply(text, Failure.TOO_LONG)
        if status in (408, 409) or status >= 500:
            return Reply(text, Failure.UNAVAILABLE, retry_after=_retry_after(headers or {}))
        if details.get("param") in _SETTINGS:
            raise UserError(
                f"{llm.model} does not accept this request ({text}): choose a model with "
                "structured output, and for a reasoning model set llm.reasoning_tokens."
            )
        return Reply(text, Failure.REJECTED)

    def masked(self, text: str) -> str:
        return " ".join(text.replace(self._key, "[key]").split())[:500]


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return min(float(headers[name]) * unit, _LONGEST_WAIT)
    return 0
