"""Builds the `pairs` artefact from a user's file, labelled and split as sampled papers are."""

from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.corpus.clean.selection import date_rules
from raysys.corpus.clean.text import match_key
from raysys.corpus.pairs import Pair, read_own_pairs
from raysys.corpus.readers.files import FileSource
from raysys.corpus.schema import PAPERS, PapersSummary, conform, paper_parts, read_parts
from raysys.errors import UserError
from raysys.ideate.data.eligibility import age_in_years, candidates
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PAIRS, PairsSummary
from raysys.ideate.data.stratify import draw
from raysys.notices import Kind, Notice
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, content_key
from raysys.workspace.remote import is_remote, local_file
from raysys.workspace.store import Workspace

_FACTS = ["published", "precision", "citations"]
_READ = pa.schema(
    [*map(PAPERS.field, ["id", *_FACTS]), *map(PAIRS.field, ["label", "goal", "idea"])]
)
_LABELS = {
    spelling: label
    for label, name in enumerate(CLASSES)
    for spelling in (match_key(name), str(label), f"{label}.0")
}


def own_pairs(workspace: Workspace, settings: Settings, location: str) -> Manifest:
    path = local_file(location).resolve()
    kept = location if is_remote(location) else str(path)
    if not path.is_file():
        raise UserError(f"There is no file {path}: check --pairs.")
    papers, options = workspace.manifest("papers"), settings.sample

    def build(folder: Folder) -> Outcome:
        found = read_own_pairs(path, settings.ingest, labelled=True)
        table = pa.Table.from_pylist([_row(pair, path) for pair in found], _READ)
        read, counted_on = len(table), settings.ingest.counted_on
        if pc.count_distinct(table["id"]).as_py() < read:
            raise UserError(f"Two rows of {path} have the same id, or the same text: keep one.")
        rates, rules, notices = np.full(read, np.nan), {}, []
        if table["label"].null_count:
            if table["label"].null_count < read:
                raise UserError(f"Only some rows of {path} have a label: give all one, or none.")
            if papers and table["citations"].null_count == read:
                table = _with_facts(table, workspace, papers)
                counted_on = PapersSummary.of(papers).counted_on
            if not counted_on:
                counted_on = date.today()
                text = f"Citations are taken as counted on {counted_on}: see --counted-on."
                notices.append(Notice(Kind.COUNTS, text))
            age = age_in_years(table, counted_on)
            rates = table["citations"].to_numpy() / np.maximum(age, options.min_age_years)
            unknown = np.isnan(rates) | table["published"].is_null().to_numpy()
            if unknown.all():
                raise UserError(
                    f"The pairs in {path} have no class: give each a label from 0 to 4, or "
                    "citations and a date, or the id of a paper in the workspace."
                )
            rules = {"no citation count or date": unknown, "too young": age < options.min_age_years}
        rules |= date_rules(table, options.since, options.until)
        reasons = np.select(list(rules.values()), list(rules), "")
        table, rates = table.filter(reasons == ""), rates[reasons == ""]

        texts = pc.binary_join_element_wise(table["goal"], table["idea"], " ").to_pylist()
        eligible = candidates(table, texts, rates, table["label"], options.seed)
        drawn = draw(eligible, options, Counter(map(str, reasons[reasons != ""])))
        own = table.take(pc.index_in(drawn.table["id"], table["id"]))
        pairs = conform(drawn.table, PAIRS, goal=own["goal"], idea=own["idea"])
        (folder / "pairs").write_table("own.parquet", pairs)
        summary = PairsSummary(**dict(drawn.summary), source=path.name, failed=0, cut=0, llm=None)
        return Outcome(
            rows=Rows(read=read, kept=len(drawn.table), dropped=dict(drawn.dropped)),
            summary=summary,
            notices=notices + drawn.notices,
        )

    inputs = {"source:pairs": FileSource(path, path.name).digest()}
    inputs |= papers.as_input() if papers else {}
    chosen = settings.sections("sample", "ingest") | {"extract": {"pairs": kept}}
    return workspace.ensure(Recipe(name="pairs", settings=chosen, inputs=inputs), build)


def _row(pair: Pair, path: Path) -> dict[str, object]:
    label = _LABELS.get(match_key(pair.label) if pair.label[:1].isalpha() else pair.label)
    if pair.label and label is None:
        raise UserError(
            f"Row {pair.row} of {path} has the label '{pair.label[:40]}': "
            f"use 0 to 4, or {', '.join(CLASSES)}."
        )
    return {
        "id": pair.id or content_key(f"{pair.goal} {pair.idea}"),
        "published": pair.published and pair.published.start,
        "precision": pair.published.precision if pair.published else "day",
        "citations": pair.citations,
        "label": label,
        "goal": pair.goal,
        "idea": pair.idea,
    }


def _with_facts(table: pa.Table, workspace: Workspace, papers: Manifest) -> pa.Table:
    corpus = read_parts(paper_parts(workspace, papers), PAPERS, ["id", *_FACTS])
    facts = corpus.take(pc.index_in(table["id"], corpus["id"]))
    known = {name: facts[name] for name in _FACTS}
    return conform(table, _READ, **known | {"precision": facts["precision"].fill_null("day")})
