"""The `papers` artefact: sources to one clean corpus, in two passes on Ray Data."""

import os
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import IngestSettings, Settings
from raysys.corpus import checks
from raysys.corpus.finishing import FACETS, Plan, finish
from raysys.corpus.schema import DROPPED, PAPERS, SIGNALS, read_parts
from raysys.corpus.sources import DemoSource, FileSource, Source, find_sources
from raysys.corpus.staging import check_columns, stage
from raysys.errors import UserError
from raysys.runtime.cluster import connect
from raysys.runtime.running import drain
from raysys.runtime.scaling import on_node
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest, tally
from raysys.workspace.store import Workspace


def ingest(workspace: Workspace, settings: Settings, named: Sequence[str | Path]) -> Manifest:
    sources, passed_over = find_sources(named, Path(workspace.root.path))
    inputs = {f"source:{source.name}": source.digest() for source in sources}

    def build(folder: Folder) -> Outcome:
        check_columns(sources, settings.ingest)
        connect(settings.ray, workspace.root)
        outcome = _build(sources, settings.ingest, folder)
        if passed_over:
            outcome.notices.append(
                f"Files of other kinds were not read: {len(passed_over)}, as {passed_over[0].name}."
            )
        return outcome

    recipe = Recipe(name="papers", settings=settings.sections("ingest"), inputs=inputs)
    return workspace.ensure(recipe, build)


def _build(sources: list[Source], settings: IngestSettings, build: Folder) -> Outcome:
    import ray.data

    def stage_sources(batch: dict[str, Any]) -> dict[str, Any]:
        for number in batch["id"]:
            stage(sources[number], number, settings, build)
        return {"done": [sum(sources[number].size for number in batch["id"])]}

    placed: dict[str, Any] = {}
    if any(isinstance(source, FileSource) for source in sources):
        placed = {  # on this machine, which may be a head node that offers Ray no CPUs
            "num_cpus": 0,
            "compute": ray.data.TaskPoolStrategy(size=min(len(sources), os.cpu_count() or 1)),
            "label_selector": on_node(ray.get_runtime_context().get_node_id()),
        }
    staging = _numbers(len(sources)).map_batches(stage_sources, batch_size=1, **placed)
    drain(staging, "Reading papers", sum(source.size for source in sources))
    if not (build / "staged").sizes():
        _refuse(build)

    plan = Plan.of(build / "staged", settings.exclude_surveys)
    finish_parts = partial(_finish_parts, plan=ray.put(plan), build=build)
    finishing = _numbers(len(plan.parts)).map_batches(finish_parts, batch_size=1)
    receipts = drain(finishing, "Merging and linking", len(plan.parts))
    (build / "staged").remove()
    if not (build / "papers").sizes():
        _refuse(build)
    return _outcome(sources, settings, build, plan.index, receipts)


def _numbers(count: int) -> Any:
    import ray.data

    return ray.data.from_arrow([pa.table({"id": [number]}) for number in range(count)])


def _finish_parts(batch: dict[str, Any], plan: Any, build: Folder) -> pa.Table:
    import ray

    return pa.Table.from_pylist([finish(ray.get(plan), number, build) for number in batch["id"]])


def _refuse(build: Folder) -> None:
    dropped = read_parts(build / "dropped", DROPPED)
    why = next(checks.dropped_notices(dropped), "Every row is a survey.")
    raise UserError(f"No usable paper was found, so check the file and its columns. {why}")


def _outcome(
    sources: list[Source],
    settings: IngestSettings,
    build: Folder,
    staged: pa.Table,
    receipts: list[dict[str, Any]],
) -> Outcome:
    papers = read_parts(build / "papers", PAPERS, ["published", "survey", *SIGNALS])
    dropped = read_parts(build / "dropped", DROPPED, ["source", "row", "reason", "detail"])
    from_source = pc.max(staged["counted_on"]).as_py()
    origin = "settings" if settings.counted_on else "source" if from_source else "day of ingest"
    known = {signal: papers[signal].is_valid().to_numpy() for signal in SIGNALS}
    summary = {
        "sources": list(dict.fromkeys(source.name for source in sources)),
        "synthetic": isinstance(sources[0], DemoSource),
        "databases": sorted(staged["database"].drop_null().unique().to_pylist()),
        "counted_on": (settings.counted_on or from_source or date.today()).isoformat(),
        "counted_on_from": origin,
        "first_year": pc.min(papers["published"]).as_py().year,
        "last_year": pc.max(papers["published"]).as_py().year,
        "signals": {signal: int(mask.sum()) for signal, mask in known.items() if mask.any()},
        "with_counts": int(np.any(list(known.values()), axis=0).sum()),
        "surveys": pc.sum(papers["survey"]).as_py(),
        **{key: sum(r[key] for r in receipts) for key in ("edges", "no_abstract", "vectors")},
        "vector_sizes": sorted({int(w) for r in receipts for w in r["widths"].split(",") if w}),
    }
    facets = {f"papers.{name}": digest(sum(int(r[name]) for r in receipts)) for name in FACETS}
    return Outcome(
        rows=Rows(
            read=len(papers) + len(dropped), kept=len(papers), dropped=tally(dropped["reason"])
        ),
        summary=summary,
        notices=[*checks.dropped_notices(dropped), *checks.notices(summary, papers)],
        provides=facets | {"papers": digest([facets, summary["counted_on"]])},
    )
