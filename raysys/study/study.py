"""The `study` artefact: the FAME paper's experiments, and ours, on one corpus."""

from dataclasses import replace

from raysys.config.forecasting import StudySettings
from raysys.corpus.ratings import Ratings, read_ratings
from raysys.errors import UserError
from raysys.forecast.backtest.evaluator import ForecasterMetrics, Leaderboard, SpearmanGap
from raysys.forecast.backtest.protocol import Backtest, BacktestSetup
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.graph.edges import GraphSummary
from raysys.forecast.inputs import FIELD, WINDOWS, check_periods, corpus_of, windows_of
from raysys.forecast.models import ABLATIONS, METHODS
from raysys.forecast.tuned import tuned
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stage import Context, Result, Stage
from raysys.study.drafts import DraftsResult, drafts
from raysys.study.signals import SignalsStudy, signals
from raysys.study.views import ViewsResult, views
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, content_key, digest
from raysys.workspace.remote import local_file

BASELINES = ("default", "kernel", "fame", "svr", "xgboost", "mlp", "transformer", "tgcn", "ridge")
ABLATED = ("fame", *(f"fame-{name}" for name in ABLATIONS))
RELABELLED = ("default", "fame", "svr")


class LabelsRow(Record):
    forecaster: str
    horizon: int | None
    hindsight: ForecasterMetrics
    known: ForecasterMetrics
    cost: SpearmanGap


class LabelsResult(Record):
    dated_by: str
    rows: list[LabelsRow]


class Experiments(Record):
    baselines: Leaderboard | None = None
    ablations: Leaderboard | None = None
    labels: LabelsResult | None = None
    drafts: DraftsResult | None = None
    views: ViewsResult | None = None
    signals: SignalsStudy | None = None


class StudySummary(BacktestSetup):
    experiments: Experiments


def ratings_for(corpus: Corpus, options: StudySettings) -> Ratings | None:
    if options.ratings is None:
        return None
    papers = corpus.index.select(["id", "title"]).append_column("doi", corpus.column("doi"))
    return read_ratings(local_file(options.ratings), options.rating_columns, papers)


class StudyResult(StudySummary, Result):
    pass


def recipe(context: Context) -> Recipe:
    backtest = _protocol(context)
    fitted = [method for method in METHODS.values() if not method.prompted]
    sections = {section for method in fitted for section in method.sections}
    chosen = backtest.settings.sections("study", "backtest", "impact", "fit", *sections)
    del chosen["backtest"]["forecasters"]
    chosen["revisions"] = {method.name: method.revision for method in fitted}
    inputs = backtest.inputs
    if ratings := ratings_for(backtest.corpus, backtest.settings.study):
        keys = {name: content_key(row.tobytes().hex()) for name, row in ratings.values.items()}
        inputs |= {"source:ratings": digest([keys, ratings.notices])}
    return Recipe(name="study", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    backtest = _protocol(context)
    settings, ratings = backtest.settings, ratings_for(backtest.corpus, backtest.settings.study)
    chosen, experiments, notices = set(settings.study.experiments), Experiments(), []
    for name, forecasters in (("baselines", BASELINES), ("ablations", ABLATED)):
        if name in chosen:
            tables = backtest.tables(forecasters, name.capitalize())
            setattr(experiments, name, backtest.evaluator.leaderboard(tables))
    if "labels" in chosen and len(chosen) > 1 and backtest.corpus.dated is None:
        text = "`labels` was left out: the corpus has no yearly counts or references."
        notices.append(Notice(Kind.SKIPPED, text))
    elif "labels" in chosen:
        experiments.labels, notices = _labels(backtest)
    if "drafts" in chosen:
        experiments.drafts = drafts(backtest)
        if local_encoder(backtest.embeddings) is None:
            text = "Titles and ideas were not scored alone: that needs a local encoder."
            notices.append(Notice(Kind.SKIPPED, text))
    if "views" in chosen:
        experiments.views = views(backtest, folder)
    if "signals" in chosen:
        experiments.signals = signals(backtest, ratings)
        notices += ratings.notices if ratings else []
    assert backtest.graph is not None
    graph = GraphSummary.of(backtest.graph)
    if experiments.ablations and not graph.verified:
        text = "The graph is unverified, unlike the paper's: see `raysys graph --llm`."
        notices.append(Notice(Kind.TRUST, text))
    if experiments.ablations and not graph.edges:
        text = "The graph has no edges: try `raysys graph --candidates neighbours`."
        notices.append(Notice(Kind.INPUT, text))
    return backtest.outcome(
        StudySummary(**dict(backtest.setup()), experiments=experiments), notices
    )


def result(context: Context) -> StudyResult:
    notices = context.notices_of("papers", "study") + tuned(context, ["fame"], True).notices
    return StudyResult.from_stage(context["study"], notices=notices)


def _protocol(context: Context) -> Backtest:
    settings = tuned(context, ["fame"], is_tested=True).settings
    return Backtest(corpus_of(context), settings, context["embeddings"], context["graph"])


def _check_corpus(context: Context) -> None:
    options = context.settings.study
    if options.rating_columns and not options.ratings:
        raise UserError("--rating names a column of the ratings file: give --ratings FILE.")
    ratings_for(corpus_of(context), options)
    windows_of(context)


STAGE = Stage(
    needs=(*FIELD, "graph"),
    settings=("study", *WINDOWS, "fit"),
    offers=("embeddings",),
    recipe=recipe,
    build=build,
    result=result,
    side_by_side=True,
    trained=True,
    in_report=True,
    check=check_periods,
    check_input={"papers": _check_corpus},
)


def _labels(backtest: Backtest) -> tuple[LabelsResult, list[Notice]]:
    """Measures the cost of learning only from citations made by the cutoff, for two targets."""
    corpus, rows, notices = backtest.corpus, [], []
    source = corpus.require_dated("The experiment `labels`").source
    for horizon in (None, backtest.settings.study.horizon):
        limited = replace(corpus, horizon=horizon)
        late, early = (_labelled(backtest, limited, labels) for labels in ("hindsight", "known"))
        before = early.tables(RELABELLED, "Labels as known")
        for name, tables in late.tables(RELABELLED, "Hindsight labels").items():
            hindsight, known = late.evaluator.scores(tables), late.evaluator.scores(before[name])
            both = {"hindsight": hindsight.metrics(), "known": known.metrics()}
            cost = known.against(hindsight)
            rows.append(LabelsRow(forecaster=name, horizon=horizon, **both, cost=cost))
        notices += late.notices()
    return LabelsResult(dated_by=source, rows=rows), notices


def _labelled(backtest: Backtest, corpus: Corpus, labels: str) -> Backtest:
    settings = backtest.settings
    changed = {
        "impact": settings.impact.model_copy(update={"horizon": corpus.horizon}),
        "backtest": settings.backtest.model_copy(update={"labels": labels}),
    }
    return replace(backtest, corpus=corpus, settings=settings.model_copy(update=changed))
