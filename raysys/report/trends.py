"""How trends are worded and drawn, for the report, the served page and the terminal alike."""

from dataclasses import dataclass

from raysys.forecast.measurements import Measurement
from raysys.forecast.trends.growth import between
from raysys.forecast.trends.results import Topic, Trends

_MOST_BARS = 20


@dataclass(frozen=True)
class Bar:
    label: str
    papers: int
    height: float
    """The topic's share of the period, from 0 to 1 at its highest."""
    is_recent: bool


@dataclass(frozen=True)
class TrendsView:
    result: Trends
    caveat = (
        "Shares are of this corpus: a venue or a search that enters or leaves it looks like a "
        "trend."
    )

    def going(self, direction: str) -> list[Topic]:
        """Those that gained or lost most of the field first; or, if unclear, the most active."""
        topics = [topic for topic in self.result.topics if topic.direction == direction]
        if direction == "unclear":
            return sorted(topics, key=lambda topic: (-topic.recent_papers, -topic.papers))
        return sorted(topics, key=self._share_moved, reverse=True)

    @property
    def overview(self) -> str:
        result = self.result
        named = f" {result.named_by} was asked to name them." if result.named_by else ""
        return (
            f"{len(result.topics):,} topics in {result.papers:,} papers of {result.field}: "
            f"{len(self.going('rising')):,} rising and {len(self.going('fading')):,} fading.{named}"
        )

    @property
    def spans(self) -> list[str]:
        """The earlier span and the latest; or the only period."""
        return [between(self.result.periods[span]) for span in self._spans]

    @property
    def legend(self) -> str:
        totals = zip(self._sums(self.result.papers_by_period), self.spans, strict=True)
        return (
            f"Shares are of the field's {' and '.join(f'{n:,} papers of {s}' for n, s in totals)}. "
            "Impact is the mean percentile of a topic's papers of that time among papers of their "
            "age, so 50 is usual."
        )

    def counts(self, topic: Topic) -> list[str]:
        """Its papers and their share of the field, in each of `spans`."""
        counts = zip(self._sums(topic.by_period), self._shares(topic), strict=True)
        return [f"{papers:,} ({share:.1%})" for papers, share in counts]

    def bars(self, topic: Topic) -> list[Bar]:
        result = self.result
        cells = list(zip(result.periods, topic.by_period, result.papers_by_period, strict=True))
        cells = cells[-_MOST_BARS:]
        highest = max(papers / total for _, papers, total in cells) or 1
        return [
            Bar(label, papers, papers / total / highest, place >= len(cells) - result.span)
            for place, (label, papers, total) in enumerate(cells)
        ]

    @staticmethod
    def about(topic: Topic) -> str:
        """What stands beside a topic's name."""
        return topic.llm_name or ", ".join(topic.keywords)

    @staticmethod
    def impact(measured: Measurement) -> str:
        return "" if measured.value is None else f"{measured.value:.0f}"

    @property
    def _spans(self) -> list[slice]:
        span = self.result.span
        return [slice(-2 * span, -span), slice(-span, None)] if span else [slice(None)]

    def _sums(self, by_period: list[int]) -> list[int]:
        return [sum(by_period[span]) for span in self._spans]

    def _shares(self, topic: Topic) -> list[float]:
        totals = self._sums(self.result.papers_by_period)
        return [n / total for n, total in zip(self._sums(topic.by_period), totals, strict=True)]

    def _share_moved(self, topic: Topic) -> float:
        before, now = self._shares(topic)
        return abs(now - before)
