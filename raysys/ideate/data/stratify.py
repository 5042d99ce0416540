"""Draws a stratified sample of the eligible papers, in two halves of three splits each."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.corpus.schema import conform
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES, class_bounds, classify
from raysys.ideate.data.pool import DRAWN, Pool, is_repeat
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stats import Indices

HALVES = ("reward", "generator")
SPLITS = ("train", "validation", "test")

_ROTA = np.array([0, 0, 1, 0, 0, 2, 0, 0, 0, 1, 0, 0, 2, 0, 0, 1, 0, 0, 2, 0])  # 70, 15, 15
_LEAST = 40
_LEAST_SHARES = np.array([0.4, 0.05, 0.05])


class SplitSummary(Record):
    """How a sample is divided into classes, halves and splits."""

    split: str
    bounds: list[float] | None
    """The least citation rate of each class after the first, unless the labels were given."""
    cutoffs: list[str] | None
    """The first days of validation and of test, in a split by time."""
    parts: dict[str, dict[str, list[int]]]
    """Rows of each class, by half and split."""


def draw(eligible: Pool, settings: SampleSettings) -> tuple[Pool, SplitSummary, list[Notice]]:
    """Draws the same sample whatever the order of the rows. It has the columns of `DRAWN`."""
    pool = Pool(eligible.table.sort_by("luck"), eligible.dropped)
    groups = pool.duplicate_groups(settings.near_duplicate)
    pool = pool.without({"near duplicate": is_repeat(groups)})
    if len(pool.table) < _LEAST:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in pool.dropped.most_common())
        raise UserError(
            f"Only {len(pool.table)} papers can be sampled, of {_LEAST} needed (dropped: "
            f"{reasons or 'none'}): add papers, or loosen the `sample` settings."
        )

    bounds, labels = None, pool.table["label"].to_numpy()
    if pool.table["label"].null_count:
        bounds = class_bounds(pool.table["rate"].to_numpy(), settings.classes)
        labels = classify(pool.table["rate"].to_numpy(), bounds)
    years = pc.year(pool.table["published"]).fill_null(0).to_numpy()
    chosen = _balanced(labels, years, settings.size)
    dropped = pool.dropped + Counter({"not drawn": len(pool.table) - len(chosen)})

    rows = pool.table.take(chosen)
    place = np.arange(len(rows))  # by class, then year, then luck: taking turns stratifies
    splits, cutoffs = _ROTA[place // 2 % len(_ROTA)], None
    if settings.split == "time" or (settings.split == "auto" and _suits_time(rows)):
        splits, cutoffs = _by_time(rows)
    parts = {"half": np.take(HALVES, place % 2), "split": np.take(SPLITS, splits)}
    drawn = Pool(conform(rows, DRAWN, label=labels[chosen], **parts), dropped)
    drawn = drawn.without({"date spans two splits": splits < 0})

    counts = part_counts(drawn.table)
    split = "time" if cutoffs else "random"
    summary = SplitSummary(split=split, bounds=bounds, cutoffs=cutoffs, parts=counts)
    duplicated = dropped["near duplicate"] / len(eligible.table)
    return drawn, summary, _notices(drawn.table, settings, duplicated)


def _balanced(labels: Indices, years: Indices, size: int) -> Indices:
    """Picks equal classes, and equal years in each. What a thin cell lacks, the others make up."""
    chosen = []
    for label, quota in enumerate(share_out(np.bincount(labels), size)):
        rows = np.flatnonzero(labels == label)
        class_years, counts = np.unique(years[rows], return_counts=True)
        for year, share in zip(class_years, share_out(counts, quota), strict=True):
            chosen.append(rows[years[rows] == year][:share])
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


def _suits_time(table: pa.Table) -> bool:
    """Whether a split by time would leave each of its three parts enough papers."""
    if table["published"].null_count or len(table["published"].unique()) < len(SPLITS):
        return False
    sizes = np.bincount(_by_time(table)[0] + 1, minlength=len(SPLITS) + 1)[1:]
    return bool((sizes >= np.maximum(_LEAST_SHARES * len(table), _LEAST / 5)).all())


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
