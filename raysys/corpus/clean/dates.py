"""Reads publication dates, and records how precisely each is known."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from raysys.corpus.clean.values import Rejected, as_token

Days = npt.NDArray[np.datetime64]

_ISO = re.compile(r"(\d{4})(?:\.0+|[-/.](\d\d?)(?:[-/.](\d\d?)(?:[T ].*)?)?)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b.*")
_NUMBER = re.compile(r"(\d{5,})(?:\.\d+)?")
_MONTH_RANGE = re.compile(r"\b([A-Za-z]{3,9})\s*[-/]\s*[A-Za-z]{3,9}\b")
_SEASON = re.compile(r"\b(spr|sum|fal|aut|win)[a-z]*\b", re.IGNORECASE)
_QUARTER = re.compile(
    r"\b(?:(?:[1-4](?:st|nd|rd|th)|first|second|third|fourth) quart\w*|Q[1-4]\b)", re.I
)
_YEAR_RANGE = re.compile(r"(.*?\b\d{4}\b.*?) ?[-/] ?(?:[A-Za-z.]+ )?(?:1[6-9]|20)\d\d\b(?!:).*")
_DAY_RANGE = re.compile(r"(?<!\S)(\d\d?) ?- ?(?:[A-Za-z]{3,9} )?\d\d?(?=[ ,]|$)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


class Published(NamedTuple):
    start: date
    precision: str

    @property
    def middle(self) -> date:
        return self.start + timedelta({"year": 182, "month": 14, "day": 0}[self.precision])

    def __str__(self) -> str:
        return self.start.isoformat()[: {"year": 4, "month": 7, "day": 10}[self.precision]]


def read_date(cell: Any, order: Callable[[str], str], year: int | None = None) -> Published | None:
    """Reads a date. `order` settles 01/02/2024 as dmy or mdy, and `year` completes APR 15."""
    text = as_token(cell)
    if not text:
        return None
    try:
        if len(text) > 100:
            raise ValueError(text)
        if numeric := _YEAR_LAST.fullmatch(text):
            first, second = int(numeric[1]), int(numeric[3])
            ambiguous = first != second and max(first, second) <= 12
            published = _parse(text, None, order(text) == "dmy" if ambiguous else first > 12)
        else:
            published = _parse(text, year, False)
        if not 1600 <= published.start.year <= date.today().year + 5:
            raise ValueError(published)
    except (ValueError, OverflowError, OSError):
        raise Rejected("unreadable date", repr(text[:60])) from None
    return published


def order_shown_by(cells: Iterable[Any]) -> str | None:
    """Returns the order of day and month that a column's unambiguous dates agree on."""
    shown = set()
    for cell in cells:
        if numeric := _YEAR_LAST.fullmatch(as_token(cell)):
            if int(numeric[1]) > 12 or (numeric[2] == "." and int(numeric[3]) <= 12):
                shown.add("dmy")
            elif int(numeric[3]) > 12:
                shown.add("mdy")
    return shown.pop() if len(shown) == 1 else None


def periods(table: pa.Table) -> tuple[Days, Days]:
    """Returns the first and the last day on which each paper may have appeared."""
    start = table["published"].to_numpy().astype("M8[D]")
    end = start
    for precision, unit in (("year", "M8[Y]"), ("month", "M8[M]")):
        last = (start.astype(unit) + 1).astype("M8[D]") - 1
        end = np.where(pc.equal(table["precision"], precision).to_numpy(), last, end)
    return start, end


@lru_cache(maxsize=2**16)
def _parse(text: str, year: int | None, day_first: bool) -> Published:
    if iso := _ISO.fullmatch(text):
        start = date(int(iso[1]), int(iso[2] or 1), int(iso[3] or 1))
        return Published(start, "day" if iso[3] else "month" if iso[2] else "year")
    if number := _NUMBER.fullmatch(text):
        return _from_number(number[1])
    if (start_only := _start_of_range(text)) != text and start_only:
        return _parse(start_only, year, day_first)
    text = start_only
    if year and not text:
        return Published(date(year, 1, 1), "year")
    # What the text leaves out shows as a difference between two defaults.
    low, high = (
        parser.parse(text, default=default, dayfirst=day_first, ignoretz=True)
        for default in (datetime(year or 1904, 1, 1), datetime(year or 1908, 12, 28))
    )
    if low.year != high.year:
        raise ValueError("no year")
    precision = "year" if low.month != high.month else "month" if low.day != high.day else "day"
    return Published(low.date(), precision)


def _start_of_range(text: str) -> str:
    """Shortens "1998 Dec-1999 Jan" or "2009 Jul 15-31" to its start. A season is only its year."""
    text = text.replace("\u2013", "-")
    if years := _YEAR_RANGE.fullmatch(text):
        text = years[1]
    if re.search(r"[A-Za-z]{3}", text):
        text = _DAY_RANGE.sub(r"\1", _MONTH_RANGE.sub(r"\1", text))
    return _QUARTER.sub("", _SEASON.sub("", text)).strip(" ,-")


def _from_number(digits: str) -> Published:
    if len(digits) == 5:
        return Published(_SPREADSHEET_EPOCH + timedelta(days=int(digits)), "day")
    if len(digits) in (6, 8):
        return _parse("-".join(filter(None, (digits[:4], digits[4:6], digits[6:]))), None, False)
    if len(digits) < 9:
        raise ValueError(digits)
    seconds = int(digits) / (1000 if len(digits) > 10 else 1)
    return Published(datetime.fromtimestamp(seconds, UTC).date(), "day")
