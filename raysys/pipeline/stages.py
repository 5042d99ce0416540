"""One command's settings and language models, and the stages that others rest on."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.ingest.checks import require_enough
from raysys.errors import UserError
from raysys.forecast.backtest.backtest import backtest
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import Window, choose_windows, parse_cutoffs, parse_length
from raysys.forecast.embeddings.embed import embed
from raysys.forecast.graph.edges import build_graph
from raysys.forecast.models import method_named
from raysys.forecast.scoring.fit import fit
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.pipeline.models import Models, choose_models
from raysys.pipeline.stored import COMMANDS
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

Document = dict[str, Any]


@dataclass
class Stages:
    """Each is brought up to date when it is first asked for."""

    workspace: Workspace
    papers: Manifest
    settings: Settings
    engine: LlmClient
    models: Models
    notices: list[str] = field(default_factory=list)

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.workspace, self.papers, self.settings.impact.horizon)

    @cached_property
    def embeddings(self) -> Manifest:
        return embed(self.workspace, self.settings, self.papers, self.engine, self.models.embedder)

    @cached_property
    def graph(self) -> Manifest:
        verifier = self.models.verifier
        corpus = Corpus(self.workspace, self.papers)  # edges do not depend on a horizon
        return build_graph(corpus, self.settings, self.embeddings, self.engine, verifier)

    def windows(self) -> list[Window]:
        require_enough(self.papers.summary["with_counts"])
        if self.settings.backtest.labels == "known":
            self.corpus.require_dated("--labels known")
        return choose_windows(self.corpus.calendar, self.settings.backtest)[0]

    def bench(self, forecasters: Iterable[str]) -> Backtest:
        self.windows()  # refuse before embedding
        graph = self._graph_for(forecasters)
        return Backtest(self.corpus, self.settings, self.embeddings, graph)

    def backtest(self) -> Manifest:
        bench = self.bench(self.settings.backtest.forecasters)
        return backtest(bench, self.engine, self.models.forecasters)

    def model(self, without: pa.Array | None = None) -> Manifest:
        require_enough(int(self.corpus.calendar.counted.sum()))
        graph = self._graph_for([self.settings.fit.forecaster])
        return fit(self.corpus, self.settings, self.embeddings, graph, without)

    def _graph_for(self, forecasters: Iterable[str]) -> Manifest | None:
        return self.graph if any(method_named(name).uses_graph for name in forecasters) else None


def resume(
    workspace: Workspace,
    choices: SettingsOverrides,
    command: str,
    work: Callable[[Stages], Document],
) -> Document:
    """Embeddings and the graph keep their stored settings and models, unless others are named."""
    workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        earlier = list(filter(None, map(workspace.manifest, ("embeddings", "graph"))))
        inherited = {name: values for made in earlier for name, values in made.settings.items()}
        settings = checked(choices.resolve(inherited))
        models = choose_models(settings, command, [] if choices.preset else earlier)
        papers = workspace.require("papers", COMMANDS["papers"])
        stages = Stages(
            workspace, papers, settings, LlmClient(workspace, settings, command), models
        )
        if not choices.preset and (tuned := _winner(stages, command)):
            stages.settings = choices.resolve(inherited | {"fame": tuned})
        return metered(stages.engine, lambda: work(stages))


def _winner(stages: Stages, command: str) -> dict[str, Any] | None:
    """The settings that `sweep` chose, unless they have seen papers that are to be tested on."""
    settings, made = stages.settings, stages.workspace.manifest("sweep")
    forecasters = {
        "fit": [settings.fit.forecaster],
        "backtest": settings.backtest.forecasters,
        "study": ["fame"],
    }.get(command, ())
    if not made or not any("fame" in method_named(name).sections for name in forecasters):
        return None
    first = made.summary["windows"][0]["cutoff"]
    if stages.workspace.is_stale(made):
        stages.notices.append("FAME is untuned: the sweep is older than the corpus.")
    elif command != "fit" and stages.windows()[0].label < first:
        stages.notices.append(f"FAME is untuned: the sweep has seen the papers up to {first}.")
    else:
        stages.notices.append("FAME starts from the settings that `raysys sweep` chose.")
        return dict(made.summary["best"])
    return None


def metered(engine: LlmClient, work: Callable[[], Document]) -> Document:
    """Adds what the calls used; or, in a dry run, gives what they would use."""
    notices = []
    try:
        document = work()
        if not engine.rules.dry_run:
            return document | {"usage": engine.finish()}
    except DryRun:
        if engine.estimates:
            notices = ["Calls that rest on these answers, if any, are priced once they exist."]
    stages = [asdict(estimate) for estimate in engine.estimates]
    totals = {
        key: None if any(stage[key] is None for stage in stages) else sum(s[key] for s in stages)
        for key in ("calls", "input_tokens", "max_output_tokens", "cost")
    }
    return {"dry_run": True, **totals, "stages": stages, "notices": notices}


def checked(settings: Settings) -> Settings:
    """Refuses a mistyped setting before any work."""
    for name in settings.backtest.forecasters:
        method_named(name)
    if method_named(settings.fit.forecaster).prompted:
        raise UserError(
            f"{settings.fit.forecaster} is not fitted, so cannot score drafts: "
            "name it in --forecasters, or choose another --forecaster."
        )
    if settings.backtest.cutoffs:
        parse_cutoffs(settings.backtest.cutoffs)
    if settings.backtest.window:
        parse_length(settings.backtest.window)
    return settings
