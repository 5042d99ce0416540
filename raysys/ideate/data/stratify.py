"""Draws a stratified sample of the eligible papers, in two halves of three splits each."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES, class_bounds, classify
from raysys.ideate.data.minhash import HASHES, near_duplicate_groups
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stats import Indices

HALVES = ("reward", "generator")
SPLITS = ("train", "validation", "test")

CANDIDATES = pa.schema(
    {
        "id": pa.string(),
        "published": pa.date32(),
        "precision": pa.string(),
        "rate": pa.float64(),  # citations a year, or the rating of a user's own pair
        "label": pa.int8(),  # given only by a user's own pairs
        "luck": pa.string(),  # a hash of the seed and the id
        "signature": pa.list_(pa.uint32(), HASHES),
    }
)
DRAWN = pa.schema(
    [
        *(CANDIDATES.field(name) for name in ("id", "published", "precision", "rate", "label")),
        ("half", pa.string()),
        ("split", pa.string()),
    ]
)
_ROTA = np.array([0, 0, 1, 0, 0, 2, 0, 0, 0, 1, 0, 0, 2, 0, 0, 1, 0, 0, 2, 0])  # 70, 15, 15
_LEAST = 40


class SplitSummary(Record):
    """How a sample is divided into classes, halves and splits."""

    split: str
    bounds: list[float] | None
    """The least citation rate of each class after the first, unless the labels were given."""
    cutoffs: list[str] | None
    """The first days of validation and of test, in a split by time."""
    parts: dict[str, dict[str, list[int]]]
    """Rows of each class, by half and split."""


@dataclass(frozen=True)
class StratifiedSample:
    table: pa.Table
    dropped: Counter[str]
    summary: SplitSummary
    notices: list[Notice]


def draw(candidates: pa.Table, settings: SampleSettings, earlier: Counter[str]) -> StratifiedSample:
    """Draws the sample, whatever the order of `candidates`. `earlier` counts dropped rows."""
    table = _distinct(candidates.sort_by("luck"), settings.near_duplicate)
    dropped = earlier + Counter({"near duplicate": len(candidates) - len(table)})
    if len(table) < _LEAST:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in dropped.most_common())
        raise UserError(
            f"Only {len(table)} papers can be sampled, of {_LEAST} needed (dropped: "
            f"{reasons or 'none'}): add papers, or loosen the `sample` settings."
        )
    bounds, labels = None, table["label"].to_numpy()
    if table["label"].null_count:
        bounds = class_bounds(table["rate"].to_numpy(), settings.classes)
        labels = classify(table["rate"].to_numpy(), bounds)
    years = pc.year(table["published"]).fill_null(0).to_numpy()
    chosen = stratified(labels, years, settings.size)
    dropped["not drawn"] = len(table) - len(chosen)

    table = table.set_column(4, "label", pa.array(labels, pa.int8())).take(chosen)
    place = np.arange(len(table))  # by class, then year, then luck: taking turns stratifies
    split, cutoffs = _ROTA[place // 2 % len(_ROTA)], None
    if settings.split == "time":
        split, cutoffs = _by_time(table)
    table = table.append_column("half", pa.array(HALVES).take(place % 2))
    table = table.append_column("split", pa.array(SPLITS).take(np.maximum(split, 0)))
    table = table.filter(split >= 0).select(DRAWN.names)
    dropped["date spans two splits"] = int((split < 0).sum())
    summary = SplitSummary(
        split=settings.split, bounds=bounds, cutoffs=cutoffs, parts=part_counts(table)
    )
    notices = _notices(table, settings, dropped["near duplicate"] / len(candidates))
    return StratifiedSample(table, +dropped, summary, notices)


def stratified(labels: Indices, years: Indices, size: int) -> Indices:
    """Picks equal classes, and equal years in each. What a thin cell lacks, the others make up."""
    chosen = []
    for label, quota in enumerate(share_out(np.bincount(labels), size)):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(years[rows], kind="stable")]
        _, starts, counts = np.unique(years[rows], return_index=True, return_counts=True)
        taken = zip(starts, share_out(counts, quota), strict=True)
        chosen += [rows[start : start + count] for start, count in taken]
    return np.concatenate(chosen)


def share_out(available: Indices, total: int) -> Indices:
    shares = np.zeros_like(available)
    for served, cell in enumerate(np.argsort(available, kind="stable")):
        shares[cell] = min(available[cell], total // (len(available) - served))
        total -= shares[cell]
    return shares


def part_counts(table: pa.Table) -> dict[str, dict[str, list[int]]]:
    """Counts the rows of each class, by half and split."""
    counts = {half: {split: [0] * len(CLASSES) for split in SPLITS} for half in HALVES}
    cells = table.group_by(["half", "split", "label"]).aggregate([([], "count_all")])
    for cell in cells.to_pylist():
        counts[cell["half"]][cell["split"]][cell["label"]] = cell["count_all"]
    return counts


def duplicate_groups(candidates: pa.Table, least: float | None) -> Indices:
    """Gives each row a number, which its near duplicates share."""
    if least is None or not len(candidates):
        return np.arange(len(candidates))
    signatures = pc.list_flatten(candidates["signature"]).to_numpy().reshape(-1, HASHES)
    return near_duplicate_groups(signatures, least)


def _distinct(table: pa.Table, least: float | None) -> pa.Table:
    return table.take(np.sort(np.unique(duplicate_groups(table, least), return_index=True)[1]))


def _by_time(table: pa.Table) -> tuple[Indices, list[str]]:
    """Splits at the days nearest to 70% and 85%. A paper that may be on either side gets -1."""
    if table["published"].null_count:
        raise UserError("Some pairs have no date, so cannot be split by time: use --split random.")
    start, end = periods(table)
    days = np.unique(start)[1:]
    if len(days) < 2:
        raise UserError("A split by time needs three different dates: use --split random.")
    before = np.sort(start).searchsorted(days) / len(table)
    first = int(np.abs(before[:-1] - 0.7).argmin())
    second = first + 1 + int(np.abs(before[first + 1 :] - 0.85).argmin())
    cutoffs = days[[first, second]]
    earliest, latest = cutoffs.searchsorted(start, "right"), cutoffs.searchsorted(end, "right")
    return np.where(earliest == latest, earliest, -1), [str(day) for day in cutoffs]


def _notices(table: pa.Table, settings: SampleSettings, duplicated: float) -> list[Notice]:
    counts, notices = np.bincount(table["label"].to_numpy(), minlength=len(CLASSES)), []
    thin = [f"{CLASSES[k]} {n:,}" for k, n in enumerate(counts) if n < len(table) / 20]
    if thin:
        remedy = ": --classes quantile evens them out" if settings.classes == "fixed" else ""
        notices.append(f"Some classes are thin ({', '.join(thin)}){remedy}.")
    if duplicated > 0.2:
        notices.append(f"{duplicated:.0%} were near duplicates: see sample.near_duplicate.")
    return [Notice(Kind.INPUT, text) for text in notices]
