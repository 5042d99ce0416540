"""The `model` artefact: a forecaster fitted on every paper, with all that scoring drafts needs."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from raysys.config.forecasting import FameSettings
from raysys.config.settings import Settings
from raysys.corpus.clean.references import title_keys
from raysys.forecast.audit.audit import Auditor, AuditSummary
from raysys.forecast.data.field import Field, History
from raysys.forecast.data.impact import period_starts
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import EmbeddingsSummary, StoredLlm, local_encoder
from raysys.forecast.library.store import write_library
from raysys.forecast.models import method_named
from raysys.forecast.scoring.folds import write_folds
from raysys.forecast.scoring.scale import CalibrationSummary, Calibrator, HeldOut, Scale
from raysys.forecast.screening.language import Language
from raysys.forecast.screening.screen import Screen
from raysys.forecast.topics.finding import named_topics
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stats import Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest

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


def fit(
    corpus: Corpus,
    settings: Settings,
    embeddings: Manifest,
    graph: Manifest | None,
    without: pa.Array | None = None,
) -> Manifest:
    """Builds `model`; or, leaving out the papers with the ids `without`, RL's reward `guide`."""
    method = method_named(settings.fit.forecaster)
    inputs = corpus.field_inputs(embeddings, graph)

    def build(folder: Folder) -> Outcome:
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

    name, chosen = "model", settings.sections("fit", "impact", "topics", *method.sections)
    chosen["method"] = method.fingerprint(settings, inputs)
    if without is not None:
        name, chosen["without"] = "guide", digest(sorted(without.to_pylist()))
        # An earlier release's guide is kept, since a new one would start RL from the beginning.
        if (made := corpus.workspace.manifest(name)) and made.inputs == inputs:
            recorded = {key: value for key, value in made.settings.items() if key != "method"}
            if "fame" in recorded:
                recorded["fame"] = FameSettings.completed(recorded["fame"])
            same = all(chosen.get(key) == value for key, value in recorded.items())
            if same and corpus.workspace.is_whole(made):
                return made
    recipe = Recipe(name=name, revision=REVISION, settings=chosen, inputs=inputs)
    return corpus.workspace.ensure(recipe, build)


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
