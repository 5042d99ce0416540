"""Trends in the terminal. The report has every topic, and all of their key papers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raysys.cli.terminal import ending, say, table

if TYPE_CHECKING:
    from raysys.forecast.trends.trends import TrendsResult

_MOST_ROWS = 10
_HEADINGS = {"rising": "Rising", "fading": "Fading", "unclear": "No clear change"}


def trends(result: TrendsResult) -> None:
    from raysys.report.trends import TrendsView

    view = TrendsView(result)
    say(view.overview)
    headers = ["Topic", *(f">{span}" for span in view.spans), ">Impact", "About"]
    for direction, heading in _HEADINGS.items():
        topics = view.going(direction)
        shown = topics[:_MOST_ROWS]
        part = f" ({_MOST_ROWS} of {len(topics):,})" if len(topics) > _MOST_ROWS else ""
        rows = (
            [topic.name, *view.counts(topic), view.impact(topic.recent_impact), view.about(topic)]
            for topic in shown
        )
        table(heading + part, headers, rows)
        for topic in shown if direction == "rising" else []:
            for paper in topic.key_papers[:1]:
                say(f"  Key paper for {topic.name}: {paper.title} ({paper.published[:4]})")
    say(f"\n{view.legend}")
    say(result.trust)
    say(view.caveat)
    ending(result, {"Each paper's topic": result.members})
