"""Which stage follows which. Each function is one command, and returns its JSON document."""

from collections.abc import Sequence
from pathlib import Path

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.drafts import DraftSource, read_drafts
from raysys.corpus.ingest.papers import ingest as ingest_papers
from raysys.corpus.signals.adding import add_signals, with_counts
from raysys.errors import UserError
from raysys.forecast.data.windows import NoWindow
from raysys.forecast.models import method_named
from raysys.forecast.scoring.scores import read_scores, store_scores
from raysys.llm.client import LlmClient
from raysys.pipeline.models import choose_models
from raysys.pipeline.stages import Document, Stages, checked, metered, resume
from raysys.pipeline.stored import (
    ALIGNMENT,
    COMMANDS,
    IDEATION,
    STUDIES,
    current_artefacts,
    notices_of,
)
from raysys.report.graphml import write_graphml
from raysys.report.page import write_report
from raysys.report.trust import trust_sentence
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

Sources = Sequence[str | Path]

_TRAINED = ("evaluation", "rl")


def forecast(
    workspace: Workspace, choices: SettingsOverrides, sources: Sources, drafts: DraftSource | None
) -> Document:
    settings = _with_scorer_tested(checked(choices.resolve()))
    models, engine = (
        choose_models(settings, "forecast", []),
        LlmClient(workspace, settings, "forecast"),
    )
    to_score = read_drafts(drafts, settings.ingest, strict=False) if drafts is not None else None

    def work() -> Document:
        papers = with_counts(workspace, settings, ingest_papers(workspace, settings, sources))
        stages = Stages(workspace, papers, settings, engine, models)
        tested, untested = None, []
        try:
            tested = stages.backtest()
        except NoWindow as error:
            if settings.backtest.window:
                raise
            untested = [str(error)]
        model, graph = stages.model(), stages.graph
        if settings.calls.dry_run:  # scoring may call an embeddings server
            return {}
        scores = store_scores(workspace, model, to_score) if to_score else None
        made = filter(None, [papers, stages.embeddings, graph, tested, model, scores])
        artefacts = {manifest.name: manifest for manifest in made}
        notices = notices_of(*artefacts.values()) + untested
        if any(map(workspace.manifest, _TRAINED + STUDIES)):
            current = current_artefacts(workspace)[0]
            artefacts |= {n: m for n, m in current.items() if n in IDEATION + ALIGNMENT + STUDIES}
        return {
            "ingest": _ingested(workspace, papers),
            **(tested.summary if tested else {"forecasters": {}, "windows": []}),
            "scores": read_scores(workspace, scores) if scores else [],
            "trust": trust_sentence(model, tested),
            "notices": notices,
            "report": write_report(workspace, artefacts, notices),
        }

    with workspace.writing():
        return metered(engine, work)


def ingest(workspace: Workspace, choices: SettingsOverrides, sources: Sources) -> Document:
    settings = choices.resolve()
    with workspace.writing():
        papers = ingest_papers(workspace, settings, sources)
    return _ingested(workspace, papers) | {"notices": papers.notices}


def signals(workspace: Workspace, choices: SettingsOverrides) -> Document:
    settings = choices.resolve()
    workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        before = workspace.require("papers", COMMANDS["papers"])
        papers, unasked = add_signals(workspace, settings, before)
    shown = ("signals", "lookups", "failed", "counted_by", "counted_on", "edges")
    return {
        "papers": papers.rows.kept,
        **{key: papers.summary[key] for key in shown},
        "details": str(workspace.folder(papers) / "lookups"),
        "notices": papers.notices + unasked,
    }


def embed(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Stages) -> Document:
        made = stages.embeddings
        counts = {"papers": made.rows.kept, "models": made.models}
        return counts | made.summary | {"notices": made.notices}

    return resume(workspace, choices, "embed", work)


def graph(
    workspace: Workspace, choices: SettingsOverrides, graphml: Path | None = None
) -> Document:
    def work(stages: Stages) -> Document:
        made, cited = stages.graph, stages.corpus.papers.summary["edges"]
        document = {"citations": cited, "dropped": made.rows.dropped, **made.summary}
        notices = list(made.notices)
        if stages.settings.graph.candidates == "neighbours":
            document["neighbours"] = made.rows.read
        elif not cited:
            notices.append("The corpus has no references: try --candidates neighbours.")
        if made.summary["verified"]:
            document["verdicts"] = str(workspace.folder(workspace.require("verdicts", "graph")))
        if graphml and not stages.settings.calls.dry_run:
            document["graphml"] = write_graphml(stages.corpus, made, graphml)
        return document | {"notices": notices}

    if graphml and graphml.suffix.lower() not in (".graphml", ".xml"):
        raise UserError(f"The graph cannot be written to {graphml}: name a .graphml file.")
    return resume(workspace, choices, "graph", work)


def fit(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Stages) -> Document:
        made = stages.model()
        notices = notices_of(stages.corpus.papers, made) + stages.notices
        return {"papers": made.rows.kept, **made.summary, "notices": notices}

    return resume(workspace, choices, "fit", work)


def backtest(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Stages) -> Document:
        made = stages.backtest()
        notices = notices_of(stages.corpus.papers, made) + stages.notices
        if "llm.model" in choices.overrides and not stages.models.forecasters:
            notices.append(
                "No forecaster asked the language model: add llm, llm+fame or tournament to "
                "--forecasters, or verify edges with `raysys graph --llm`."
            )
        return made.summary | {"trust": trust_sentence(None, made), "notices": notices}

    return resume(workspace, choices, "backtest", work)


def report(
    workspace: Workspace,
    choices: SettingsOverrides,
    drafts: DraftSource | None,
    lineage: Sequence[str] = (),
) -> Document:
    if not any(map(workspace.manifest, _TRAINED)):
        workspace.require("papers", COMMANDS["papers"])
    if lineage:
        workspace.require("graph", COMMANDS["graph"])
    with workspace.writing():
        if drafts is not None:
            model = workspace.require("model", COMMANDS["model"])
            store_scores(workspace, model, read_drafts(drafts, choices.resolve().ingest))
        artefacts, left_out = current_artefacts(workspace)
        if not artefacts.keys() & {"papers", *_TRAINED}:
            raise UserError(f"There is nothing current to report. {' '.join(left_out)}")
        notices = notices_of(*artefacts.values()) + left_out
        return {"notices": notices, "report": write_report(workspace, artefacts, notices, lineage)}


def refresh_report(workspace: Workspace) -> str:
    artefacts, _ = current_artefacts(workspace)
    return write_report(workspace, artefacts, notices_of(*artefacts.values()))


def _with_scorer_tested(settings: Settings) -> Settings:
    names = settings.backtest.forecasters
    if method_named(settings.fit.forecaster) in map(method_named, names):
        return settings
    tested = settings.backtest.model_copy(update={"forecasters": (settings.fit.forecaster, *names)})
    return settings.model_copy(update={"backtest": tested})


def _ingested(workspace: Workspace, papers: Manifest) -> Document:
    has_dropped = any(name.startswith("dropped/") for name in papers.files)
    dropped_at = str(workspace.folder(papers) / "dropped") if has_dropped else None
    return papers.rows.model_dump() | papers.summary | {"dropped_rows": dropped_at}
