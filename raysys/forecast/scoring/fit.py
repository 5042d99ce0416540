"""The `model` artefact: a forecaster fitted on every paper, with all that scoring drafts needs."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.corpus.clean.references import title_keys
from raysys.corpus.ingest.checks import require_enough
from raysys.errors import UserError
from raysys.forecast.audit.audit import AuditSummary
from raysys.forecast.data.field import Field, History
from raysys.forecast.data.impact import period_starts
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.inputs import FIELD, corpus_of, graph_for, require_counted_papers, uses_graph
from raysys.forecast.jobs import FieldTasks, Job
from raysys.forecast.models import method_named
from raysys.forecast.scoring.calibration import CalibrationSummary, calibration_runs
from raysys.forecast.scoring.fitting import Fitting, arrays_and_summary
from raysys.forecast.scoring.scale import Scale
from raysys.forecast.tuned import Tuned, tuned
from raysys.records import Record
from raysys.stage import Context, Result, Stage
from raysys.stats import Indices
from raysys.workspace.folder import Folder, Tensors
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


def scratch(context: Context, recipe: Recipe) -> Folder:
    return context.workspace.cache / "fitting" / recipe.name


def build_model(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    settings, corpus = _tuned(context).settings, corpus_of(context)
    fitting = _fitting(context, recipe, corpus, settings)
    fitting.discard_damaged_library()
    method = method_named(settings.fit.forecaster)
    choose_runs = partial(
        calibration_runs, settings=settings, method=method, identity=recipe.settings["method"]
    )
    with _tasks(context, fitting) as tasks:
        runs = tasks.call("Planning the fit", choose_runs)
        calibration = fitting.calibration(runs)
        fits = [fitting.older(), fitting.forecaster(), *fitting.folds(), *calibration.needs]
        others = [fitting.audit(), fitting.noise(), calibration, fitting.library()]
        tasks.finish([*fits, *_common_jobs(fitting), *others], "Fitting the model")
        return tasks.call("Storing the model", partial(_write_model, fitting, calibration, folder))


def build_guide(
    context: Context, recipe: Recipe, folder: Folder, held_out: Sequence[str]
) -> Outcome:
    """RL's reward: a model that only scores, and knows nothing of the papers with these ids."""
    corpus = replace(corpus_of(context), uncounted=tuple(held_out))
    fitting = _fitting(context, recipe, corpus, context.settings)
    with _tasks(context, fitting) as tasks:
        tasks.finish(_common_jobs(fitting), "Fitting the guide")
        return tasks.call("Storing the guide", partial(_write_guide, fitting, folder))


def _fitting(context: Context, recipe: Recipe, corpus: Corpus, settings: Settings) -> Fitting:
    cache = scratch(context, recipe) / recipe.fingerprint
    return Fitting(corpus, settings, context["embeddings"], cache)


def _tasks(context: Context, fitting: Fitting) -> FieldTasks:
    graph = graph_for(context, [fitting.settings.fit.forecaster])
    return FieldTasks(fitting.corpus, fitting.embeddings, graph)


def _common_jobs(fitting: Fitting) -> list[Job]:
    fits = [fitting.older(), fitting.forecaster()]
    return [*fits, fitting.limits(), fitting.topics(), fitting.language()]


def _write_model(fitting: Fitting, calibration: Job, folder: Folder, field: Field) -> Outcome:
    for number, fold in enumerate(fitting.folds()):
        folder.write_tensors(f"folds/{number}.safetensors", fold.result())
    library = fitting.library()
    for name in library.result()["name"].to_pylist():
        (folder / "library").write(name, library.cache.read(name))
    chances, calibrated = arrays_and_summary(calibration)
    _, audit = arrays_and_summary(fitting.audit())
    common = _write_common(fitting, folder, field, chances | fitting.noise().result())
    summary = ModelSummary(**common, calibration=calibrated, audit=audit)
    return Outcome(
        rows=_rows(field, "no counts"),
        summary=summary,
        models=fitting.embeddings.models,
        notices=list(summary.audit.notices()) if summary.audit else [],
    )


def _write_guide(fitting: Fitting, folder: Folder, field: Field) -> Outcome:
    summary = ModelSummary(**_write_common(fitting, folder, field, {}))
    rows = _rows(field, "no counts, or held out")
    return Outcome(rows=rows, summary=summary, models=fitting.embeddings.models)


def _write_common(
    fitting: Fitting, folder: Folder, field: Field, more_scale: Tensors
) -> dict[str, Any]:
    """Writes the files that scoring needs, and returns the summary's fields about them."""
    corpus, settings = fitting.corpus, fitting.settings
    forecaster = fitting.forecaster().result()
    topics, names = arrays_and_summary(fitting.topics())
    arrays = fitting.limits().result() | more_scale | {"centroids": topics["centroids"]}
    scale = Scale.of(arrays, forecaster).arrays
    folder.write_tensors("forecaster.safetensors", forecaster)
    folder.write_tensors("scale.safetensors", scale)
    folder.write_tensors("screen.safetensors", fitting.language().result())
    _write_papers(folder, corpus, field, topics["topic"])
    history = field.history(field.calendar.counted, settings.impact)
    folder.write_table("timeline.parquet", _timeline(history, topics["topic"][history.rows]))
    return {
        "forecaster": settings.fit.forecaster,
        "method": method_named(settings.fit.forecaster).name,
        "topics": names,
        "newest": date(1970, 1, 1) + timedelta(field.calendar.days.max()),
        "reference_papers": len(scale["reference"]),
        "encoder": fitting.embeddings.summary | {"model": settings.embed.model},
        "field": corpus.name,
        "synthetic": corpus.summary.synthetic,
    }


def _rows(field: Field, reason: str) -> Rows:
    read, kept = len(field.texts), int(field.calendar.counted.sum())
    return Rows(read=read, kept=kept, dropped={reason: read - kept} if kept < read else {})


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
    """Each topic's papers and their mean percentile, by year, or by quarter in a young field."""
    period = period_starts(history.days, history.year_only).astype("M8[M]").astype("M8[D]")
    table = pa.table({"topic": topic, "period": period, "standing": history.percentiles()})
    cells = table.group_by(["topic", "period"], use_threads=False).aggregate(
        [("standing", "count"), ("standing", "mean")]
    )
    return cells.rename_columns({"standing_count": "papers", "standing_mean": "standing"})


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
    build=build_model,
    result=result,
    side_by_side=True,
    trained=True,
    scratch=scratch,
    check=_check_forecaster,
    check_input={
        "ingested": lambda context: require_enough(context["ingested"].rows.kept),
        "papers": require_counted_papers,
    },
)
