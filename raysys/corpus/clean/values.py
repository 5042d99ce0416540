"""Parses cells into values, however each cell was spelled."""

import json
import re
import unicodedata
from typing import Any

import numpy as np
import numpy.typing as npt

from raysys.corpus.clean.text import MISSING

DOI = r"10\.\d{4,9}/[^\s,\"]*[^\s,\".;\]]"
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' \u2019])\d{3}(?:\1\d{3})*")
_WHOLE = re.compile(r"\+?(\d+)(?:[.,]0*)?")
_LARGEST_COUNT = 10**9


class Rejected(Exception):
    """Raised for a row that cannot be used. Dropped rows are counted by `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, list):
        while any(isinstance(item, list) for item in cell):
            cell = [part for item in cell for part in (item if isinstance(item, list) else [item])]
        return " ".join(map(as_text, cell))
    if isinstance(cell, dict):
        return as_text(cell.get("name") or cell.get("display_name"))
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_token(cell: Any) -> str:
    """Returns a cell's text for a parser, which is empty if the cell says that it has no value."""
    text = as_text(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.encode(errors="ignore").decode())
    return "" if text.lower() in MISSING else text.strip()


def as_names(cell: Any) -> list[str] | None:
    """Reads names from a list, from a list that was saved as text, or from text with semicolons."""
    if isinstance(cell, str) and cell.startswith("["):
        cell = re.sub(r"[][\"']", "", cell).replace(",", ";")
    items = cell if isinstance(cell, list) else re.split(r"[;|]", as_token(cell))
    named = (item.get("category", item) if isinstance(item, dict) else item for item in items)
    return list(dict.fromkeys(filter(None, map(as_token, named)))) or None


def as_access(cell: Any) -> bool | None:
    """Reads yes, no, or a kind of open access such as gold. Anything else is unknown."""
    text = as_token(cell.get("is_oa") if isinstance(cell, dict) else cell).lower()
    if re.fullmatch(r"false|no?|0(\.0)?|(closed|not open).*", text):
        return False
    is_open = re.search(
        r"^(true|y(es)?|1(\.0)?)$|open|all oa|gold|green|bronze|hybrid|diamond", text
    )
    return True if is_open else None


def is_yes(cell: Any) -> bool:
    return bool(re.fullmatch(r"t(rue)?|y(es)?|1(\.0)?|retracted", as_token(cell).lower()))


def as_pmid(cell: Any) -> str | None:
    """Reads a PubMed id, bare or as a link."""
    match = re.fullmatch(r"(?:\D*[:/] ?)?0*([1-9]\d{0,8})(?:\.0|/)?", as_token(cell))
    return match[1] if match else None


def as_count(cell: Any, column: str) -> int | None:
    text = as_token(cell)
    if not text and not isinstance(cell, dict):
        return None
    digits = None
    if re.fullmatch(r"\d(?:\.\d+)?[eE]\+?\d\d?", text):
        text = as_text(float(text))
    if isinstance(cell, str) and (grouped := _GROUPED.fullmatch(re.sub(r"[.,]00?$", "", text))):
        digits = re.sub(r"\D", "", grouped[0])
    elif not isinstance(cell, list) and (whole := _WHOLE.fullmatch(text)):
        digits = whole[1]
    if digits is None or len(digits) > 10 or int(digits) > _LARGEST_COUNT:
        raise Rejected("unreadable count", f"{column} is {str(cell)[:60]!r}")
    return int(digits)


def as_amount(cell: Any, column: str) -> float | None:
    """Reads a number that may have a fraction. 1,234 is ambiguous, and is refused."""
    text = as_token(cell)
    if not text:
        return None
    if not re.fullmatch(r"\d{1,9}(?:\.\d*|,\d{1,2}|,\d{4,})?", text):
        raise Rejected("unreadable count", f"{column} is {text[:60]!r}")
    return float(text.replace(",", "."))


def as_doi(cell: Any) -> str | None:
    match = re.search(DOI, as_token(cell).lower())
    return match[0] if match else None


def as_vector(cell: Any, column: str) -> npt.NDArray[np.float32] | None:
    if _is_blank(cell):
        return None
    try:
        numbers = re.split(r"[\s,;]+", cell.strip("[] \n")) if isinstance(cell, str) else cell
        vector = np.asarray(numbers, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        vector = np.zeros(0)
    if vector.ndim != 1 or not np.isfinite(vector).all() or not vector.any():
        raise Rejected("unreadable vector", f"{column} is {str(cell)[:60]!r}")
    # Only the direction counts, and in float32 the squares of extreme values become 0 or infinite.
    _, exponent = np.frexp(np.abs(vector).max())
    return np.asarray(np.ldexp(vector, -exponent) if abs(exponent) > 20 else vector, np.float32)


def as_yearly_counts(cell: Any, column: str) -> list[dict[str, int]] | None:
    """Reads {year: count}, or a list of pairs or of objects with a year and a count."""
    if _is_blank(cell):
        return None
    try:
        value = json.loads(cell.replace("'", '"')) if isinstance(cell, str) else cell
        pairs = [
            (item["year"], item.get("count", item.get("cited_by_count")))
            if isinstance(item, dict)
            else item
            for item in (value.items() if isinstance(value, dict) else value)
        ]
        counts = {
            int(str(year).removesuffix(".0")): as_count(count, column) for year, count in pairs
        }
        if not all(1000 < year < 3000 for year in counts):
            raise ValueError(counts)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Rejected("unreadable count", f"{column} is {str(cell)[:60]!r}") from None
    return [{"year": year, "count": n} for year, n in sorted(counts.items()) if n is not None]


def _is_blank(cell: Any) -> bool:
    """Whether a cell has no value. A list or a mapping is never blank."""
    return cell is None or (isinstance(cell, str | float) and not as_token(cell))
