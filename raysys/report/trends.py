"""How trends are worded and drawn, for the report, the served page and the terminal alike."""

from dataclasses import dataclass

from raysys.forecast.measurements import Difference, Measurement
from raysys.forecast.trends.growth import between
from raysys.forecast.trends.results import Topic, Trends
from raysys.forecast.trends.topics import SPAN
from raysys.report.tables import Table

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
    found: Trends

    def going(self, direction: str) -> list[Topic]:
        """The strongest change first; or, where the direction is unclear, the most active."""
        topics = [topic for topic in self.found.topics if topic.direction == direction]
        topics = [topic for topic in topics if not topic.emerging]
        if direction == "unclear":
            return sorted(topics, key=lambda topic: (-topic.recent_papers, -topic.papers))
        return topics[::-1] if direction == "fading" else topics

    @property
    def emerging(self) -> list[Topic]:
        """They are shown apart, since they were chosen for being new. The newest come first."""
        topics = [topic for topic in self.found.topics if topic.emerging]
        return sorted(topics, key=lambda t: (-t.recent_papers / t.papers, -t.recent_papers, t.name))

    @property
    def emerging_legend(self) -> str:
        said = (
            f"An emerging topic is a phrase that at least three similar papers of {self.recent} "
            "share, and few earlier ones. Its papers also count for their established "
            "topics. Some emerging topics are coincidences."
        )
        if not (own := self.found.backtest and self.found.backtest.emerging):
            return f"{said} Too few were found at past cutoffs to say how often."
        return (
            f"{said} Of {own.topics:,} found at past cutoffs, {own.went_on:.0%} gained a paper in "
            f"the next {self.found.period}. In all they gained {own.papers:,}, where keeping their "
            f"latest share would have given {own.at_recent_share:,.0f}, and falling back to their "
            f"earlier share {own.at_earlier_share:,.0f}."
        )

    @property
    def overview(self) -> str:
        found = self.found
        named = f" {found.named_by} named them." if found.named_by else ""
        return (
            f"{len(found.topics):,} topics in {found.papers:,} papers of {found.field}: "
            f"{len(self.going('rising')):,} rising, {len(self.going('fading')):,} fading and "
            f"{len(self.emerging):,} emerging. "
            f"{found.in_no_topic:,} papers are near no topic.{named}"
        )

    @property
    def recent(self) -> str:
        return between(self.found.periods[-max(self.found.span, 1) :])

    @property
    def legend(self) -> str:
        span, periods = self.found.span, self.found.periods
        impact = (
            f"Impact is the mean percentile of its papers of {between(periods[-2 * span :])} "
            "among papers of their age, so 50 is usual."
        )
        if not span:
            return impact
        return (
            "Growth is the change in a topic's share of the field, from "
            f"{between(periods[-2 * span : -span])} to {self.recent}. {impact}"
        )

    @property
    def caveats(self) -> list[str]:
        return [
            "Shares are of this corpus: a venue or a search that enters it can look like a trend.",
            "Papers may move to a neighbouring topic, so a fading one may only have a new name.",
            "Of topics whose share never changes, about one in twenty is called rising or fading.",
            "The pretrained encoder may have read papers from after the backtest's cutoffs.",
        ]

    @property
    def under_cited_legend(self) -> str:
        own = self.found.under_cited
        assert own is not None
        return (
            f"Of {own.checked:,} papers of {between([own.first, own.last])}, {own.found:,} were "
            "forecast in the top fifth by a model that did not learn from them, and are in the "
            f"lower half by impact. The forecast's Spearman on them all is {own.spearman:z.2f}, so "
            "a gap may be the model's mistake: take this as a reading list."
        )

    @property
    def backtest(self) -> Table:
        tested, unit = self.found.backtest, self.found.period
        headers = (f"The next {unit}'s share was beyond", ">Calls right", f">As last {unit}")
        scores = {2 * SPAN: tested.held, SPAN: tested.went_further} if tested else {}
        rows = [
            (
                f"its {periods}-{unit} level",
                f"{own.calls:.0%}",
                f"{own.last_period:.0%}",
                _points(own.over_last_period),
                f"{own.chance:.0%}",
                _points(own.over_chance),
            )
            for periods, own in scores.items()
        ]
        return Table((*headers, ">Lead, in points", ">Chance", ">Lead, in points"), rows)

    def bars(self, topic: Topic) -> list[Bar]:
        found = self.found
        cells = list(zip(found.periods, topic.by_period, found.papers_by_period, strict=True))
        cells = cells[-_MOST_BARS:]
        highest = max(papers / total for _, papers, total in cells) or 1
        return [
            Bar(label, papers, papers / total / highest, place >= len(cells) - found.span)
            for place, (label, papers, total) in enumerate(cells)
        ]

    @property
    def drawn(self) -> str:
        return between(self.found.periods[-_MOST_BARS:])

    def growth(self, topic: Topic) -> str:
        """A share that was nothing has not grown by any percentage."""
        if topic.growth is None:
            return ""
        before = topic.by_period[-2 * self.found.span : -self.found.span]
        return "from 0" if topic.recent_papers and not any(before) else f"{topic.growth:+z.0%}"

    @staticmethod
    def impact(measured: Measurement) -> str:
        return "" if measured.value is None else f"{measured.value:.0f}"


def _points(gap: Difference) -> str:
    lead, low, high = (100 * value for value in (gap.difference, *gap.ci95))
    return f"{lead:+z.0f} ({low:z.0f} to {high:z.0f})"
