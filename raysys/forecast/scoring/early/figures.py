"""Gives a paper in its first year a figure that counts its citations, or the reason for none."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from raysys.corpus.drafts.records import Draft, counted
from raysys.forecast.data.impact import DAYS_A_YEAR
from raysys.forecast.data.labels import YEARLY
from raysys.forecast.scoring.early.learning import (
    FEWEST_CASES,
    OLDEST_YEARS,
    YOUNGEST_YEARS,
    combine,
    read_early,
)
from raysys.forecast.scoring.early.results import EarlyBacktest, EarlyFigure, PublishedScore
from raysys.forecast.scoring.results import Score
from raysys.notices import Kind, Notice
from raysys.workspace.folder import Tensors

_UNTESTED = (
    f"It is given only where it can be tested: fit, with no horizon, on a corpus in which "
    f"{FEWEST_CASES} recent papers have a citations_by_year column, as OpenAlex gives."
)
_NO_HELP = "In this corpus, text and early citations together did not clearly beat each alone."


class WithEarlyCitations(NamedTuple):
    scores: list[Score]
    backtest: EarlyBacktest | None
    """Set if any paper has a figure."""
    notices: list[Notice]


class EarlyForecaster:
    def __init__(self, arrays: Tensors, dated_by: str | None) -> None:
        self._stored = read_early(arrays) if dated_by == YEARLY else None

    def add_to(
        self, scores: Sequence[Score], drafts: Sequence[Draft], counted_on: date | None
    ) -> WithEarlyCitations:
        """`counted_on` replaces the day of every count."""
        today, added = date.today(), list(scores)
        figures, notices, is_taken_as_today = [], [], False
        for place, (score, draft) in enumerate(zip(scores, drafts, strict=True)):
            if count := draft.count:
                day = counted_on or count.counted_on or today
                age = (day - count.published).days / DAYS_A_YEAR if count.published else None
                text = score.percentile if draft.abstract else None
                figures.append(figure := self._figure(text, count.citations, age))
                added[place] = PublishedScore(**vars(score), early_citations=figure)
                is_taken_as_today |= age is not None and not (counted_on or count.counted_on)
        for why, papers in Counter(figure.why_not for figure in figures if figure.why_not).items():
            message = f"No figure with early citations for {counted(papers, 'paper')}. {why}"
            notices.append(Notice(Kind.SKIPPED, message))
        if is_taken_as_today and self._stored:
            message = f"Citations are taken as counted today, {today}: --counted-on changes it."
            notices.append(Notice(Kind.COUNTS, message))
        has_figure = any(not figure.why_not for figure in figures)
        return WithEarlyCitations(added, self._backtest if has_figure else None, notices)

    def _figure(self, text: float | None, citations: int, age: float | None) -> EarlyFigure:
        """`text` is the percentile of the paper's score."""
        months = None if age is None or age < 0 else int(12 * age)
        if why_not := self._why_not(text, age):
            return EarlyFigure(citations, months, why_not=why_not)
        assert self._stored is not None
        assert text is not None
        cases, peers = self._stored
        ages = np.array([age])
        early = peers.normal_ranks(np.array([citations]), ages)
        both = combine(ndtri(np.clip([text], 0.5, 99.5) / 100), early, ages)
        both /= combine(cases.text, cases.early, cases.age).std()
        of_citations, of_both = (round(100 * float(ndtr(z[0])), 1) for z in (early, both))
        return EarlyFigure(citations, months, of_citations, of_both)

    def _why_not(self, text: float | None, age: float | None) -> str | None:
        if self._stored is None:
            return _UNTESTED
        if age is None:
            return "It has no date of publication."
        if age < 0:
            return "It is dated after its citations were counted."
        if age < YOUNGEST_YEARS:
            return "A paper under three months old is too young for its citations to say anything."
        if age >= OLDEST_YEARS:
            return "Once a paper is over a year old, its text adds nothing: go by its count."
        if text is None:
            return "The figure is tested only on papers with an abstract that can be scored."
        if min(self._backtest.over_text.ci95[0], self._backtest.over_citations.ci95[0]) <= 0:
            return f"{_NO_HELP} {self._backtest.trust}"
        if not self._stored[1].covers(age):
            return "The corpus has too few counts at that age to compare with."
        return None

    @cached_property
    def _backtest(self) -> EarlyBacktest:
        assert self._stored is not None
        return self._stored[0].backtest()
