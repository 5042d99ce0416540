"""From what the user named to one model, with all that decides its answers."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from raysys.config.llms import LlmSettings, plain_address
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.llm.providers import EXAMPLE_MODEL, PROVIDERS, SERVED, share_a_server
from raysys.runtime.models import model_identity, model_location

OPENAI = "https://api.openai.com/v1"
_BACKENDS = (*SERVED, "vllm", "local")
_REASONING_MODELS = re.compile(r"(o\d|gpt-[5-9])(?!.*-chat)")
"""This decides journal keys, so it cannot change. Further names go in the next."""
_THINKING_MODELS = re.compile(
    r"openai/(o\d|gpt-[5-9])(?!.*-chat)|(.*/)?(gemini-(2\.5|[3-9])|claude-[a-z]+-[5-9])"
)
_REASONING_TOKENS = 4096
_SERVED_CALLS = 64
_SLOTS = {("local", "cpu"): 8, ("local", "cuda"): 32, ("vllm", "cpu"): 16, ("vllm", "cuda"): 256}


class Llm(LlmSettings):
    model: str

    @property
    def backend(self) -> str:
        return self.model.partition(":")[0]

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]

    @property
    def is_served(self) -> bool:
        return self.backend in SERVED

    @property
    def is_on_this_machine(self) -> bool:
        host = urlsplit(self.base_url or "").hostname or ""
        return not self.is_served or is_loopback(host) or host in ("0.0.0.0", "::")

    @property
    def canonical(self) -> str:
        """A provider's prefix only stands for settings, so it shares answers with `openai:`."""
        return f"openai:{self.name}" if self.is_served else self.model

    @property
    def is_openai_reasoner(self) -> bool:
        return self.is_served and bool(_REASONING_MODELS.match(self.name))

    @property
    def reasoning(self) -> int:
        if self.reasoning_tokens is not None:
            return self.reasoning_tokens
        return _REASONING_TOKENS if self.is_openai_reasoner else 0

    @property
    def thinking_room(self) -> int:
        """Tokens to add for a model that thinks, if `reasoning` has not settled the matter."""
        is_open = self.is_served and self.reasoning_tokens is None and not self.reasoning
        return _REASONING_TOKENS if is_open else 0

    @property
    def is_known_to_think(self) -> bool:
        if self.reasoning_effort:
            return self.reasoning_effort != "none"
        return bool(_THINKING_MODELS.match(self.name))

    @property
    def identity(self) -> dict[str, Any]:
        """Prices, limits and worker counts are not in it, so changing them costs nothing."""
        identity: dict[str, Any] = {"model": self.canonical, "temperature": self.temperature}
        if self.is_served:
            reasoning = [self.reasoning, self.reasoning_effort]
            return identity | {"server": self.base_url, "reasoning": reasoning}
        weights = [model_identity(name) for name in (self.name, self.adapter) if name]
        exact = {k: v for k, v in self.vllm.items() if k in ("dtype", "quantization", "revision")}
        return identity | {"weights": weights, **exact}

    def slots_on(self, device: str) -> int:
        """Calls in flight: in all for a server, and in each worker for a model that is loaded."""
        return self.concurrency or _SLOTS.get((self.backend, device), _SERVED_CALLS)

    def key(self) -> SecretStr:
        key = os.environ.get(self.key_variable, "").strip()
        is_optional = self.key_variable in ("OPENAI_API_KEY", "OLLAMA_API_KEY")
        if not key and (self.base_url == OPENAI or not is_optional):
            raise UserError(f"{self.model} needs a key: set {self.key_variable}.")
        if not re.fullmatch(r"[!-~]*", key):
            raise UserError(
                f"{self.key_variable} holds spaces or unusual characters: set it again."
            )
        return SecretStr(key or "no-key-given")  # the client insists on one; local servers do not


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def named_llm(settings: Settings) -> Llm | None:
    if settings.llm.model in (None, "none"):
        return None
    return resolve_llm(settings.llm, settings.llms)


def other_llm(settings: Settings, name: str) -> Llm:
    """A second model. A named one has its own settings; any other shares the first one's server."""
    if name == settings.llm.model:
        return resolve_llm(settings.llm, settings.llms)
    unshared = {"model", "adapter", "knowledge_cutoff"}
    if settings.llm.model:
        unshared |= {"input_price", "output_price", "context_tokens"}
        unshared |= {"reasoning_tokens", "reasoning_effort"}
    is_apart = name in settings.llms or not share_a_server(settings.llm.model or name, name)
    shared = {} if is_apart else settings.llm.model_dump(exclude=unshared)
    return resolve_llm(LlmSettings(model=name, **shared), settings.llms)


def resolve_llm(given: LlmSettings, named: Mapping[str, LlmSettings]) -> Llm:
    """What `given` sets beside a name takes the place of that entry's own settings."""
    values = given.model_dump(exclude_defaults=True)
    if entry := named.get(given.model or ""):
        values = entry.model_dump() | values | {"model": entry.model}
    backend, _, name = str(values.get("model")).partition(":")
    if backend not in _BACKENDS or not name:
        raise UserError(
            f"'{given.model}' is not a language model: write one of {', '.join(_BACKENDS)}, a "
            f"colon and the model's name, as in {EXAMPLE_MODEL}; or a name from the `llms` "
            f"settings ({', '.join(named) or 'none yet'})."
        )
    if backend in SERVED:
        chosen = LlmSettings.model_validate(values).model_dump(exclude_defaults=True)
        values = PROVIDERS.get(backend, {}) | chosen
        if values.get("adapter"):
            raise UserError("A server loads its own adapters: name one as openai:ADAPTER.")
        url = values.get("base_url") or os.environ.get("OPENAI_BASE_URL") or OPENAI
        return Llm.model_validate(values | {"base_url": plain_address(url)})
    if adapter := values.get("adapter"):
        if not Path(adapter, "adapter_config.json").is_file():
            raise UserError(f"{adapter} has no adapter_config.json: name a PEFT adapter's folder.")
        values["adapter"] = str(Path(adapter).resolve())
    return Llm(**values | {"model": f"{backend}:{model_location(name)}", "base_url": None})
