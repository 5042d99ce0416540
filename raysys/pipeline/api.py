"""The Python API, and the `score` command that is built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.drafts import Draft, DraftSource, is_table, read_drafts, read_drafts_with_notes
from raysys.corpus.pairs import PairSource, has_goals, read_own_pairs
from raysys.corpus.schema import PapersSummary
from raysys.errors import UserError
from raysys.forecast.scoring.early.results import EarlyBacktest, PublishedScore
from raysys.forecast.scoring.results import Score
from raysys.forecast.scoring.scorer import FittedModel, open_model
from raysys.ideate.reward.scorer import RewardScore, TrainedReward
from raysys.llm.budget.gate import Gate
from raysys.llm.budget.spending import UsageReport
from raysys.notices import Kind, Notice
from raysys.pipeline.paying import paying_for
from raysys.pipeline.settings import settings_for
from raysys.records import Record
from raysys.workspace.store import Workspace


class Scorer:
    """Scores drafts with a workspace, or a copy of its `model/` folder. It starts no Ray."""

    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._workspace = Workspace(workspace)
        self._model = open_model(self._workspace)
        self.field, self.trust = self._model.field, self._model.trust
        self.notices = self._model.notices

    def score(
        self, drafts: DraftSource, *, settings: Mapping[str, Any] | None = None
    ) -> list[Score]:
        """Scores a table or manuscript, a list of `Path`s, a DataFrame, or texts or mappings.

        A mapping is like {"title": ..., "abstract": ...}. Order is kept, and each score has its
        `rank`. `settings` may hold `ingest.columns`, `ingest.date_order` or `calls.max_cost`.
        """
        resolved = settings_for(self._workspace, SettingsOverrides(overrides=settings or {}))
        read = read_drafts(drafts, resolved.ingest)
        with paying_for(read, self._workspace, Gate(resolved.calls)):
            return self._model.score(read)


class RewardModel:
    """Scores (goal, idea) pairs. `location` is a workspace, or a reward model's own folder."""

    def __init__(self, location: str | Path = "workspace") -> None:
        self._workspace = workspace = Workspace(location)
        self.notices: list[Notice] = []
        folder = workspace.root
        if not any(map(folder.exists, ("reward.json", "adapter_config.json"))):
            model = workspace.require("reward", "train-reward")
            folder = workspace.folder(model)
            stale = Notice(Kind.STALE, "The reward model is older than its pairs: train it again.")
            self.notices = [stale] if workspace.is_stale(model) else synthetic_notice(workspace)
        self._model = TrainedReward(folder)
        self.notices += self._model.notices

    def score(
        self, pairs: PairSource, *, settings: Mapping[str, Any] | None = None
    ) -> list[RewardScore]:
        """Scores a file, or a list of {"goal": ..., "idea": ...} or of (goal, idea).

        Order is kept. `settings` may hold `ingest.columns`.
        """
        resolved = settings_for(self._workspace, SettingsOverrides(overrides=settings or {}))
        return self._model.score(list(read_own_pairs(pairs, resolved.ingest, labelled=False)))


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
    scores: list[PublishedScore | Score] | list[PairScore]
    notices: list[Notice]
    csv: str | None = None
    field: str | None = None
    """For drafts: the name of the corpus, and how far to trust the ranking."""
    trust: str | None = None
    early_citations: EarlyBacktest | None = None
    usage: UsageReport | None = None


def score(
    location: str,
    overrides: SettingsOverrides,
    source: list[Path] | list[str],
    goal: str | None,
    title: str | None = None,
    text: str | None = None,
) -> ScoreResult:
    """Pairs go to the reward model, unless the workspace has a forecaster and no reward model."""
    workspace = Workspace(location)
    settings = settings_for(workspace, overrides)
    has_forecaster, has_reward = (bool(workspace.manifest(name)) for name in ("model", "reward"))
    file = source[0] if len(source) == 1 and isinstance(source[0], Path) else None
    may_be_pairs = goal is None and (has_reward or not has_forecaster)
    options = settings.ingest
    if file and may_be_pairs and is_table(file, options) and has_goals(file, options):
        return _score_pairs(location, file, overrides.overrides, [])
    if goal is None and has_reward and not has_forecaster:
        raise UserError(
            f"{workspace.root} has a reward model and no forecaster: "
            "give --goal or a goal column, or run `raysys fit`."
        )
    model = open_model(workspace) if goal is None else None
    drafts, notices, _ = read_drafts_with_notes(file or source, options, title=title, text=text)
    if model:
        return score_drafts(workspace, model, settings, drafts, notices)
    pairs = [{"id": draft.id, "goal": goal, "idea": draft.text} for draft in drafts]
    return _score_pairs(location, pairs, None, notices)


def score_drafts(
    workspace: Workspace,
    model: FittedModel,
    settings: Settings,
    drafts: Sequence[Draft],
    notices: list[Notice],
) -> ScoreResult:
    with paying_for(drafts, workspace, Gate(settings.calls)) as gate:
        scores, backtest, remarks = model.with_early_citations(drafts, settings.ingest.counted_on)
    notices = [*notices, *model.notices, *remarks]
    result = ScoreResult(scores=scores, notices=notices, field=model.field, trust=model.trust)
    if backtest:
        result.early_citations = backtest
    if gate.estimates:
        result.usage = gate.finish()
    return result


def _score_pairs(
    location: str, pairs: PairSource, settings: Mapping[str, Any] | None, notices: list[Notice]
) -> ScoreResult:
    model = RewardModel(location)
    scores = list(map(PairScore.from_reward, model.score(pairs, settings=settings)))
    return ScoreResult(scores=scores, notices=[*notices, *model.notices])


def synthetic_notice(workspace: Workspace) -> list[Notice]:
    papers, text = workspace.manifest("papers"), "The workspace's field is synthetic."
    return [Notice(Kind.SYNTHETIC, text)] if papers and PapersSummary.of(papers).synthetic else []
