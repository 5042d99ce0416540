"""The `model` artefact: a forecaster fitted on every paper, with all that scoring drafts needs."""

from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.forecast import topics
from raysys.forecast.encoder import Vectors
from raysys.forecast.field import Field, History, Papers
from raysys.forecast.forecasters import Method, method_named
from raysys.forecast.impact import Floats, Indices, month_numbers
from raysys.forecast.loading import Corpus
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest

_PROBES = 3
_VECTORS_A_FILE = 50_000


def fit(
    corpus: Corpus,
    settings: Settings,
    embeddings: Manifest,
    graph: Manifest | None,
    without: pa.Array | None = None,
) -> Manifest:
    """With the ids of papers to go `without`, it makes `guide`, which gives RL a reward."""
    method = method_named(settings.fit.forecaster)
    inputs = corpus.field_inputs(embeddings, graph)
    fingerprint = method.fingerprint(settings, inputs)

    def build(folder: Folder) -> Outcome:
        with progress(f"Fitting {method.name}", 3) as advance:
            field = corpus.field(embeddings, graph)
            if without is not None:
                field = field.without(pc.is_in(corpus.index["id"], without).to_numpy())
            calendar, seed = field.calendar, settings.fit.seed
            reference = _reference_scores(field, method, settings)
            advance(1)
            history = field.history(calendar.counted, settings.impact)
            folder.write_tensors(
                "forecaster.safetensors", method.forecaster.fit(history, settings, seed)
            )
            advance(1)
            centroids, topic, names = _named_topics(field, settings)
            folder.write_tensors(
                "scale.safetensors", {"centroids": centroids, "reference": reference}
            )
            _write_papers(folder, corpus, field, topic)
            folder.write_table("timeline.parquet", _timeline(history, topic[calendar.counted]))
            advance(1)
        summary: dict[str, Any] = {
            "forecaster": settings.fit.forecaster,
            "method": method.name,
            "topics": names,
            "newest": (date(1970, 1, 1) + timedelta(calendar.days.max())).isoformat(),
            "reference_papers": len(reference),
            "encoder": {"model": settings.embed.model, "runtime": embeddings.summary["runtime"]},
        }
        if service := embeddings.summary.get("service"):
            summary["encoder"]["service"] = service
        unknown = len(field.texts) - len(history.weight)
        dropped = (
            {"no counts" if without is None else "no counts, or held out": unknown}
            if unknown
            else {}
        )
        rows = Rows(read=len(field.texts), kept=len(history.weight), dropped=dropped)
        return Outcome(rows=rows, summary=summary, models=embeddings.models)

    chosen = settings.sections("fit", "impact", "topics", *method.sections) | {
        "method": fingerprint
    }
    name = "model"
    if without is not None:
        name, chosen["without"] = "guide", digest(sorted(without.to_pylist()))
    return corpus.workspace.ensure(Recipe(name=name, settings=chosen, inputs=inputs), build)


def _reference_scores(field: Field, method: Method, settings: Settings) -> Floats:
    """Scores of recent papers, dated as drafts are, by a fit that has not seen them."""
    counted = np.flatnonzero(field.calendar.counted)
    recent = counted[-int(np.clip(len(counted) // 5, 60, 4000)) :]
    held_out = np.zeros_like(field.calendar.counted)
    held_out[np.random.default_rng(settings.fit.seed).permutation(recent)[::2]] = True
    history = field.history(field.calendar.counted & ~held_out, settings.impact)
    model = method.forecaster.fit(history, settings, settings.fit.seed)
    papers = field.papers(held_out)
    today = np.full_like(papers.days, field.calendar.days.max())
    return np.sort(method.forecaster.predict(model, Papers(papers.texts, papers.vectors, today)))


def _named_topics(field: Field, settings: Settings) -> tuple[Vectors, Indices, list[str]]:
    """The centroids, each paper's topic, and each topic's name."""
    centroids = topics.find_centroids(field.vectors, settings.topics.count, settings.fit.seed)
    topic = topics.assign(field.vectors, centroids)
    sample = topics.sample_rows(len(topic), settings.fit.seed)
    texts = field.texts.take(sample).to_pylist()
    return centroids, topic, topics.name_topics(texts, topic[sample], len(centroids))


def _write_papers(folder: Folder, corpus: Corpus, field: Field, topic: Indices) -> None:
    """A copy, so that the model keeps working while the corpus is replaced."""
    papers = corpus.index.select(["id", "title", "published", "precision", "citations"])
    folder.write_table("papers.parquet", papers.append_column("topic", pa.array(topic)))
    for start in range(0, len(papers), _VECTORS_A_FILE):
        block = field.vectors[start : start + _VECTORS_A_FILE]
        folder.write_tensors(f"vectors/{start:09}.safetensors", {"vectors": block})
    rows = np.linspace(0, len(papers) - 1, _PROBES).astype(np.int64)
    folder.write_table("probes.parquet", pa.table({"row": rows, "text": field.texts.take(rows)}))


def _timeline(history: History, topic: Indices) -> pa.Table:
    """Each topic's papers and their mean standing, by year, or by quarter in a young field."""
    months = month_numbers(history.days)
    step = 3 if np.ptp(months) < 60 and not history.year_only.any() else 12
    period = (months // step * step).astype("M8[M]").astype("M8[D]")
    table = pa.table({"topic": topic, "period": period, "standing": history.standing()})
    cells = table.group_by(["topic", "period"], use_threads=False).aggregate(
        [("standing", "count"), ("standing", "mean")]
    )
    return cells.rename_columns({"standing_count": "papers", "standing_mean": "standing"})
