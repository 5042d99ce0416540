"""The `model` artefact: a forecaster fitted on every paper, with all that scoring drafts needs."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from raysys.config.settings import Settings
from raysys.corpus.clean.references import title_keys
from raysys.corpus.ingest.checks import require_enough
from raysys.errors import UserError
from raysys.forecast.audit.audit import Auditor, AuditSummary
from raysys.forecast.data.field import Field, History
from raysys.forecast.data.impact import period_starts
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import EmbeddingsSummary, StoredLlm, local_encoder
from raysys.forecast.inputs import FIELD, corpus_of, graph_for, require_counted_papers, uses_graph
from raysys.forecast.library.store import write_library
from raysys.forecast.models import method_named
from raysys.forecast.scoring.folds import write_folds
from raysys.forecast.scoring.scale import CalibrationSummary, Calibrator, HeldOut, Scale
from raysys.forecast.screening.language import Language
from raysys.forecast.screening.screen import Screen
from raysys.forecast.topics.finding import named_topics
from raysys.forecast.tuned import Tuned, tuned
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stage import Context, Result, Stage
from raysys.stats import Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

REVISION = 4
_PROBES = 3
_VECTORS_A_FILE = 50_000


class EncoderSummary(Record):
    model: str
    runtime: str
    service: StoredLlm | None = None


class ModelSummary(Record):
    forecaster: str
    method: str
    topics: list[str]
    newest: date
    reference_papers: int
    calibration: CalibrationSummary | None = None
    encoder: EncoderSummary
    field: str | None = None
    synthetic: bool = False
    audit: AuditSummary | None = None


class FitResult(ModelSummary, Result):
    papers: int


def recipe_of(name: str, context: Context, settings: Settings) -> Recipe:
    method = method_named(settings.fit.forecaster)
    graph = graph_for(context, [settings.fit.forecaster])
    inputs = corpus_of(context).field_inputs(context["embeddings"], graph)
    chosen = settings.sections("fit", "impact", "topics", *method.sections)
    chosen["method"] = method.fingerprint(settings, inputs)
    return Recipe(name=name, revision=REVISION, settings=chosen, inputs=inputs)


def write_model(
    context: Context, settings: Settings, folder: Folder, without: pa.Array | None = None
) -> Outcome:
    """Fits `model`; or, leaving out the papers with the ids `without`, RL's reward `guide`."""
    corpus, method = corpus_of(context), method_named(settings.fit.forecaster)
    embeddings, graph = context["embeddings"], graph_for(context, [settings.fit.forecaster])
    # One thread adds in the same order on every machine, and leaves the backtest its share.
    with progress(f"Fitting {method.name}", 6) as advance, threadpool_limits(1):
        field = corpus.field(embeddings, graph)
        if without is not None:
            field = field.without(pc.is_in(corpus.index["id"], without).to_numpy())
        calendar, seed = field.calendar, settings.fit.seed
        calibrator = Calibrator(field, method, settings, local_encoder(embeddings))
        held_out = calibrator.hold_out()
        reference = calibrator.reference(held_out)
        advance(1)
        audit = _audit(calibrator, held_out) if without is None else None
        advance(1)
        if without is None:
            reference["noise"] = np.array(write_folds(folder, field, held_out, settings))
        language = Language.of(held_out.papers.texts.to_pylist())
        folder.write_tensors("screen.safetensors", language.tensors())
        del held_out
        advance(1)
        calibrations, calibrated = calibrator.calibrations() if without is None else ({}, None)
        advance(1)
        history = field.history(calendar.counted, settings.impact)
        fitted = method.forecaster.fit(history, settings, seed)
        folder.write_tensors("forecaster.safetensors", fitted)
        advance(1)
        centroids, topic, names = named_topics(field, settings.topics.count)
        scale = Scale.of({"centroids": centroids} | reference | calibrations, fitted).arrays
        folder.write_tensors("scale.safetensors", scale)
        _write_papers(folder, corpus, field, topic)
        if without is None:
            write_library(folder / "library", corpus)
        folder.write_table("timeline.parquet", _timeline(history, topic[calendar.counted]))
        advance(1)
    encoder = EmbeddingsSummary.of(embeddings).to_json() | {"model": settings.embed.model}
    summary = ModelSummary(
        forecaster=settings.fit.forecaster,
        method=method.name,
        topics=names,
        newest=date(1970, 1, 1) + timedelta(calendar.days.max()),
        reference_papers=len(scale["reference"]),
        calibration=calibrated,
        encoder=EncoderSummary.model_validate(encoder),
        field=corpus.name,
        synthetic=corpus.summary.synthetic,
        audit=audit,
    )
    rows = Rows(read=len(field.texts), kept=len(history.weight))
    if unknown := rows.read - rows.kept:
        rows.dropped = {"no counts" if without is None else "no counts, or held out": unknown}
    notices = list(audit.notices()) if audit else []
    return Outcome(rows=rows, summary=summary, models=embeddings.models, notices=notices)


