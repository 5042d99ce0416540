"""Which language model does which job. A stage keeps the one that it was last made with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from raysys.config.llms import LlmSettings
from raysys.errors import UserError
from raysys.llm.providers import names_a_server, share_a_server
from raysys.llm.specs import Llm, named_llm, other_llm, resolve_llm
from raysys.pipeline.stage import Run

if TYPE_CHECKING:
    from raysys.config.settings import Settings
    from raysys.workspace.manifest import Manifest


def embedder(run: Run) -> Llm | None:
    """The server that `embed.model` names, if it names one."""
    settings, made = run.settings, run.stored.get("embeddings")
    name, given = settings.embed.model, settings.llm
    is_same = made is not None and made.settings["embed"]["model"] == name
    stored = _stored_llm(made, "service") if is_same else None
    if not (stored or name in settings.llms or names_a_server(name)):
        return None
    own = _changes(given)
    if stored and (run.command != "embed" or given.model):
        own = {}
    elif given.model:  # prices and limits are then the chat model's
        is_apart = name in settings.llms or not share_a_server(given.model, name)
        shared = () if is_apart else ("base_url", "key_variable")
        own = {key: value for key, value in own.items() if key in shared}
    base = stored if stored and name not in settings.llms else {"model": name}
    service = resolve_llm(LlmSettings(**base | own), settings.llms)
    if not service.is_served:
        raise UserError(
            f"{name} is {service.model}, which gives no vectors: name an openai: model."
        )
    if run.overrides.resolve().embed.model != name:
        run.client.unnamed.add(service.model)
    return service


def verifier(run: Run) -> Llm | None:
    return _kept_or_named(run, "graph", run.command in ("graph", "forecast"))


def topic_namer(run: Run) -> Llm | None:
    return _kept_or_named(run, "trends", is_own_job=True)


def survey_checker(run: Run) -> Llm | None:
    """A model that is named for a later stage leaves an existing sample as it is."""
    is_first = "sample" not in run.stored and run.command != "judge"
    return _kept_or_named(run, "sample", is_first or run.command in ("sample", "align"))


def extractor(run: Run) -> Llm | None:
    return _kept_or_named(run, "pairs", run.command != "judge")


def prompt_pickers(run: Run) -> list[Llm]:
    """The model that extracts, and then those that mark its work."""
    if not (llm := named_llm(run.settings)):
        raise UserError("Prompts are tried on a language model: give --llm.")
    return [llm, *_others(run, run.settings.pick.judges).values()]


def zero_shot(run: Run) -> dict[str, Llm]:
    return _others(run, run.settings.evaluation.zero_shot)


def judges(run: Run) -> dict[str, Llm]:
    llm = named_llm(run.settings)
    return _others(run, run.settings.judge.judges) or ({llm.model: llm} if llm else {})


def writers(run: Run) -> dict[str, Llm]:
    """The language models among the sources that `judge` compares, by the sources' names."""
    from raysys.ideate.judge.ideas import SOURCES
    from raysys.ideate.judge.sources import REAL, WITH_LITERATURE

    settings, names = run.settings, run.settings.judge.sources
    if len(set(names)) != len(names) or len(names) < 2:
        raise UserError("--source compares two or more different sources: repeat it for each.")
    return {
        name: for_sampling(other_llm(settings, name.removesuffix(WITH_LITERATURE)), settings)
        for name in names
        if name not in (REAL, *SOURCES)
    }


def for_sampling(llm: Llm, settings: Settings) -> Llm:
    """A model that writes ideas must not give the same one every time."""
    return llm.model_copy(update={"temperature": llm.temperature or settings.sampling.temperature})


def forecasters(run: Run) -> dict[str, Llm]:
    from raysys.forecast.models import method_named

    found = {}
    for name in run.settings.backtest.forecasters:
        if method_named(name).prompted:
            own = name.partition("@")[2]
            if not (llm := other_llm(run.settings, own) if own else named_llm(run.settings)):
                raise UserError(f"The forecaster {name} needs a language model: give --llm.")
            found[name] = llm
    return found


def paid_for(run: Run, name: str) -> Manifest | None:
    """A current result that language models had a part in, unless `--llm none` drops it."""
    made, store = run.stored.get(name), run.workspace
    if made and made.models and run.settings.llm.model != "none":
        return made if store.is_whole(made) and not store.is_stale(made) else None
    return None


def _kept_or_named(run: Run, artefact: str, is_own_job: bool) -> Llm | None:
    """`--llm` is for the command's own job, and earlier stages keep their models."""
    given, made = run.settings.llm, run.stored.get(artefact)
    if is_own_job and given.model:
        return named_llm(run.settings)
    if not (stored := _stored_llm(made, "llm")):
        return None
    llm, named = Llm(**stored | (_changes(given) if is_own_job else {})), named_llm(run.settings)
    if not named or named.model != llm.model:
        run.client.unnamed.add(llm.model)
    return llm


def _stored_llm(made: Manifest | None, key: str) -> dict[str, Any] | None:
    """The settings of the model that a stage's summary keeps under `key`."""
    return made.summary.get(key) if made else None


def _others(run: Run, names: tuple[str, ...]) -> dict[str, Llm]:
    return {name: other_llm(run.settings, name) for name in names}


def _changes(given: LlmSettings) -> dict[str, Any]:
    return given.model_dump(exclude_defaults=True, exclude={"model"})
