"""Trends in the terminal. The report has every topic, and all of their key papers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raysys.cli.terminal import ending, first, say, table, verbose

if TYPE_CHECKING:
    from raysys.forecast.trends.trends import TrendsResult

_MOST_ROWS = 5
_HEADINGS = {"rising": "Rising", "fading": "Fading", "unclear": "No clear change"}


def trends(result: TrendsResult) -> None:
    from raysys.report.trends import TrendsView

    view, is_verbose = TrendsView(result), verbose.get()
    say(view.overview)
    headers = ["Topic", *(f">{span}" for span in view.spans), ">Impact"]
    has_changes = any(topic.direction != "unclear" for topic in result.topics)
    for direction, heading in _HEADINGS.items():
        if direction == "unclear" and has_changes and not is_verbose:
            continue
        topics, rows = view.going(direction), []
        for topic in first(topics, _MOST_ROWS):
            name = topic.name + (f" ({topic.llm_name})" if topic.llm_name else "")
            if is_verbose:
                name += "".join(f"\n  {p.title} ({p.published[:4]})" for p in topic.key_papers[:1])
            rows.append([name, *view.counts(topic), view.impact(topic.recent_impact)])
        part = f" ({len(rows)} of {len(topics):,})" if len(topics) > len(rows) else ""
        table(heading + part, headers, rows)
    if is_verbose or not has_changes:
        say(f"\n{result.trust} {view.legend} {view.caveat}")
    else:
        say(
            "\nPapers, with their share of this corpus. Impact is their mean percentile for their "
            "age. The report and --verbose have every topic and its key papers."
        )
    ending(result, {"Each paper's topic": result.members if is_verbose else None})