def result(context: Context) -> FitResult:
    notices = context.notices_of("papers", "model") + _tuned(context).notices
    return FitResult.from_stage(
        context["model"], papers=context["model"].rows.kept, notices=notices
    )


def _tuned(context: Context) -> Tuned:
    return tuned(context, [context.settings.fit.forecaster], is_tested=False)


def _check_forecaster(context: Context) -> None:
    if method_named(name := context.settings.fit.forecaster).prompted:
        raise UserError(
            f"{name} is not fitted, so cannot score drafts: "
            "name it in --forecasters, or choose another --forecaster."
        )


STAGE = Stage(
    needs=FIELD,
    may_need={"graph": lambda context: uses_graph([context.settings.fit.forecaster])},
    settings=("fit", "impact", "topics"),
    offers=("embeddings",),
    recipe=lambda context: recipe_of("model", context, _tuned(context).settings),
    build=lambda context, _, folder: write_model(context, _tuned(context).settings, folder),
    result=result,
    side_by_side=True,
    trained=True,
    check=_check_forecaster,
    check_input={
        "ingested": lambda context: require_enough(context["ingested"].rows.kept),
        "papers": require_counted_papers,
    },
)


def _audit(calibrator: Calibrator, held_out: HeldOut) -> AuditSummary | None:
    """Altered texts need new vectors, so a corpus without a local encoder is not audited."""
    options = calibrator.settings.fit
    if calibrator.encoder is None or not options.audit_papers:
        return None
    history, papers, _, model = held_out
    auditor = Auditor(history, papers, held_out.predict, Screen.within(model), calibrator.encoder())
    return auditor.audit(options.audit_papers, options.seed)


def _write_papers(folder: Folder, corpus: Corpus, field: Field, topic: Indices) -> None:
    """Copies the papers into the model, so that it keeps working while the corpus is replaced."""
    papers = corpus.index.select(["id", "title", "published", "precision", "citations"])
    papers = papers.append_column("doi", corpus.column("doi"))
    papers = papers.append_column("title_key", title_keys(papers["title"]))
    folder.write_table("papers.parquet", papers.append_column("topic", pa.array(topic)))
    for start in range(0, len(papers), _VECTORS_A_FILE):
        block = field.vectors[start : start + _VECTORS_A_FILE]
        folder.write_tensors(f"vectors/{start:09}.safetensors", {"vectors": block})
    rows = np.linspace(0, len(papers) - 1, _PROBES).astype(np.int64)
    folder.write_table("probes.parquet", pa.table({"row": rows, "text": field.texts.take(rows)}))


def _timeline(history: History, topic: Indices) -> pa.Table:
    """Each topic's papers and their mean standing, by year, or by quarter in a young field."""
    period = period_starts(history.days, history.year_only).astype("M8[M]").astype("M8[D]")
    table = pa.table({"topic": topic, "period": period, "standing": history.standing()})
    cells = table.group_by(["topic", "period"], use_threads=False).aggregate(
        [("standing", "count"), ("standing", "mean")]
    )
    return cells.rename_columns({"standing_count": "papers", "standing_mean": "standing"})
