"""Builds the `pairs` artefact from a user's file, labelled and split as sampled papers are."""

from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import IngestSettings, Settings
from raysys.corpus.clean.selection import date_rules
from raysys.corpus.clean.text import match_key
from raysys.corpus.clean.values import Rejected
from raysys.corpus.pairs import Pair, read_own_pairs
from raysys.corpus.ratings import as_rating
from raysys.corpus.readers.files import FileSource
from raysys.corpus.schema import PAPERS, PapersSummary, conform, paper_parts, read_parts
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES, fifths
from raysys.ideate.data.pairs import PAIRS, PairsSummary
from raysys.ideate.data.pool import Pool, as_candidates, citation_rates
from raysys.ideate.data.stratify import draw
from raysys.notices import Kind, Notice
from raysys.stage import Context
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, content_key
from raysys.workspace.remote import is_remote, local_file
from raysys.workspace.store import Workspace

_ROWS = pa.schema([*PAIRS, PAPERS.field("citations")])
_NAMED = {match_key(name): label for label, name in enumerate(CLASSES)}


def pairs_file(context: Context) -> str | None:
    """The file that is named, or else the one that the stored pairs came from.

    A command that names papers, or a model to extract with, asks for pairs from the papers.
    """
    named, stored = context.overrides.named, context.stored.get("pairs")
    extracts = "llm.model" in context.overrides.overrides and "pairs" in context.offered
    if "extract.pairs" in named or extracts or context.arguments.sources or not stored:
        return context.settings.extract.pairs
    return stored.settings["extract"]["pairs"] if "source:pairs" in stored.inputs else None


def reading_settings(context: Context) -> Settings:
    """A file is read as it was last time, but for what the command's flags say."""
    stored = context.stored.get("pairs")
    before = stored.settings.get("ingest", {}) if stored else {}
    ingest = IngestSettings(**before | context.overrides.by_hand.get("ingest", {}))
    return context.settings.model_copy(update={"ingest": ingest})


def recipe(context: Context) -> Recipe:
    location, papers = pairs_file(context), context.workspace.manifest("papers")
    assert location is not None
    path = local_file(location).resolve()
    if not path.is_file():
        raise UserError(f"There is no file {path}: check --pairs.")
    inputs = {"source:pairs": FileSource(path, path.name).digest()}
    inputs |= papers.as_input() if papers else {}
    chosen = reading_settings(context).sections("sample", "ingest")
    chosen["extract"] = {"pairs": location if is_remote(location) else str(path)}
    return Recipe(name="pairs", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    path = local_file(recipe.settings["extract"]["pairs"])
    eligible, notices = eligible_pairs(context.workspace, reading_settings(context), path)
    drawn, split, sample_notices = draw(eligible, context.settings.sample)
    write_chosen(drawn, eligible, folder)
    summary = PairsSummary(**dict(split), source=path.name, failed=0, cut=0, llm=None)
    return Outcome(rows=drawn.rows, summary=summary, notices=notices + sample_notices)


def eligible_pairs(
    workspace: Workspace, settings: Settings, path: Path
) -> tuple[Pool, list[Notice]]:
    """Reads the rows of the file that may be sampled, each with its label or its citation rate."""
    pairs = list(read_own_pairs(path, settings.ingest, labelled=True))
    table, options = pa.Table.from_pylist(list(map(_row, pairs)), _ROWS), settings.sample
    if pc.count_distinct(table["id"]).as_py() < len(table):
        raise UserError(f"Two rows of {path} have the same id, or the same text: keep one.")
    if any(pair.label for pair in pairs):
        pool, notices = _by_labels(table, pairs, path)
    else:
        pool, notices = _by_citations(table, workspace, settings, path)
    pool = pool.without(date_rules(pool.table, options.since, options.until))
    texts = pc.binary_join_element_wise(pool.table["goal"], pool.table["idea"], " ").to_pylist()
    return Pool(as_candidates(pool.table, texts, options.seed), pool.dropped), notices


def write_chosen(chosen: Pool, eligible: Pool, out: Folder) -> None:
    texts = eligible.table.take(pc.index_in(chosen.table["id"], eligible.table["id"]))
    pairs = conform(chosen.table, PAIRS, goal=texts["goal"], idea=texts["idea"])
    (out / "pairs").write_table("own.parquet", pairs)


def _row(pair: Pair) -> dict[str, object]:
    return {
        "id": pair.id or content_key(f"{pair.goal} {pair.idea}"),
        "published": pair.published and pair.published.start,
        "precision": pair.published.precision if pair.published else "day",
        "citations": pair.citations,
        "goal": pair.goal,
        "idea": pair.idea,
    }


def _by_citations(
    table: pa.Table, workspace: Workspace, settings: Settings, path: Path
) -> tuple[Pool, list[Notice]]:
    """If the file has no counts, they are those of the workspace's papers with the same ids."""
    papers, counted_on, notices = workspace.manifest("papers"), settings.ingest.counted_on, []
    if papers and table["citations"].null_count == len(table):
        columns = ["id", "published", "precision", "citations"]
        corpus = read_parts(paper_parts(workspace, papers), PAPERS, columns)
        facts = corpus.take(pc.index_in(table["id"], corpus["id"]))
        texts = {name: table[name] for name in ("id", "goal", "idea")}
        table = conform(facts, _ROWS, **texts, precision=facts["precision"].fill_null("day"))
        counted_on = PapersSummary.of(papers).counted_on
    if not counted_on:
        counted_on = date.today()
        text = f"Citations are taken as counted on {counted_on}: see --counted-on."
        notices.append(Notice(Kind.COUNTS, text))
    rates, too_young = citation_rates(table, counted_on, settings.sample.min_age_years)
    unknown = np.isnan(rates) | table["published"].is_null().to_numpy()
    if unknown.all():
        raise UserError(
            f"The pairs in {path} have no class: give each a label or a rating (--column "
            "label=NAME), or citations and a date, or the id of a paper in the workspace."
        )
    pool = Pool(conform(table, _ROWS, rate=rates))
    return pool.without({"no citation count or date": unknown, "too young": too_young}), notices


def _by_labels(table: pa.Table, pairs: list[Pair], path: Path) -> tuple[Pool, list[Notice]]:
    """Labels are classes if they all can be, and are otherwise ratings."""
    values = np.array([_label_value(pair, path) for pair in pairs])
    if np.isin(values, range(len(CLASSES))).all():
        return Pool(conform(table, _ROWS, label=values.astype(np.int8))), []
    if named := next((pair for pair in pairs if match_key(pair.label) in _NAMED), None):
        raise UserError(
            f"Row {named.row} of {path} has the class '{named.label}', and others have ratings: "
            "use one or the other."
        )
    text = (
        f"The labels run from {values.min():g} to {values.max():g}, so are taken as ratings, "
        "of which higher is better. The classes are their fifths."
    )
    rated = conform(table, _ROWS, rate=values, label=fifths(values))
    return Pool(rated), [Notice(Kind.INPUT, text)]


def _label_value(pair: Pair, path: Path) -> float:
    if not pair.label:
        raise UserError(
            f"Only some rows of {path} have a label, and row {pair.row} has none: "
            "give all one, or none."
        )
    if (name := match_key(pair.label)) in _NAMED:
        return _NAMED[name]
    try:
        return as_rating(pair.label, pair.row)
    except Rejected:
        raise UserError(
            f"Row {pair.row} of {path} has the label '{pair.label[:40]}': "
            f"use a number, or {', '.join(CLASSES)}."
        ) from None
