"""Builds the `pairs` artefact from a user's file, labelled and split as sampled papers are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
from raysys.ideate.data.eligibility import age_in_years, candidates
from raysys.ideate.data.labels import CLASSES, fifths
from raysys.ideate.data.pairs import PAIRS, PairsSummary
from raysys.ideate.data.stratify import draw
from raysys.notices import Kind, Notice
from raysys.stage import Context
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, content_key
from raysys.workspace.remote import is_remote, local_file
from raysys.workspace.store import Workspace

_FACTS = ["published", "precision", "citations"]
_READ = pa.schema(
    [*map(PAPERS.field, ["id", *_FACTS]), *map(PAIRS.field, ["label", "goal", "idea"])]
)
_NAMED = {match_key(name): label for label, name in enumerate(CLASSES)}


@dataclass(frozen=True)
class OwnPairs:
    """The rows of a user's file that may be sampled."""

    texts: pa.Table
    candidates: pa.Table
    dropped: Counter[str]
    notices: list[Notice]

    def with_texts(self, rows: pa.Table) -> pa.Table:
        own = self.texts.take(pc.index_in(rows["id"], self.texts["id"]))
        return conform(rows, PAIRS, goal=own["goal"], idea=own["idea"])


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
    workspace, settings = context.workspace, reading_settings(context)
    path = local_file(recipe.settings["extract"]["pairs"])
    own = read_eligible(workspace, settings, path)
    drawn = draw(own.candidates, settings.sample, own.dropped)
    (folder / "pairs").write_table("own.parquet", own.with_texts(drawn.table))
    summary = PairsSummary(**dict(drawn.summary), source=path.name, failed=0, cut=0, llm=None)
    read = len(own.candidates) + own.dropped.total()
    return Outcome(
        rows=Rows(read=read, kept=len(drawn.table), dropped=dict(drawn.dropped)),
        summary=summary,
        notices=own.notices + drawn.notices,
    )


def read_eligible(workspace: Workspace, settings: Settings, path: Path) -> OwnPairs:
    found = list(read_own_pairs(path, settings.ingest, labelled=True))
    table, options = pa.Table.from_pylist(list(map(_row, found)), _READ), settings.sample
    if pc.count_distinct(table["id"]).as_py() < len(table):
        raise UserError(f"Two rows of {path} have the same id, or the same text: keep one.")
    rules, notices = {}, list[Notice]()
    if any(pair.label for pair in found):
        rates, labels, notices = _labels(found, path)
        table = conform(table, _READ, label=labels)
    else:
        papers, counted_on = workspace.manifest("papers"), settings.ingest.counted_on
        if papers and table["citations"].null_count == len(table):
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
                f"The pairs in {path} have no class: give each a label or a rating (--column "
                "label=NAME), or citations and a date, or the id of a paper in the workspace."
            )
        rules = {"no citation count or date": unknown, "too young": age < options.min_age_years}
    rules |= date_rules(table, options.since, options.until)
    reasons = np.select(list(rules.values()), list(rules), "")
    table, rates = table.filter(reasons == ""), rates[reasons == ""]
    texts = pc.binary_join_element_wise(table["goal"], table["idea"], " ").to_pylist()
    eligible = candidates(table, texts, rates, table["label"], options.seed)
    return OwnPairs(table, eligible, Counter(map(str, reasons[reasons != ""])), notices)


def _row(pair: Pair) -> dict[str, object]:
    return {
        "id": pair.id or content_key(f"{pair.goal} {pair.idea}"),
        "published": pair.published and pair.published.start,
        "precision": pair.published.precision if pair.published else "day",
        "citations": pair.citations,
        "goal": pair.goal,
        "idea": pair.idea,
    }


def _labels(pairs: Sequence[Pair], path: Path) -> tuple[Floats, Indices, list[Notice]]:
    """Each pair's rating and class. Labels that are all classes have no rating."""
    for pair in (pair for pair in pairs if not pair.label):
        raise UserError(
            f"Only some rows of {path} have a label, and row {pair.row} has none: "
            "give all one, or none."
        )
    values = np.array([_value(pair, path) for pair in pairs])
    if np.isin(values, range(len(CLASSES))).all():
        return np.full(len(pairs), np.nan), values.astype(np.int64), []
    for pair in (pair for pair in pairs if match_key(pair.label) in _NAMED):
        raise UserError(
            f"Row {pair.row} of {path} has the class '{pair.label}', and others have ratings: "
            "use one or the other."
        )
    said = (
        f"The labels run from {values.min():g} to {values.max():g}, so are taken as ratings, "
        "of which higher is better. The classes are their fifths."
    )
    return values, fifths(values), [Notice(Kind.INPUT, said)]


def _value(pair: Pair, path: Path) -> float:
    if (name := match_key(pair.label)) in _NAMED:
        return _NAMED[name]
    try:
        return as_rating(pair.label, pair.row)
    except Rejected:
        raise UserError(
            f"Row {pair.row} of {path} has the label '{pair.label[:40]}': "
            f"use a number, or {', '.join(CLASSES)}."
        ) from None


def _with_facts(table: pa.Table, workspace: Workspace, papers: Manifest) -> pa.Table:
    corpus = read_parts(paper_parts(workspace, papers), PAPERS, ["id", *_FACTS])
    facts = corpus.take(pc.index_in(table["id"], corpus["id"]))
    known = {name: facts[name] for name in _FACTS}
    return conform(table, _READ, **known | {"precision": facts["precision"].fill_null("day")})
