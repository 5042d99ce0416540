"""Reads the stored corpus as a source for `ingest --add`, which needs none of its first files.

Its papers, and the duplicates that were merged into them, are staged again ahead of the new rows.
They then go through the same merging and linking as in any other ingest.
"""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.references import title_keys
from raysys.corpus.clean.text import abstract_key
from raysys.corpus.ingest.checks import merge_in
from raysys.corpus.schema import (
    DROPPED,
    PAPERS,
    RESTAGED,
    SERVICE_COLUMNS,
    SIGNALS_ASKED,
    UNNAMED,
    CitationCounts,
    CorpusFacts,
    PapersSummary,
    conform,
    copy_parts,
    read_ingested,
    read_parts,
)
from raysys.corpus.steps import IngestStep
from raysys.notices import Kind, Notice
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Recipe, digest, tally

_NOT_LINKED = Notice(
    Kind.INPUT,
    "The first papers were stored by an earlier release, so their references to added papers "
    "are not linked, nor are references to them by volume and page alone: ingest all the files "
    "together to link those.",
)


def ingest_settings(papers: Manifest) -> dict[str, Any]:
    """The settings of a corpus, without what `signals` recorded."""
    return {name: value for name, value in papers.settings.items() if name != SIGNALS_ASKED}


@dataclass(frozen=True)
class StoredCorpus:
    manifest: Manifest
    folder: Folder

    @property
    def has_signals(self) -> bool:
        return SIGNALS_ASKED in self.manifest.settings

    def unread(self, asked: Recipe) -> dict[str, str]:
        """Returns the inputs not yet read under these settings, each with a digest of both."""
        stored, settings = set(self.manifest.inputs.values()), ingest_settings(self.manifest)
        known = stored | {digest([content, settings]) for content in stored}
        marks = {name: digest([content, asked.settings]) for name, content in asked.inputs.items()}
        return {name: mark for name, mark in marks.items() if mark not in known}

    def recipe_with(self, unread: Mapping[str, str]) -> Recipe:
        """Extends the recipe. Added inputs are named by digest too, as exports may share names."""
        settings = dict(self.manifest.settings)
        if self.has_signals:
            settings[SIGNALS_ASKED] = settings[SIGNALS_ASKED] | {"answers": {}}
        added = {f"{name}+{mark}": mark for name, mark in unread.items()}
        inputs, revision = self.manifest.inputs | added, self.manifest.revision
        return Recipe(name="papers", revision=revision, settings=settings, inputs=inputs)

    def steps(self) -> list[IngestStep]:
        """Makes a step for each part. Papers come first, so a reference to an id finds them."""
        summary = PapersSummary.of(self.manifest)
        day = summary.counts_as_ingested().counted_on
        stages = {
            "papers": partial(_stage_papers, self.folder, summary.sources[0], day),
            "dropped": partial(_stage_dropped, self.folder),
        }
        return [
            IngestStep(digest([self.manifest.folder, kind, name]), partial(stage, name))
            for kind, stage in stages.items()
            for name in (self.folder / kind).sizes()
        ]

    def left_out(self) -> Counter[str]:
        """Counts the rows that were not selected, and so were not stored."""
        listed = read_parts(self.folder / "dropped", DROPPED, ["reason"])["reason"]
        return Counter(self.manifest.rows.dropped) - Counter(tally(listed))

    def facts_with(self, new: CorpusFacts, has_new_counts: bool, build: Folder) -> CorpusFacts:
        """Combines the stored corpus's facts with those of the added sources."""
        old = PapersSummary.of(self.manifest)
        outdated = tuple(f"{name} matches " for name in new.sources)  # a query that has grown since
        notices = [
            notice
            for notice in self.manifest.notices
            if notice in old.source_notices and not notice.startswith(outdated)
        ]
        if not (self.folder / "origins").sizes():
            notices.append(_NOT_LINKED)
        added = new if has_new_counts else None
        facts = old.model_copy(update=_dates(old, "citations" in old.signals, added))
        facts.sources = list(dict.fromkeys(old.sources + new.sources))
        facts.columns = old.columns | new.columns
        facts.source_notices = list(dict.fromkeys(notices + new.source_notices))
        if old.ingested:
            copy_parts(self.folder, build, "lookups")
            counts = read_parts(build / "ingested", PAPERS, ["database", "citations"])
            databases = counts["database"].filter(counts["citations"].is_valid())
            facts.ingested = CitationCounts(
                **_dates(old.ingested, bool(old.ingested.counted_by), added),
                counted_by=tally(databases.fill_null(UNNAMED)),
            )
        return facts


def _dates(old: CitationCounts, has_counts: bool, new: CitationCounts | None) -> dict[str, Any]:
    """Counts of several days are dated by the latest, as in one ingest of several files."""
    dated = [old, new] if has_counts and new else [new or old]
    latest = max(dated, key=lambda counts: counts.counted_on)
    since = min(counts.counted_since or counts.counted_on for counts in dated)
    return latest.model_dump(include={"counted_on", "counted_on_from"}) | {"counted_since": since}


def _stage_papers(corpus: Folder, source: str, day: date, name: str, out: Folder) -> None:
    """Stages one part of papers. Earlier releases kept no origins: `source` and `day` stand in."""
    papers = read_ingested(corpus, name)
    keys = title_keys(papers["title"])
    columns = {
        "stored_id": papers["id"],
        "title_key": pc.if_else(pc.equal(keys, ""), None, keys),
        "abstract_key": list(map(abstract_key, papers["abstract"].to_pylist())),
    }
    if (corpus / "origins").exists(name):
        origins = (corpus / "origins").read_table(name)
        columns |= {column: origins[column] for column in origins.column_names}
    else:
        columns |= {
            "source": pa.repeat(source, len(papers)),
            "journals": [[venue] if venue else [] for venue in papers["venue"].to_pylist()],
            "counted_on": pa.repeat(day, len(papers)),
        }
    if (corpus / "ingested").exists(name):
        now = (corpus / "papers").read_table(name, SERVICE_COLUMNS).to_pylist()
        columns["signals"] = list(map(_changes, papers.select(SERVICE_COLUMNS).to_pylist(), now))
    (out / "staged").write_table("00000.parquet", conform(papers, RESTAGED, **columns))


def _changes(ingested: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Returns what `signals` changed in one paper, as JSON. A count goes with its database."""
    changed = {column for column in SERVICE_COLUMNS if now[column] != ingested[column]}
    if changed & {"citations", "database"}:
        changed |= {"citations", "database"}
    return json.dumps({column: now[column] for column in changed}) if changed else None


def _stage_dropped(corpus: Folder, name: str, out: Folder) -> None:
    """Stages the duplicates again, as their ids still name a paper. Other rows stay dropped."""
    dropped, is_duplicate = (corpus / "dropped").read_table(name), pc.field("reason") == "duplicate"
    rows = []
    for row in dropped.filter(is_duplicate).to_pylist():
        cells = json.loads(row["record"])
        days = {n: date.fromisoformat(cells[n]) for n in ("published", "counted_on") if cells[n]}
        into, reason = merge_in(row["detail"])
        rows.append(cells | days | {"stored_id": into, "merged_by": reason})
    if rows:
        (out / "staged").write_table("00000.parquet", pa.Table.from_pylist(rows, RESTAGED))
    if len(others := dropped.filter(~is_duplicate)):
        (out / "dropped").write_table("00000.parquet", others)
