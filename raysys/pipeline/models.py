"""Which language model does which job in a command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raysys.config.llms import LlmSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.models import method_named
from raysys.llm.specs import Llm, named_llm, other_llm, resolve_llm
from raysys.workspace.manifest import Manifest


@dataclass(frozen=True)
class Models:
    embedder: Llm | None
    verifier: Llm | None
    forecasters: Mapping[str, Llm]


def choose_models(settings: Settings, command: str, earlier: Sequence[Manifest]) -> Models:
    """`llm` is for the command's own job. Earlier stages keep the models that they were made by."""
    made = {manifest.name: manifest for manifest in earlier}
    tests = command in ("backtest", "forecast")
    return Models(
        _embedder(settings, command, made.get("embeddings")),
        kept_or_named(settings, made.get("graph"), command in ("graph", "forecast")),
        _forecasters(settings) if tests else {},
    )


def _embedder(settings: Settings, command: str, made: Manifest | None) -> Llm | None:
    name, given = settings.embed.model, settings.llm
    stored = (
        made.summary.get("service") if made and made.settings["embed"]["model"] == name else None
    )
    if not (stored or name in settings.llms or name.startswith("openai:")):
        return None
    own = _changes(given)
    if stored and (command != "embed" or given.model):
        own = {}
    elif given.model:  # prices and limits are then the chat model's
        shared = () if name in settings.llms else ("base_url", "key_variable")
        own = {key: value for key, value in own.items() if key in shared}
    base = stored if stored and name not in settings.llms else {"model": name}
    service = resolve_llm(LlmSettings(**base | own), settings.llms)
    if not service.is_served:
        raise UserError(
            f"{name} is {service.model}, which gives no vectors: name an openai: model."
        )
    return service


def kept_or_named(settings: Settings, made: Manifest | None, is_own_job: bool) -> Llm | None:
    """The model that `made` was made by, unless the command is for this job and names one."""
    if is_own_job and settings.llm.model:
        return named_llm(settings)
    stored = made.summary.get("llm") if made else None
    return Llm(**stored | (_changes(settings.llm) if is_own_job else {})) if stored else None


def _forecasters(settings: Settings) -> dict[str, Llm]:
    llms = {}
    for name in settings.backtest.forecasters:
        if method_named(name).prompted:
            own = name.partition("@")[2]
            llm = other_llm(settings, own) if own else named_llm(settings)
            if llm is None:
                raise UserError(f"The forecaster {name} needs a language model: give --llm.")
            llms[name] = llm
    return llms


def _changes(given: LlmSettings) -> dict[str, Any]:
    return given.model_dump(exclude_defaults=True, exclude={"model"})
