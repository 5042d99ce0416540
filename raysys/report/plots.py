"""The report's figures, as HTML fragments."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd
import plotly.graph_objects as go
import pyarrow as pa
from plotly.subplots import make_subplots

from raysys.forecast.backtest.evaluator import ForecasterResult
from raysys.forecast.measurements import ReliabilityBin
from raysys.forecast.scoring.scorer import Score
from raysys.report.figures import STEP_MEASURES

_LINES = ("#1f5fa8", "#d1661c", "#2e8b6b", "#8a63b5", "#7a7a7a", "#b5426b")
_STANDING = [[0, "#c2571a"], [0.5, "#ececec"], [1, "#1f5fa8"]]
_MOST_DRAFTS = 50
_MOST_POINTS = 400
_COLUMNS = 4


def backtest_plot(forecasters: Mapping[str, ForecasterResult]) -> str:
    figure = go.Figure()
    for name, result in forecasters.items():
        figure.add_scatter(
            name=name,
            x=[window.cutoff[:7] for window in result.windows],
            y=[round(window.spearman, 3) for window in result.windows],
            mode="lines+markers",
        )
    figure.update_xaxes(title="Cutoff", type="category")
    figure.update_yaxes(title="Spearman", rangemode="tozero")
    legend = {"orientation": "h", "y": 1.12}
    figure.update_layout(colorway=_LINES, hovermode="x unified", legend=legend)
    return fragment(figure, "backtest-plot", 340)


def calibration_plot(bins: Sequence[ReliabilityBin], name: str = "calibration-plot") -> str:
    figure = go.Figure(layout={"showlegend": False})
    ends = [0, max(max(part.stated, part.observed) for part in bins)]
    figure.add_scatter(x=ends, y=ends, mode="lines", line={"color": "#bbb", "dash": "dot"})
    figure.add_scatter(
        x=[round(part.stated, 3) for part in bins],
        y=[round(part.observed, 3) for part in bins],
        text=[f"{part.n:,} statements" for part in bins],
        mode="lines+markers",
        line={"color": _LINES[0]},
    )
    figure.update_xaxes(title="Stated chance", tickformat=".0%")
    figure.update_yaxes(title="Observed share", tickformat=".0%")
    return fragment(figure, name, 320)


def training_plot(steps: Sequence[Mapping[str, float]]) -> str:
    log = pd.DataFrame(steps).set_index("step")
    smooth = log.rolling(max(len(log) // 10, 1), min_periods=1, center=True).mean()
    names, every = [name for name in STEP_MEASURES if name in log], -(-len(log) // _MOST_POINTS)
    rows = -(-len(names) // _COLUMNS)
    figure = make_subplots(rows, _COLUMNS, subplot_titles=[STEP_MEASURES[name] for name in names])
    for place, name in enumerate(names):
        for values, colour in ((log, "#c9d6e6"), (smooth, _LINES[0])):
            shown = values[name].iloc[::every].dropna().round(5)
            line = go.Scatter(x=shown.index, y=shown, mode="lines", line={"color": colour}, name="")
            figure.add_trace(line, 1 + place // _COLUMNS, 1 + place % _COLUMNS)
    figure.update_layout(showlegend=False).update_annotations(font_size=13)
    return fragment(figure, "training-plot", 170 * rows)


def topic_map(timeline: pa.Table, names: Sequence[str], drafts: Sequence[Score]) -> str:
    """A row for each topic, the most recently active on top, with the best drafts at the end."""
    cells = timeline.to_pylist()
    last = max(cell["period"] for cell in cells)
    span = last - min(cell["period"] for cell in cells)

    def mean_age(topic: int) -> float:
        own = [cell for cell in cells if cell["topic"] == topic]
        days = sum((last - cell["period"]).days * cell["papers"] for cell in own)
        return float(days / max(sum(cell["papers"] for cell in own), 1))

    order = sorted(range(len(names)), key=mean_age, reverse=True)
    sizes = [cell["papers"] for cell in cells]
    figure = go.Figure(layout={"showlegend": False})
    figure.add_scatter(
        x=[cell["period"] for cell in cells],
        y=[order.index(cell["topic"]) for cell in cells],
        mode="markers",
        hovertemplate="%{marker.size} papers, percentile %{marker.color}<extra></extra>",
        marker={
            "size": sizes,
            "sizemode": "area",
            "sizeref": 2 * max(sizes) / 26**2,
            "sizemin": 1.5,
            "color": [round(100 * cell["standing"]) for cell in cells],
            "colorscale": _STANDING,
            "cmin": 20,
            "cmax": 80,
            "line": {"width": 0.5, "color": "#777"},
            "colorbar": {"title": "Percentile<br>in cohort", "thickness": 12},
        },
    )
    rows = [order.index(names.index(draft.topic)) for draft in drafts[:_MOST_DRAFTS]]
    figure.add_scatter(
        x=[last + span * (0.07 + 0.035 * rows[:n].count(row)) for n, row in enumerate(rows)],
        y=rows,
        mode="markers+text",
        text=[str(rank) for rank in range(1, len(rows) + 1)],
        textfont={"color": "white", "size": 11},
        hovertext=[escape(draft.title[:100], quote=False) for draft in drafts[:_MOST_DRAFTS]],
        hoverinfo="text",
        marker={"symbol": "square", "size": 18, "color": "#1c2430"},
    )
    labels = [escape(names[topic], quote=False) for topic in order]
    figure.update_yaxes(tickvals=list(range(len(order))), ticktext=labels, zeroline=False)
    return fragment(figure, "topic-map", max(300, 100 + 34 * len(order)))


def fragment(figure: go.Figure, name: str, height: int) -> str:
    figure.update_layout(
        template="plotly_white",
        height=height,
        margin={"l": 10, "r": 10, "t": 20, "b": 10},
        font={"family": "system-ui, sans-serif"},
    )
    config = {"displayModeBar": False, "responsive": True}
    return str(figure.to_html(full_html=False, include_plotlyjs=False, div_id=name, config=config))
