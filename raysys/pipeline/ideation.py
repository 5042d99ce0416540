"""From papers to a reward model. Each function is one command, and returns its JSON document."""

from raysys.config.load import SettingsOverrides
from raysys.errors import UserError
from raysys.ideate.data.prompt_selection import pick_prompt as rank_prompts
from raysys.ideate.reward.baselines import baselines
from raysys.ideate.reward.evaluation import evaluate
from raysys.llm.budget.estimates import DryRun
from raysys.llm.specs import named_llm
from raysys.pipeline.forecasting import refresh_report
from raysys.pipeline.stages import Document
from raysys.pipeline.training import Training, resume_training
from raysys.runtime.models import require_model
from raysys.workspace.store import Workspace

_EXAMPLES = 3


def sample(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        made = stages.sample
        where = {"sample": str(workspace.folder(made)), "notices": stages.notices()}
        return made.rows.model_dump() | made.summary | where

    return resume_training(workspace, choices, "sample", work)


def extract(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        made = stages.pairs
        folder = workspace.folder(made) / "pairs"
        first = folder.read_table(next(iter(folder.sizes())), ["id", "goal", "idea"])
        own = {"pairs": str(folder), "examples": first.slice(0, _EXAMPLES).to_pylist()}
        return made.rows.model_dump() | made.summary | own | {"notices": stages.notices(made)}

    return resume_training(workspace, choices, "extract", work)


def pick_prompt(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        settings, llm = stages.settings, named_llm(stages.settings)
        if llm is None:
            raise UserError("Prompts are tried on a language model: give --llm.")
        judges = list(stages.others(settings.pick.judges).values()) or [llm]
        made = rank_prompts(workspace, settings, stages.sample, stages.engine, llm, judges)
        own = {"papers": made.rows.kept, "details": str(workspace.folder(made))}
        return made.summary | own | {"notices": made.notices}

    return resume_training(workspace, choices, "pick-prompt", work)


def train_reward(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Training) -> Document:
        return tested_reward(stages) | {"report": refresh_report(workspace)}

    return resume_training(workspace, choices, "train-reward", work)


def tested_reward(stages: Training) -> Document:
    workspace, settings = stages.workspace, stages.settings
    zero_shot, trained = stages.others(settings.evaluation.zero_shot), workspace.manifest("reward")
    if not trained or trained.models != [settings.reward.model]:
        require_model(settings.reward.model, "--reward-model")  # before any call is paid for
    pairs = stages.pairs
    others = baselines(workspace, settings, pairs, stages.engine, zero_shot)
    if settings.calls.dry_run:
        raise DryRun
    tested = evaluate(workspace, settings, pairs, stages.reward, others)
    return {
        **tested.summary,
        "baselines": others.summary["results"],
        **stages.reward.summary,
        "pairs": {key: pairs.summary[key] for key in ("source", "split", "cutoffs", "parts")},
        "model": str(workspace.folder(stages.reward)),
        "notices": stages.notices(pairs, others, tested),
    }
