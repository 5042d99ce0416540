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


def shortfall(done: Fetched, label: str, limit: int, remedy: str, is_corpus: bool) -> Iterator[str]:
    """Yields the notices about an answer. `remedy` tells how to get what `limit` leaves out."""
    matches, held = f"{label} matches {done.matches:,} papers", _held(done)
    cost = _cost(done) if is_corpus else ""
    if done.stopped:
        which = "the newest" if done.newest_first else "the earliest"
        which = which if done.by_date else "a random"
        beyond = f" It will end at {limit:,}. {remedy}" if done.matches > limit else ""
        yield f"{matches}, and the fetch stopped with {which} {held}.{cost} {done.stopped}{beyond}"
    elif done.papers < (expected := min(done.matches, limit)):
        yield (
            f"{matches} by the service's count, but it gave only {held}."
            f"{cost if done.papers < least(expected) or done.matches > limit else ''} "
            f"{remedy if done.matches > limit else '--refresh asks again, from tomorrow.'}"
        )
    elif done.matches > limit:
        yield f"{matches}. A sample was drawn without regard to citations: {held}.{cost} {remedy}"
    if done.days and done.days[1] - done.days[0] > _FAR_APART:
        yield (
            f"{label} was fetched from {done.days[0]} to {done.days[1]}, so some citation counts "
            "are older than others: --refresh fetches them all again."
        )


def _held(done: Fetched) -> str:
    held = f"{done.papers:,} ({_share(done.papers, done.matches)})"
    if not (recent := done.recent):
        return held
    earlier = _share(done.papers - recent.papers, done.matches - recent.matches)
    return (
        f"{held}. Recent years help most, so that is {_share(recent.papers, recent.matches)} of "
        f"those from {recent.since} on, and {earlier} of the earlier ones"
    )


def _cost(done: Fetched) -> str:
    if done.stopped and done.by_date:
        found = f"no prior work from {'before' if done.newest_first else 'after'} these papers"
    elif (recent := done.recent) and recent.papers < least(recent.matches):
        share = _share(recent.papers, recent.matches)
        found = f"only about {share} of a draft's prior work from {recent.since} on"
    elif recent:
        share = _share(done.papers - recent.papers, done.matches - recent.matches)
        return f" So `review` can find {share} of a draft's prior work from before {recent.since}."
    else:
        found = f"only about {_share(done.papers, done.matches)} of a draft's prior work"
    return f" So `review` can find {found}, and forecasts are less accurate: {FORECAST_COST}."


def _share(part: int, whole: int) -> str:
    if part <= 0 or part >= whole:
        return "all" if part > 0 else "none"
    return f"{min(part / whole, 0.99):.0%}" if 100 * part >= whole else f"{100 * part / whole:.2g}%"
