"""The rows that pairs may be made from, whether they are a corpus's papers or a user's file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.selection import Mask
from raysys.forecast.data.field import day_number
from raysys.ideate.data.labels import DAYS_A_YEAR
from raysys.ideate.data.minhash import HASHES, near_duplicate_groups, signature
from raysys.stats import Floats, Indices
from raysys.workspace.manifest import Rows, content_key

DRAWN = pa.schema(
    {
        "id": pa.string(),
        "published": pa.date32(),
        "precision": pa.string(),
        "rate": pa.float64(),  # citations a year, or the rating in a user's file
        "label": pa.int8(),
        "half": pa.string(),
        "split": pa.string(),
    }
)


@dataclass(frozen=True)
class Pool:
    """The rows that are still in use, and how many others were dropped for each reason."""

    table: pa.Table
    dropped: Counter[str] = field(default_factory=Counter)

    def without(self, rules: Mapping[str, Mask]) -> "Pool":
        """Drops each row that a rule marks, and counts it under the first such rule."""
        reasons = np.select(list(rules.values()), list(rules), "")
        newly_dropped = Counter(reasons[reasons != ""].tolist())
        return Pool(self.table.filter(reasons == ""), self.dropped + newly_dropped)

    def duplicate_groups(self, least: float | None) -> Indices:
        """Gives each row a number, which its near duplicates share."""
        if least is None or not len(self.table):
            return np.arange(len(self.table))
        signatures = pc.list_flatten(self.table["signature"]).to_numpy().reshape(-1, HASHES)
        return near_duplicate_groups(signatures, least)

    @property
    def rows(self) -> Rows:
        kept = len(self.table)
        return Rows(read=kept + self.dropped.total(), kept=kept, dropped=dict(self.dropped))


def as_candidates(rows: pa.Table, texts: Sequence[str | None], seed: int) -> pa.Table:
    """Adds what a draw needs: each row's `luck`, which orders them, and its text's `signature`."""
    luck = [content_key(f"{seed} {identifier}") for identifier in rows["id"].to_pylist()]
    signatures = [signature(text) if text else np.zeros(HASHES, np.uint32) for text in texts]
    rows = rows.append_column("luck", pa.array(luck, pa.string()))
    return rows.append_column("signature", pa.array(signatures, pa.list_(pa.uint32(), HASHES)))


def is_repeat(groups: Indices) -> Mask:
    """Marks every row but the first of its group."""
    _, firsts = np.unique(groups, return_index=True)
    return ~np.isin(np.arange(len(groups)), firsts)


def citation_rates(rows: pa.Table, counted_on: date, least_age: float) -> tuple[Floats, Mask]:
    """Returns citations a year, and marks the rows that are too young to have a rate.

    If the day of publication is not known, age runs from the middle of the year or month.
    """
    start, end = (days.astype(np.float64) for days in periods(rows))
    age = (day_number(counted_on) - (start + end) / 2) / DAYS_A_YEAR
    return rows["citations"].to_numpy() / np.maximum(age, least_age), age < least_age
