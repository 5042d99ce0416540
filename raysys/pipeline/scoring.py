"""The `score` command: which of a workspace's models reads what it is given."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import read_drafts
from raysys.corpus.pairs import PairSource, has_goals
from raysys.errors import UserError
from raysys.pipeline.api import RewardModel, Scorer
from raysys.workspace.store import Workspace


def score(
    location: str, choices: SettingsOverrides, source: Path | list[str], goal: str | None
) -> dict[str, Any]:
    """Pairs go to the reward model, unless the workspace has a forecaster and no reward model."""
    workspace, options = Workspace(location), choices.resolve().ingest
    has_forecaster, has_reward = (bool(workspace.manifest(name)) for name in ("model", "reward"))
    pairs: PairSource | None = None
    if goal is not None:
        pairs = [{"id": d.id, "goal": goal, "idea": d.text} for d in read_drafts(source, options)]
    elif isinstance(source, Path) and (has_reward or not has_forecaster):
        pairs = source if has_goals(source, options) else None
    if pairs is not None:
        model = RewardModel(location)
        rewards = map(
            asdict, model.score(pairs, settings=choices.overrides if goal is None else None)
        )
        return {"scores": [{"score": r["reward"], **r} for r in rewards], "notices": model.notices}
    if has_reward and not has_forecaster:
        raise UserError(
            f"{workspace.root} has a reward model and no forecaster: "
            "give --goal or a goal column, or run `raysys fit`."
        )
    scorer = Scorer(location)
    scores = [asdict(score) for score in scorer.score(source, settings=choices.overrides)]
    return {"scores": scores, "notices": scorer.notices}
