"""Selects papers by date, access, field and lot. Each rule marks the papers that it rules out."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.sources import Selection
from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.text import match_key
from raysys.corpus.schema import FunnelStep
from raysys.errors import UserError

Mask = npt.NDArray[np.bool_]

NOT_CORE, OVER_LIMIT = "not a core work", "beyond the limit"
FACTS = ["published", "precision", "open_access", "fields", "venue"]


def day_range(since: str | None, until: str | None) -> tuple[date, date]:
    """Returns the first and the last day that `--since` and `--until` allow."""
    try:
        first, after = np.datetime64(since or "0001"), np.datetime64(until or "9998") + 1
    except ValueError as error:
        raise UserError(f"--since or --until is not a date ({error}): mend it.") from None
    if first >= after:
        raise UserError(f"--since {since} is after --until {until}: swap them.")
    return first.astype("M8[D]").item(), (after.astype("M8[D]") - 1).item()


def date_rules(rows: pa.Table, since: str | None, until: str | None) -> dict[str, Mask]:
    """A paper dated by year or month is kept only if all of that period is in range."""
    start, end = periods(rows)
    first, last = map(np.datetime64, day_range(since, until))
    return {"outside the dates": (start < first) | (end > last)}


def field_rules(rows: pa.Table, fields: tuple[str, ...]) -> dict[str, Mask]:
    if not fields:
        return {}
    wanted = set(map(match_key, fields))

    def matches(names: pa.ChunkedArray) -> Mask:
        chosen = [name for name in names.unique().to_pylist() if name and match_key(name) in wanted]
        return np.array(pc.is_in(names, pa.array(chosen, pa.string())), bool)

    inside = matches(rows["venue"])
    if "fields" in rows.column_names:
        owners = pc.list_parent_indices(rows["fields"]).to_numpy()
        inside[owners[matches(pc.list_flatten(rows["fields"]))]] = True
    return {"another field": ~inside}


def access_rules(rows: pa.Table, required: bool) -> dict[str, Mask]:
    if not required:
        return {}
    if "open_access" not in rows.column_names:
        return {"access unknown": np.ones(len(rows), bool)}
    return {
        "access unknown": rows["open_access"].is_null().to_numpy(),
        "not open access": ~rows["open_access"].fill_null(True).to_numpy(),
    }


def filters(selection: Selection) -> bool:
    return any((selection.since, selection.until, selection.fields, selection.open_access))


def ruled_out(facts: pa.Table, selection: Selection) -> pa.ChunkedArray:
    """Gives each row of `FACTS` the first reason to leave it out, or null."""
    rules = date_rules(facts, selection.since, selection.until)
    if selection.since or selection.until:
        rules["outside the dates"] |= facts["published"].is_null().to_numpy()
    rules |= access_rules(facts, selection.open_access) | field_rules(facts, selection.fields)
    first = np.select(list(rules.values()), list(range(len(rules))), len(rules))
    return pa.chunked_array([[*rules, None]]).take(first)


def at_random(ids: pa.Array | pa.ChunkedArray, limit: int | None, seed: int) -> Mask:
    """Marks at most `limit` of the ids at random. The choice does not depend on their order."""
    chosen = np.zeros(len(ids), bool)
    order = pc.sort_indices(ids).to_numpy()
    chosen[order[np.random.default_rng(seed).permutation(len(ids))[:limit]]] = True
    return chosen


def funnel(read: int, dropped: Mapping[str, int], selection: Selection) -> list[FunnelStep]:
    """Counts the rows that are left after each filter that is in force."""
    rules = {
        "core works": (False, [NOT_CORE]),
        "in the dates": (selection.since or selection.until, ["outside the dates"]),
        "open access": (selection.open_access, ["access unknown", "not open access"]),
        "in the field": (selection.fields, ["another field"]),
        "papers, not other works": (False, [NOT_A_PAPER]),
        "within the limit": (selection.limit, [OVER_LIMIT]),
    }
    steps = [FunnelStep(step="read", papers=read)]
    for step, (in_force, reasons) in rules.items():
        if (lost := sum(dropped.get(reason, 0) for reason in reasons)) or in_force:
            steps.append(FunnelStep(step=step, papers=steps[-1].papers - lost))
    return steps
