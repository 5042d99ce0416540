"""Settings of language models, and of the calls made to them."""

import re
from datetime import date
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from raysys.config.section import Section
from raysys.errors import UserError

DEFAULT_CAP = 5.0


class LlmSettings(Section):
    """A language model, and how it is reached."""

    model: str | None = None
    """A name in `llms`, or MODEL after `openai:`, `anthropic:`, `gemini:`, `openrouter:`,
    `ollama:`, `vllm:` or `local:`."""
    base_url: str | None = None
    """The model's server. Unset: its provider's; for `openai:`, `OPENAI_BASE_URL` comes first."""
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the key. Other prefixes than `openai:` have theirs."""
    adapter: str | None = None
    """A LoRA adapter's folder, for `vllm:` and `local:`."""
    input_price: float | None = Field(None, ge=0)
    """Dollars for a million input tokens. Unset: 0 on this machine, or else the list price."""
    output_price: float | None = Field(None, ge=0)
    """Dollars for a million output tokens."""
    knowledge_cutoff: date | None = None
    """The end of the model's training data, for flagging windows that it may have seen."""
    context_tokens: int | None = Field(None, ge=128)
    """Input is cut to fit. Unset: the model's own, or what its server accepts."""
    temperature: float = Field(0.0, ge=0, le=2)
    """The first attempt's temperature. After a bad answer it is at least 0.7."""
    reasoning_tokens: int | None = Field(None, ge=0)
    """Room for thinking. Unset: 4,096 for a model that is known or seen to think."""
    reasoning_effort: str | None = None
    """Passed to the server, as `none`, `low` or `high`."""
    requests_per_minute: float | None = Field(None, gt=0)
    """The whole cluster's limit."""
    tokens_per_minute: float | None = Field(None, gt=0)
    """The whole cluster's limit. A call counts its estimated input and its longest answer."""
    concurrency: int | None = Field(None, ge=1, le=100_000)
    """Calls in flight: in all for a server (64), in each worker for the others (by hardware)."""
    workers: int | None = Field(None, ge=1, le=1024)
    """Ray actors. Unset: one for 128 calls in flight, or as many as the GPUs hold, or one."""
    gpus: int = Field(1, ge=1)
    """GPUs of one `vllm:` or `local:` worker, on a cluster that has any."""
    timeout_seconds: float = Field(300, gt=0)
    """The longest that one call to a server may take."""
    vllm: dict[str, Any] = {}
    """Further arguments of vLLM's `LLM`."""

    # These raise UserError, since pydantic's own errors would repeat a secret.
    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        return url and plain_address(url)

    @field_validator("key_variable")
    @classmethod
    def _a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise UserError(
                "key_variable must name an environment variable, in capitals: put the key there."
            )
        return name


class CallSettings(Section):
    """Spending, retries and batches, for all calls to language models."""

    max_cost: float | None = Field(None, ge=0)
    """Dollars that one command may spend, counting its unfinished earlier runs. Unset: 5, and a
    stage pays only a model that the command names."""
    embedding_price: float | None = Field(None, ge=0)
    """Dollars for a million tokens sent for vectors, in place of that model's own price."""
    dry_run: bool = False
    """Stop before the first call, and give the calls, tokens and price."""
    retry_failed: bool = False
    """Ask again where the kept outcome is a failure."""
    batch: bool = False
    """Use OpenAI's Batch API, at half price."""
    attempts: int = Field(3, ge=1, le=10)
    """Answers asked for one row, while they are refused, cut off or invalid."""
    retries: int = Field(6, ge=0, le=100)
    """After a server error or a time-out; five times as many after a rate limit."""
    max_failed: float = Field(0.5, ge=0, lt=1)
    """A stage in which a larger share of rows fails is not done."""
    poll_seconds: float = Field(60, gt=0)
    """The longest pause between looks at a batch job."""
    batch_requests: int = Field(50_000, ge=1, le=50_000)
    """The most requests in one batch file."""
    batch_bytes: int = Field(190_000_000, ge=1, le=200_000_000)
    """The largest batch file."""

    @property
    def cap(self) -> float:
        return DEFAULT_CAP if self.max_cost is None else self.max_cost


def plain_address(url: str) -> str:
    if re.search(r"[@?#]", url):
        raise UserError(
            "A server's address may hold no password or query, since it is stored: "
            "put the key in the variable that key_variable names."
        )
    try:
        parts = urlsplit(url.strip())
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole:
        raise UserError(f"'{url}' is not a server's address: write it as http://HOST:PORT/v1.")
    return parts.geturl().rstrip("/")
