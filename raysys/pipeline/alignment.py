"""From pairs to a judged generator. Each function is one command, and returns its JSON document."""

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.config.sources import Selection
from raysys.corpus.ingest.papers import ingest
from raysys.corpus.ingest.sources import is_fetched
from raysys.corpus.signals.adding import with_counts
from raysys.errors import UserError
from raysys.ideate.data.extraction import instructions_for
from raysys.ideate.judge import judging
from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.policy.sampler import engine_name
from raysys.ideate.rl.placement import lay_out
from raysys.ideate.sft.training import located
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm, named_llm
from raysys.pipeline.forecasting import Sources, refresh_report
from raysys.pipeline.ideation import tested_reward
from raysys.pipeline.stages import Document, checked, metered
from raysys.pipeline.stored import current_artefacts
from raysys.pipeline.training import Training, resume_training
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.models import model_location, require_model
from raysys.workspace.store import Workspace


def align(workspace: Workspace, choices: SettingsOverrides, sources: Sources) -> Document:
    settings = checked(choices.resolve())
    instructions_for(settings.extract.prompt, settings.extract)
    stages = Training(workspace, settings, LlmClient(workspace, settings, "align"), "align", {})
    judges = _judges(stages)

    def work() -> Document:
        _check_rl(stages)
        with_counts(
            workspace, settings, ingest(workspace, _for_fetching(settings, sources), sources)
        )
        if settings.calls.dry_run:
            return _price(stages, judges)
        parts = {"reward": tested_reward(stages), "sft": _sft(stages), "rl": _rl(stages)}
        parts["judge"] = _judged(stages, judges)
        notices = [notice for part in parts.values() for notice in part.pop("notices")]
        return parts | {
            "notices": list(dict.fromkeys(notices)),
            "report": refresh_report(workspace),
        }

    with workspace.writing():
        return metered(stages.engine, work)


def _for_fetching(settings: Settings, sources: Sources) -> Settings:
    """What the sample would leave out is not fetched."""
    if not any(map(is_fetched, sources)):
        return settings
    wanted = settings.sample.model_dump(include={"since", "until", "fields", "open_access"})
    return settings.model_copy(update={"select": settings.select.over(Selection(**wanted))})


def sft(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        trained, model = workspace.manifest("sft"), located(stages.settings.policy).model
        if not trained or trained.models != [model]:
            require_model(model, "--policy-model")  # before any call is paid for
        return _price(stages, {}) if stages.settings.calls.dry_run else _sft(stages)

    return resume_training(workspace, choices, "sft", work)


def rl(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        _check_rl(stages)
        if stages.settings.calls.dry_run:
            return _price(stages, {})
        return _rl(stages) | {"report": refresh_report(workspace)}

    return resume_training(workspace, choices, "rl", work)


def judge(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        judges = _judges(stages)
        _check_rl(stages)
        if stages.settings.calls.dry_run:
            return _price(stages, judges)
        return _judged(stages, judges) | {"report": refresh_report(workspace)}

    return resume_training(workspace, choices, "judge", work)


def _sft(stages: Training) -> Document:
    made = stages.sft
    own = {"pairs": made.rows.kept, "dropped": made.rows.dropped, "model": made.models[0]}
    own |= {"policy": str(stages.workspace.folder(made)), "notices": stages.notices(made)}
    return made.summary | own


def _rl(stages: Training) -> Document:
    made, weights = stages.rl, stages.settings.rl.rewards
    notices = stages.notices(made)
    if weights.forecaster and not stages.guide:
        notices.append("The workspace has no papers, so the forecaster's reward was left out.")
    own = {"weights": weights.model_dump(), "policy": str(stages.workspace.folder(made))}
    return made.summary | own | {"notices": notices}


def _judged(stages: Training, judges: dict[str, Llm]) -> Document:
    workspace = stages.workspace
    made = judging.judge(workspace, stages.settings, stages.ideas, stages.engine, judges)
    return made.summary | {
        "ideas": f"{workspace.folder(stages.ideas)}/{IDEAS}",
        "verdicts": f"{workspace.folder(made)}/{judging.VERDICTS}" if judges else None,
        "notices": stages.notices(made),
    }


def _judges(stages: Training) -> dict[str, Llm]:
    """A missing key or price is refused now, and not after hours of training."""
    judges = stages.others(stages.settings.judge.judges)
    if not judges and (llm := named_llm(stages.settings)):
        judges = {llm.model: llm}
    for llm in judges.values():
        stages.engine.terms(llm)
        if not llm.is_served:
            require_model(llm.name, "--judge")
        elif not stages.settings.calls.dry_run:
            llm.key()
    return judges


def _check_rl(stages: Training) -> None:
    """Refuses before the earlier stages run. A workspace that has them needs no second look."""
    settings = stages.settings
    if not any(settings.rl.rewards.model_dump().values()):
        raise UserError("Every reward has weight 0: raise one, such as rl.rewards.model.")
    embedder = stages.models.embedder if settings.rl.rewards.forecaster else None
    if embedder and settings.calls.max_cost is not None:
        raise UserError(
            f"--max-cost cannot hold, since the forecaster's reward sends every rollout to "
            f"{embedder.model} uncounted: leave it out, or set rl.rewards.forecaster=0."
        )
    models = {
        "sft": located(settings.policy).model,
        "reward": model_location(settings.reward.model),
    }
    current = current_artefacts(stages.workspace)[0]
    trained = all(n in current and current[n].models == [model] for n, model in models.items())
    if not trained and not settings.calls.dry_run:
        layout = lay_out(settings, expected_nodes(settings.ray))
        engine_name(settings.sampling, layout.device)


def _price(stages: Training, judges: dict[str, Llm]) -> Document:
    """A dry run trains nothing."""
    workspace, settings, pairs = stages.workspace, stages.settings, stages.pairs
    if not judges:
        raise DryRun
    written = current_artefacts(workspace)[0].get("ideas")
    if written and written.settings["judge"].items() <= settings.judge.model_dump().items():
        judging.judge(workspace, settings, written, stages.engine, judges)
        raise DryRun
    judging.price_unwritten(workspace, settings, pairs, stages.engine, judges)
