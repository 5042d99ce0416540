"""The Python API."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import DraftSource, read_drafts
from raysys.corpus.pairs import PairSource, read_own_pairs
from raysys.forecast.scoring.scorer import FittedModel, Score
from raysys.ideate.reward.scorer import RewardScore, TrainedReward
from raysys.pipeline.stored import COMMANDS
from raysys.workspace.store import Workspace


class Scorer:
    """Scores drafts with the model in a workspace. It starts no Ray and writes nothing."""

    def __init__(self, workspace: str | Path = "workspace") -> None:
        store = Workspace(workspace)
        model, papers = store.require("model", "forecast SOURCE"), store.manifest("papers")
        self._model = FittedModel(store, model)
        self.notices: list[str] = []
        if store.is_stale(model):
            self.notices.append(
                f"The model is older than the corpus: run `raysys {COMMANDS['model']}`."
            )
        elif papers and papers.summary["synthetic"]:
            self.notices.append("The model was fitted on a synthetic field.")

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
        self.notices: list[str] = []
        folder = store.root
        if not folder.exists("adapter_config.json"):
            model, papers = store.require("reward", COMMANDS["reward"]), store.manifest("papers")
            folder = store.folder(model)
            if store.is_stale(model):
                self.notices.append("The reward model is older than its pairs: train it again.")
            elif papers and papers.summary["synthetic"]:
                self.notices.append("The workspace's field is synthetic.")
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
    from raysys.pipeline.forecasting import forecast

    named = [sources] if isinstance(sources, str | Path) else sources
    return forecast(
        Workspace(workspace), SettingsOverrides(preset, None, settings or {}), named, drafts
    )
