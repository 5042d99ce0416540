"""Shares a query's limit among spans of dates, and orders their pages so that a stop is fair."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from raysys.corpus.services.queries import Page

RECENT_YEARS = 10
"""These are fetched first. They hold the six years of a topic's growth, and the test windows."""


class Span(NamedTuple):
    first: date
    last: date
    matches: int


def year_spans(counts: Mapping[int, int], first: date, last: date) -> list[Span]:
    """Returns a span for each year that has papers, newest first, cut to the query's dates."""
    inside = Counter[int]()
    for year, matches in counts.items():  # a work's year can disagree with its date
        inside[min(max(year, first.year), last.year)] += matches
    return [
        Span(max(date(year, 1, 1), first), min(date(year, 12, 31), last), matches)
        for year, matches in sorted(inside.items(), reverse=True)
    ]


def quotas(
    years: Sequence[Span], limit: int, most: int, count: Callable[[date, date], int]
) -> dict[Span, int]:
    """Covers the years with few spans, and gives each the same share of its matches.

    No span gets over `most` papers, unless it is a single day. `count` asks the service.
    """
    total = sum(year.matches for year in years)
    wanted = min(limit, total)

    def fits(matches: int) -> bool:
        return matches * wanted <= most * total

    def halved(span: Span) -> Iterator[Span]:
        if fits(span.matches) or span.first == span.last:
            yield span
            return
        middle = span.first + (span.last - span.first) // 2
        for first, last in (middle + timedelta(1), span.last), (span.first, middle):
            yield from halved(Span(first, last, count(first, last)))

    spans: list[Span] = []
    for span in (part for year in years for part in halved(year) if part.matches):
        if spans and fits(joined := spans[-1].matches + span.matches):
            spans[-1] = Span(span.first, spans[-1].last, joined)
        else:
            spans.append(span)
    return {span: math.ceil(span.matches * wanted / total) for span in spans}


def in_step(streams: Iterable[tuple[Iterator[Page], int]], page_size: int) -> Iterator[Page]:
    """Takes each page from the stream that is furthest behind its quota."""
    due = [
        (page_size / 2 / quota, number, pages, quota)
        for number, (pages, quota) in enumerate(streams)
    ]
    heapq.heapify(due)
    while due:
        share, number, pages, quota = heapq.heappop(due)
        if page := next(pages, None):
            yield page
            heapq.heappush(due, (share + page_size / quota, number, pages, quota))
