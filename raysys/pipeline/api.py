"""The Python API, and the `score` command that is built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import DraftSource, read_drafts
from raysys.corpus.pairs import PairSource, has_goals, read_own_pairs
from raysys.corpus.schema import PapersSummary
from raysys.errors import UserError
from raysys.forecast.scoring.results import Score
from raysys.forecast.scoring.scorer import open_model
from raysys.ideate.reward.scorer import RewardScore, TrainedReward
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.workspace.store import Workspace


class Scorer:
    """Scores drafts with the model in a workspace. It starts no Ray and writes nothing."""

    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._model = open_model(Workspace(workspace))
        self.field, self.trust = self._model.field, self._model.trust
        self.notices = self._model.notices

    def score(
        self, drafts: DraftSource, *, settings: Mapping[str, Any] | None = None
    ) -> list[Score]:
        """Scores a file, or a list of texts or of mappings such as {"title": ..., "abstract": ...}.

        Order is kept. `settings` may hold `ingest.columns` or `ingest.date_order`.
        """
        options = SettingsOverrides("laptop", overrides=settings or {}).resolve().ingest
        return self._model.score(read_drafts(drafts, options))


class RewardModel:
    """Scores (goal, idea) pairs. `location` is a workspace, or a reward model's own folder."""

    def __init__(self, location: str | Path = "workspace") -> None:
        store = Workspace(location)
        self.notices: list[Notice] = []
        folder = store.root
        if not folder.exists("adapter_config.json"):
            model = store.require("reward", "train-reward")
            folder = store.folder(model)
            stale = Notice(Kind.STALE, "The reward model is older than its pairs: train it again.")
            self.notices = [stale] if store.is_stale(model) else synthetic_notice(store)
        self._model = TrainedReward(folder)

    def score(
        self, pairs: PairSource, *, settings: Mapping[str, Any] | None = None
    ) -> list[RewardScore]:
        """Scores a file, or a list of {"goal": ..., "idea": ...} or of (goal, idea).

        Order is kept. `settings` may hold `ingest.columns`.
        """
        options = SettingsOverrides("laptop", overrides=settings or {}).resolve().ingest
        return self._model.score(list(read_own_pairs(pairs, options, labelled=False)))


def run_forecast(
    sources: str | Path | Sequence[str | Path],
    *,
    workspace: str | Path = "workspace",
    drafts: DraftSource | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Does what `raysys forecast` does, and returns its JSON document.

    `settings` has dotted keys, such as {"backtest.cutoffs": "2016..2021"}.
    """
    from raysys.pipeline.commands import forecast

    named = [sources] if isinstance(sources, str | Path) else sources
    result = forecast(
        Workspace(workspace), SettingsOverrides(preset, None, settings or {}), named, drafts
    )
    return result.to_json()


@dataclass(frozen=True)
class PairScore(RewardScore):
    score: float
    """The reward again, under the name that a draft's score has."""

    @classmethod
    def from_reward(cls, reward: RewardScore) -> "PairScore":
        return cls(**vars(reward), score=reward.reward)


class ScoreResult(Record):
    scores: list[Score] | list[PairScore]
    notices: list[Notice]
    csv: str | None = None
    field: str | None = None
    """For drafts: the name of the corpus, and how far to trust the ranking."""
    trust: str | None = None


def score(
    location: str, overrides: SettingsOverrides, source: Path | list[str], goal: str | None
) -> ScoreResult:
    """Pairs go to the reward model, unless the workspace has a forecaster and no reward model."""
    workspace, options = Workspace(location), overrides.resolve().ingest
    has_forecaster, has_reward = (bool(workspace.manifest(name)) for name in ("model", "reward"))
    pairs: PairSource | None = None
    if goal is not None:
        pairs = [{"id": d.id, "goal": goal, "idea": d.text} for d in read_drafts(source, options)]
    elif isinstance(source, Path) and (has_reward or not has_forecaster):
        pairs = source if has_goals(source, options) else None
    if pairs is not None:
        model = RewardModel(location)
        rewards = model.score(pairs, settings=overrides.overrides if goal is None else None)
        return ScoreResult(scores=list(map(PairScore.from_reward, rewards)), notices=model.notices)
    if has_reward and not has_forecaster:
        raise UserError(
            f"{workspace.root} has a reward model and no forecaster: "
            "give --goal or a goal column, or run `raysys fit`."
        )
    scorer = Scorer(location)
    scores = scorer.score(source, settings=overrides.overrides)
    return ScoreResult(
        scores=scores, notices=scorer.notices, field=scorer.field, trust=scorer.trust
    )


def synthetic_notice(workspace: Workspace) -> list[Notice]:
    papers, text = workspace.manifest("papers"), "The workspace's field is synthetic."
    return [Notice(Kind.SYNTHETIC, text)] if papers and PapersSummary.of(papers).synthetic else []
