"""How often "rising" and "fading" came true, beside "it goes on as last year" and chance.

At each cutoff the topics are found again, from the papers before it alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raysys.forecast.measurements import Difference
from raysys.forecast.trends.growth import Counts, Periods, between
from raysys.forecast.trends.results import CallScore, EmergingScore, TrendBacktest
from raysys.forecast.trends.topics import SPAN, Timeline, find_topics
from raysys.stats import Floats, Indices, bootstrap, interval

_MOST_CUTOFFS = 10
_FEWEST_BEFORE = 200
_FEWEST_CALLS = 10
_RESAMPLES = 2000


@dataclass(frozen=True)
class Trial:
    """One cutoff's established topics, their counts before it, and their shares just after it."""

    keys: list[str]
    past: Counts
    share_after: Floats
    emerging: Counts | None = None
    """Of its emerging topics, with the period after the cutoff."""

    @classmethod
    def at(cls, papers: Timeline, cutoff: int, count: int | None) -> "Trial":
        topics = find_topics(papers, np.flatnonzero(papers.period < cutoff), count)
        first = cutoff - 2 * SPAN
        rows = np.flatnonzero((papers.period >= first) & (papers.period <= cutoff))
        topic = topics.assign(papers.vectors, rows)[0]
        counts = Counts.of(topic, papers.period[rows] - first, len(topics.keys))
        old, new = (
            Counts(own, counts.totals) for own in np.split(counts.papers, [topics.established])
        )
        return cls(topics.keys[: topics.established], old[:-1], old[-1:].share(), new)

    def tally(self, periods: int) -> Floats:
        """Calls that were right and calls made, by each of three rules, for each topic.

        A call is right if the share ends on that side of its level in the last `periods`. The
        rivals make as many calls of each kind: where the last period stood out most, or at random.
        """
        level, calls = self.past[-periods:], self.past.calls()
        rising, fading = int((calls > 0).sum()), int((calls < 0).sum())
        order = np.argsort(-level.trend(np.eye(periods)[-1]), kind="stable")
        rival = np.zeros_like(calls)
        rival[order[:rising]], rival[order[::-1][:fading]] = 1, -1
        each = np.ones(len(calls)) / max(len(calls), 1)
        up = np.array([calls > 0, rival > 0, rising * each])
        down = np.array([calls < 0, rival < 0, fading * each])
        change = self.share_after - level.share()
        return np.stack([up * (change > 0) + down * (change < 0), up + down])


def cutoffs_of(period: Indices) -> list[int]:
    """The latest periods that have enough periods and papers before them."""
    sizes = np.bincount(period)
    usable = np.flatnonzero(sizes.cumsum() - sizes >= _FEWEST_BEFORE)
    return list(usable[usable >= 2 * SPAN][-_MOST_CUTOFFS:].tolist())


def backtest(
    papers: Timeline, periods: Periods, count: int | None, advance: Callable[[float], object]
) -> TrendBacktest | None:
    """None if there were too few calls to judge."""
    cutoffs, trials = cutoffs_of(papers.period), []
    for cutoff in cutoffs:
        trials.append(Trial.at(papers, cutoff, count))
        advance(1)
    calls = [call for trial in trials for call in trial.past.calls() if call]
    if len(calls) < _FEWEST_CALLS:
        return None
    return TrendBacktest(
        cutoffs=[periods.labels[cutoff] for cutoff in cutoffs],
        rising=calls.count(1),
        fading=calls.count(-1),
        held=score(trials, 2 * SPAN),
        went_further=score(trials, SPAN),
        emerging=score_emerging([trial.emerging for trial in trials if trial.emerging]),
    )


def score_emerging(trials: list[Counts]) -> EmergingScore | None:
    gained = np.concatenate([own.papers[:, -1] for own in trials])
    if len(gained) < _FEWEST_CALLS:
        return None
    earlier, recent = (
        sum(own[periods].share().sum() * own.totals[-1] for own in trials)
        for periods in (slice(SPAN), slice(SPAN, -1))
    )
    return EmergingScore(
        topics=len(gained),
        went_on=(gained > 0).mean(),
        papers=gained.sum(),
        at_recent_share=round(recent, 1),
        at_earlier_share=round(earlier, 1),
    )


def score(trials: list[Trial], periods: int) -> CallScore:
    """A topic's calls at several cutoffs are not independent, so they are resampled together."""
    tally = np.concatenate([trial.tally(periods) for trial in trials], axis=2)
    keys, topic = np.unique([key for trial in trials for key in trial.keys], return_inverse=True)

    def rates(copies: Floats) -> Floats:
        right, made = tally @ copies[:, topic].T
        return np.asarray(right / np.maximum(made, 1e-12)).T

    own, samples = rates(np.ones((1, len(keys))))[0], bootstrap(rates, len(keys), _RESAMPLES)
    over_last, over_chance = (
        Difference(difference=own[0] - own[rule], ci95=interval(samples[:, 0] - samples[:, rule]))
        for rule in (1, 2)
    )
    return CallScore(
        calls=own[0],
        last_period=own[1],
        chance=own[2],
        over_last_period=over_last,
        over_chance=over_chance,
    )


def trust_sentence(tested: TrendBacktest | None, unit: str) -> str:
    if tested is None:
        return (
            f"Rising and fading are untested here. A backtest needs more than {2 * SPAN} {unit}s "
            f"of papers, and {_FEWEST_CALLS} past calls to judge. They say what has happened, and "
            "nothing about what will."
        )
    held, further, rival = tested.held, tested.went_further, f'"it goes on as last {unit}"'
    calls = tested.rising + tested.fading
    unproven = min(own.over_last_period.ci95[0] for own in (held, further)) <= 0
    return (
        f"For {between(tested.cutoffs)}, {calls:,} calls of rising or fading were made from "
        f"earlier papers alone. In {held.calls:.0%}, the next {unit}'s share was on the called "
        f"side of its {2 * SPAN}-{unit} level. That is {_against(held.over_last_period)} {rival} "
        f"({held.last_period:.0%}), and {_against(held.over_chance)} chance ({held.chance:.0%}). "
        f"In {further.calls:.0%} it went beyond its {SPAN}-{unit} level too, which is "
        f"{_against(further.over_last_period)} {rival} ({further.last_period:.0%}), and "
        f"{_against(further.over_chance)} chance ({further.chance:.0%})."
    ) + " So read rising and fading as what has happened, and not as a forecast." * unproven


def _against(gap: Difference) -> str:
    low, high = gap.ci95
    return "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
