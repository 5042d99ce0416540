"""The Python API, and the `score` command that is built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysys.config.advice import for_python
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.drafts import Draft, DraftSource, is_table, read_drafts, read_drafts_with_notes
from raysys.corpus.drafts.tables import Frame, rows_of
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
from raysys.pipeline.frames import ForecastDocument, as_files, shaped_like
from raysys.pipeline.paying import paying_for
from raysys.pipeline.settings import settings_for
from raysys.records import Record
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    import pandas


class Scorer:
    """Scores drafts with a workspace, or a copy of its `model/` folder. It starts no Ray.

    It can be sent to Ray's workers, if they can read that location.
    """

    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._open(opened := Workspace(workspace), open_model(opened))

    def _open(self, workspace: Workspace, model: FittedModel) -> None:
        self._workspace, self._model = workspace, model
        self._fingerprint = workspace.require("model", "fit").fingerprint
        self.field, self.trust, self.notices = model.field, model.trust, model.notices

    def __getstate__(self) -> tuple[str, str]:
        refuse_paid_vectors(self._model)
        return str(self._workspace.root), self._fingerprint

    def __setstate__(self, state: tuple[str, str]) -> None:
        self._open(Workspace(state[0]), model_in_worker(*state))

    def __repr__(self) -> str:
        return f"<Scorer for {self.field}, in {self._workspace.root}>"

    @for_python
    def score(
        self, drafts: DraftSource, *, settings: Mapping[str, Any] | None = None
    ) -> "list[Score] | pandas.DataFrame":
        """Scores a table or manuscript, a list of `Path`s, a DataFrame, or texts or mappings.

        A mapping is like {"title": ..., "abstract": ...}. Order is kept, and each score has its
        `rank`. A pandas DataFrame or Series gives a DataFrame with the same index. `settings` may
        hold `ingest.columns`, `ingest.date_order` or `calls.max_cost`.
        """
        resolved = settings_for(self._workspace, SettingsOverrides(overrides=settings or {}))
        read = read_drafts(drafts, resolved.ingest)
        with paying_for(read, self._workspace, Gate(resolved.calls)):
            return shaped_like(drafts, self._model.score(read))


@lru_cache(1)
def model_in_worker(workspace: str, fingerprint: str) -> FittedModel:
    """Each process opens it once."""
    opened = Workspace(workspace)
    if opened.require("model", "fit").fingerprint != fingerprint:
        raise UserError(f"The model in {workspace} was fitted again meanwhile: score again.")
    return open_model(opened)


def refuse_paid_vectors(model: FittedModel) -> None:
    if model.summary.encoder.service:
        raise UserError(
            "This model gets its vectors from a server, and workers would each spend up to the "
            "cap: score the drafts in one process, up to 100,000 at a time."
        )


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

    @for_python
    def score(
        self, pairs: PairSource, *, settings: Mapping[str, Any] | None = None
    ) -> "list[RewardScore] | pandas.DataFrame":
        """Scores a file, a DataFrame, or a list of {"goal": ..., "idea": ...} or of (goal, idea).

        Order is kept, and so is a pandas DataFrame's index. `settings` may hold `ingest.columns`.
        """
        rows = rows_of(pairs) if isinstance(pairs, Frame) else pairs
        resolved = settings_for(self._workspace, SettingsOverrides(overrides=settings or {}))
        read = list(read_own_pairs(rows, resolved.ingest, labelled=False))
        return shaped_like(pairs, self._model.score(read))


@for_python
def run_forecast(
    sources: str | Path | Sequence[str | Path] | Frame,
    *,
    workspace: str | Path = "workspace",
    drafts: DraftSource | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> ForecastDocument:
    """Does what `raysys forecast` does, and returns its JSON document.

    The papers may be a DataFrame. `settings` has dotted keys, as in {"backtest.seeds": 1}.
    """
    from raysys.pipeline.commands import forecast

    overrides = SettingsOverrides(preset, None, settings or {})
    with as_files(sources) as named:
        return ForecastDocument(forecast(Workspace(workspace), overrides, named, drafts).to_json())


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
