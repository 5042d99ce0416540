"""Trends in the terminal. The report has every topic, and all of their key papers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raysys.cli.terminal import ending, say, table

if TYPE_CHECKING:
    from raysys.forecast.trends.results import ListedPaper, Topic
    from raysys.pipeline.results import TrendsResult
    from raysys.report.trends import TrendsView

_MOST_ROWS, _MOST_EMERGING = 10, 20
_HEADINGS = {"rising": "Rising", "fading": "Fading", "unclear": "No clear direction"}


def trends(result: TrendsResult) -> None:
    from raysys.report.trends import TrendsView

    view = TrendsView(result)
    say(view.overview)
    say(view.legend)
    headers = ["Topic", ">Papers", f">{view.recent}", ">Growth", ">Impact", "Keywords"]
    for direction, heading in _HEADINGS.items():
        topics = view.going(direction)
        part = f" ({_MOST_ROWS} of {len(topics):,})" if len(topics) > _MOST_ROWS else ""
        table(heading + part, headers, (_row(view, topic) for topic in topics[:_MOST_ROWS]))
        for topic in topics[: _MOST_ROWS * (direction != "unclear")]:
            for paper in topic.key_papers[:1]:
                say(f"  Key paper for {topic.name}: {_paper(paper)}")
    if view.emerging:
        part = f" ({_MOST_EMERGING} of {len(view.emerging):,})" * (
            len(view.emerging) > _MOST_EMERGING
        )
        rows = (_row(view, topic) for topic in view.emerging[:_MOST_EMERGING])
        table("Emerging" + part, headers, rows)
        say(view.emerging_legend)
    if result.under_cited:
        table(
            "Cited less than forecast, in percentiles",
            [">Forecast", ">Impact", "Paper"],
            (
                (f"{own.forecast_percentile:.0f}", f"{own.percentile:.0f}", _paper(own))
                for own in result.under_cited.papers[:_MOST_ROWS]
            ),
        )
        say(view.under_cited_legend)
    say(f"\n{result.trust}", style="bold")
    say(view.caveats[0])
    ending(result, {"Each paper's topic": result.members})


def _row(view: TrendsView, topic: Topic) -> list[str]:
    sizes = f"{topic.papers:,}", f"{topic.recent_papers:,}"
    figures = view.growth(topic), view.impact(topic.recent_impact)
    return [topic.name, *sizes, *figures, ", ".join(topic.keywords)]


def _paper(paper: ListedPaper) -> str:
    return f"{paper.title} ({paper.published[:4]})"
