"""Which stage follows which. Each function is one command, and returns its JSON document."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from raysys.config.load import Choices
from raysys.config.settings import Settings
from raysys.corpus.checks import require_enough
from raysys.corpus.drafts import DraftSource, read_drafts
from raysys.corpus.ingest import ingest as ingest_papers
from raysys.forecast.backtest import backtest as run_backtest
from raysys.forecast.embed import embed as embed_papers
from raysys.forecast.fit import fit as fit_model
from raysys.forecast.forecasters import method_named
from raysys.forecast.graph import build_graph
from raysys.forecast.loading import Corpus
from raysys.forecast.scores import read_scores, store_scores
from raysys.forecast.windows import NoWindow, choose_windows, parse_cutoffs, parse_length
from raysys.pipeline.stored import COMMANDS, current_artefacts
from raysys.report.page import write_report
from raysys.report.trust import trust_sentence
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

Document = dict[str, Any]
Sources = Sequence[str | Path]


@dataclass
class _Stages:
    """The stages that others rest on, each brought up to date when it is first asked for."""

    corpus: Corpus
    settings: Settings

    @cached_property
    def embeddings(self) -> Manifest:
        return embed_papers(self.corpus.workspace, self.settings, self.corpus.papers)

    @cached_property
    def graph(self) -> Manifest:
        return build_graph(self.corpus, self.settings, self.embeddings)

    def backtest(self) -> Manifest:
        require_enough(self.corpus.papers.summary["with_counts"])
        choose_windows(self.corpus.calendar, self.settings.backtest)  # refuse before embedding
        graph = self._graph_for(self.settings.backtest.forecasters)
        return run_backtest(self.corpus, self.settings, self.embeddings, graph)

    def model(self) -> Manifest:
        require_enough(self.corpus.papers.summary["with_counts"])
        graph = self._graph_for([self.settings.fit.forecaster])
        return fit_model(self.corpus, self.settings, self.embeddings, graph)

    def _graph_for(self, forecasters: Iterable[str]) -> Manifest | None:
        return self.graph if any(method_named(name).uses_graph for name in forecasters) else None


def forecast(
    workspace: Workspace, choices: Choices, sources: Sources, drafts: DraftSource | None
) -> Document:
    settings = _with_scorer_tested(_checked(choices.resolve()))
    to_score = read_drafts(drafts, settings.ingest, strict=False) if drafts is not None else None
    with workspace.writing():
        papers = ingest_papers(workspace, settings, sources)
        stages = _Stages(Corpus(workspace, papers), settings)
        tested, untested = None, []
        try:
            tested = stages.backtest()
        except NoWindow as error:
            if settings.backtest.window:
                raise
            untested = [str(error)]
        model = stages.model()
        scores = store_scores(workspace, model, to_score) if to_score else None
        made = filter(None, [papers, stages.embeddings, stages.graph, tested, model, scores])
        artefacts = {manifest.name: manifest for manifest in made}
        notices = _notices(*artefacts.values()) + untested
        return {
            "ingest": _ingested(workspace, papers),
            **(tested.summary if tested else {"forecasters": {}, "windows": []}),
            "scores": read_scores(workspace, scores) if scores else [],
            "trust": trust_sentence(model, tested),
            "notices": notices,
            "report": write_report(workspace, artefacts, notices),
        }


def ingest(workspace: Workspace, choices: Choices, sources: Sources) -> Document:
    settings = choices.resolve()
    with workspace.writing():
        papers = ingest_papers(workspace, settings, sources)
    return _ingested(workspace, papers) | {"notices": papers.notices}


def embed(workspace: Workspace, choices: Choices) -> Document:
    with _resuming(workspace, choices) as stages:
        made = stages.embeddings
    return {
        "papers": made.rows.kept,
        "models": made.models,
        **made.summary,
        "notices": made.notices,
    }


def graph(workspace: Workspace, choices: Choices) -> Document:
    with _resuming(workspace, choices) as stages:
        made = stages.graph
    counts = {"citations": made.rows.read, "dropped": made.rows.dropped}
    return counts | made.summary | {"notices": made.notices}


def fit(workspace: Workspace, choices: Choices) -> Document:
    with _resuming(workspace, choices) as stages:
        made = stages.model()
    return {
        "papers": made.rows.kept,
        **made.summary,
        "notices": _notices(stages.corpus.papers, made),
    }


def backtest(workspace: Workspace, choices: Choices) -> Document:
    with _resuming(workspace, choices) as stages:
        made = stages.backtest()
    notices = _notices(stages.corpus.papers, made)
    return made.summary | {"trust": trust_sentence(None, made), "notices": notices}


def report(workspace: Workspace, choices: Choices, drafts: DraftSource | None) -> Document:
    workspace.require("papers", COMMANDS["papers"])
    with workspace.writing():
        if drafts is not None:
            model = workspace.require("model", COMMANDS["model"])
            store_scores(workspace, model, read_drafts(drafts, choices.resolve().ingest))
        artefacts, left_out = current_artefacts(workspace)
        notices = _notices(*artefacts.values()) + left_out
        return {"notices": notices, "report": write_report(workspace, artefacts, notices)}


@contextmanager
def _resuming(workspace: Workspace, choices: Choices) -> Iterator[_Stages]:
    """Embeddings and the graph keep their stored settings, unless others are named."""
    workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        earlier = filter(None, map(workspace.manifest, ("embeddings", "graph")))
        inherited = {name: values for made in earlier for name, values in made.settings.items()}
        papers = workspace.require("papers", COMMANDS["papers"])
        yield _Stages(Corpus(workspace, papers), _checked(choices.resolve(inherited)))


def _checked(settings: Settings) -> Settings:
    """Refuses a mistyped setting before any work."""
    for name in (settings.fit.forecaster, *settings.backtest.forecasters):
        method_named(name)
    if settings.backtest.cutoffs:
        parse_cutoffs(settings.backtest.cutoffs)
    if settings.backtest.window:
        parse_length(settings.backtest.window)
    return settings


def _with_scorer_tested(settings: Settings) -> Settings:
    names = settings.backtest.forecasters
    if method_named(settings.fit.forecaster) in map(method_named, names):
        return settings
    tested = settings.backtest.model_copy(update={"forecasters": (settings.fit.forecaster, *names)})
    return settings.model_copy(update={"backtest": tested})


def _ingested(workspace: Workspace, papers: Manifest) -> Document:
    dropped_at = str(workspace.folder(papers) / "dropped") if papers.rows.dropped else None
    return papers.rows.model_dump() | papers.summary | {"dropped_rows": dropped_at}


def _notices(*manifests: Manifest) -> list[str]:
    return [notice for manifest in manifests for notice in manifest.notices]
