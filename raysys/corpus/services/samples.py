"""Records what a query fetched, and tells what is missing, what that costs and how to get it."""

from collections.abc import Iterator
from datetime import date, timedelta

from raysys.corpus.services.queries import least
from raysys.records import Record

FORECAST_COST = "a sample of 5,000 lost about 0.07 in Spearman on one field of 64,000 papers"

_FAR_APART = timedelta(30)


class RecentPart(Record):
    """The latest years, where those were fetched before the others."""

    since: int
    matches: int
    papers: int


class Fetched(Record):
    query: str
    matches: int
    papers: int
    files: dict[str, str]
    stopped: str | None = None
    """Why the fetch is unfinished, and how to finish it."""
    by_date: bool = False
    newest_first: bool = False
    recent: RecentPart | None = None
    days: tuple[date, date] | None = None
    """The day on which the fetch began, and the last on which it gained papers."""


def shortfall(
    fetch: Fetched, label: str, limit: int, remedy: str, is_corpus: bool
) -> Iterator[str]:
    """Yields the notices about an answer. `remedy` tells how to get what `limit` leaves out."""
    matches, held = f"{label} matches {fetch.matches:,} papers", _held(fetch)
    cost = _cost(fetch) if is_corpus else ""
    if fetch.stopped:
        which = "a random"
        if fetch.by_date:
            which = "the newest" if fetch.newest_first else "the earliest"
        beyond = f" It will end at {limit:,}. {remedy}" if fetch.matches > limit else ""
        yield f"{matches}, and the fetch stopped with {which} {held}.{cost} {fetch.stopped}{beyond}"
    elif fetch.papers < min(fetch.matches, limit):
        if fetch.matches <= limit:
            cost = cost if fetch.papers < least(fetch.matches) else ""
            remedy = "--refresh asks again, from tomorrow."
        yield f"{matches} by the service's count, but it gave only {held}.{cost} {remedy}"
    elif fetch.matches > limit:
        yield f"{matches}. A sample was drawn without regard to citations: {held}.{cost} {remedy}"
    if fetch.days and fetch.days[1] - fetch.days[0] > _FAR_APART:
        yield (
            f"{label} was fetched from {fetch.days[0]} to {fetch.days[1]}, so some citation counts "
            "are older than others: --refresh fetches them all again."
        )


def _held(fetch: Fetched) -> str:
    held = f"{fetch.papers:,} ({_share(fetch.papers, fetch.matches)})"
    if not (recent := fetch.recent):
        return held
    earlier = _share(fetch.papers - recent.papers, fetch.matches - recent.matches)
    return (
        f"{held}. Recent years help most, so that is {_share(recent.papers, recent.matches)} of "
        f"those from {recent.since} on, and {earlier} of the earlier ones"
    )


def _cost(fetch: Fetched) -> str:
    if fetch.stopped and fetch.by_date:
        reach = f"no prior work from {'before' if fetch.newest_first else 'after'} these papers"
    elif (recent := fetch.recent) and recent.papers < least(recent.matches):
        share = _share(recent.papers, recent.matches)
        reach = f"only about {share} of a draft's prior work from {recent.since} on"
    elif recent:
        share = _share(fetch.papers - recent.papers, fetch.matches - recent.matches)
        return f" So `review` can find {share} of a draft's prior work from before {recent.since}."
    else:
        reach = f"only about {_share(fetch.papers, fetch.matches)} of a draft's prior work"
    return f" So `review` can find {reach}, and forecasts are less accurate: {FORECAST_COST}."


def _share(part: int, whole: int) -> str:
    if part <= 0 or part >= whole:
        return "all" if part > 0 else "none"
    return f"{min(part / whole, 0.99):.0%}" if 100 * part >= whole else f"{100 * part / whole:.2g}%"
