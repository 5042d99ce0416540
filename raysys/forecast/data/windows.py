"""Backtest windows: as the user gave them, or chosen from the data."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np

from raysys.config.forecasting import BacktestSettings
from raysys.errors import UserError
from raysys.forecast.data.field import Calendar, Mask, day_number
from raysys.forecast.data.impact import month_numbers
from raysys.notices import Kind, Notice

MIN_TRAINING = 80
MIN_TEST = 10
_MOST_CUTOFFS = 240
_AUTOMATIC_WINDOWS = 6
_LENGTHS = (12, 6, 3, 2, 1, 24, 36, 60)
# Best first: how many papers a window should hold, and how many days they have had to be cited.
_STANDARDS = ((30, 730), (30, 365), (30, 90), (2 * MIN_TEST, 0))


class NoWindow(UserError):
    """The corpus's dates leave no room for a backtest."""


@dataclass(frozen=True)
class Window:
    cutoff: np.datetime64
    months: int

    @property
    def label(self) -> str:
        return f"{self.cutoff}-01"

    @property
    def day_after(self) -> float:
        return day_number(self.cutoff + self.months)

    def starts_before(self, day: date) -> bool:
        return day_number(self.cutoff) < day_number(day)

    def training(self, calendar: Calendar) -> Mask:
        return calendar.before(day_number(self.cutoff))

    def test(self, calendar: Calendar) -> Mask:
        return calendar.within(day_number(self.cutoff), self.day_after)

    def shortfall(self, calendar: Calendar, test_papers: int = MIN_TEST) -> str | None:
        if (count := self.training(calendar).sum()) < MIN_TRAINING:
            return f"{self.label} has {count} papers before it, of {MIN_TRAINING} needed"
        if (count := self.test(calendar).sum()) < test_papers:
            return f"{self.label} has {count} papers in its window, of {test_papers} needed"
        return None


def parse_cutoffs(text: str) -> list[np.datetime64]:
    cutoffs: set[np.datetime64] = set()
    for item in text.replace(" ", "").split(","):
        stamp = r"(\d{4}(?:-0[1-9]|-1[0-2])?)(?:(?<=-\d\d)-01)?"
        match = re.fullmatch(rf"{stamp}(?:\.\.{stamp})?", item)
        if not match or (match[2] and (len(match[1]) != len(match[2]) or match[1] > match[2])):
            raise UserError(
                f"The cutoffs '{text}' are not understood: "
                "give years or months, earliest first, as 2016..2021 or 2024-06..2025-11."
            )
        first, last = np.datetime64(match[1]), np.datetime64(match[2] or match[1])
        cutoffs.update(np.arange(first, last + 1).astype("M8[M]"))
        if len(cutoffs) > _MOST_CUTOFFS:
            raise UserError(f"'{text}' is more than {_MOST_CUTOFFS} cutoffs: give fewer.")
    return sorted(cutoffs)


def parse_length(text: str) -> int:
    match = re.fullmatch(r"([1-9]\d{0,2}) ?([my])", text.strip().lower())
    if not match:
        raise UserError(
            f"The window '{text}' is not understood: give months or years, as 12m or 1y."
        )
    return int(match[1]) * (12 if match[2] == "y" else 1)


def choose_windows(
    calendar: Calendar, settings: BacktestSettings
) -> tuple[list[Window], list[Notice]]:
    """The windows, and a notice for each given cutoff that cannot be used."""
    length = parse_length(settings.window) if settings.window else None
    if not settings.cutoffs:
        return _automatic(calendar, (length,) if length else _LENGTHS), []
    cutoffs = parse_cutoffs(settings.cutoffs)
    by_month = "-" in settings.cutoffs
    lengths = (length,) if length else (2, 3, 6, 12, 24) if by_month else (12, 24)
    options = [[Window(cutoff, months) for cutoff in cutoffs] for months in lengths]
    windows = max(options, key=lambda ws: sum(not w.shortfall(calendar, 2 * MIN_TEST) for w in ws))
    faults = {window: window.shortfall(calendar) for window in windows}
    if all(faults.values()):
        by_year = " (papers dated by year need whole years)" if calendar.year_only.any() else ""
        raise UserError(
            f"No cutoff can be tested, since {faults[windows[-1]]}{by_year}: "
            "change --cutoffs and --window, or leave them out to have them chosen."
        )
    notices = [Notice(Kind.SKIPPED, f"A cutoff was left out: {f}.") for f in faults.values() if f]
    return [window for window in windows if not faults[window]], notices


def _automatic(calendar: Calendar, lengths: tuple[int, ...]) -> list[Window]:
    """The latest windows that meet the best standard at which there are three, or else the most."""
    known = month_numbers(calendar.end[calendar.counted])
    best: list[Window] = []
    for papers, days in _STANDARDS:
        for months in lengths:
            windows: list[Window] = []
            for cutoff in np.unique(known // months * months)[::-1]:
                window = Window(np.datetime64(int(cutoff), "M"), months)
                ripe = not days or window.day_after + days <= calendar.counted_on
                wanted = ripe and len(windows) < _AUTOMATIC_WINDOWS
                if wanted and not window.shortfall(calendar, papers):
                    windows.insert(0, window)
            if len(windows) >= 3:
                return windows
            best = max(best, windows, key=len)
    if not best:
        raise NoWindow(
            f"No backtest is possible, since no date has {MIN_TRAINING} papers before it and "
            f"{2 * MIN_TEST} in a window after it: add papers from other years, or change --window."
        )
    return best
