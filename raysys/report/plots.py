"""The report's plots, as HTML fragments."""

from collections.abc import Mapping, Sequence
from html import escape
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from raysys.forecast.backtest.evaluator import ForecasterMetrics
from raysys.forecast.measurements import ReliabilityBin
from raysys.report.figures import STEP_MEASURES
from raysys.study.signals import Distribution, RatingResult
from raysys.study.sweep import WEIGHTS, TrialSummary
from raysys.study.views import MANIFOLDS, RAW

_BLUE = "#1f5fa8"
_LINES = (_BLUE, "#d1661c", "#2e8b6b", "#8a63b5", "#7a7a7a", "#b5426b")
_MOST_POINTS = 400
_TICKS = 5
_TITLES = ("All losses", "No spine loss", "No inspiration loss", "No vanguard loss")
_HIDDEN = {"showticklabels": False, "showgrid": False, "zeroline": False}
_FRAMED = _HIDDEN | {"showline": True, "mirror": True, "linecolor": "#dde2e8"}


def backtest_plot(forecasters: Mapping[str, ForecasterMetrics], measure: str) -> Markup:
    figure = go.Figure()
    for name, result in forecasters.items():
        figure.add_scatter(
            name=name,
            x=[window.cutoff[:7] for window in result.windows],
            y=[round(window.spearman, 3) for window in result.windows],
            mode="lines+markers",
        )
    figure.update_xaxes(title="Cutoff", type="category")
    figure.update_yaxes(title=measure, rangemode="tozero")
    legend = {"orientation": "h", "yanchor": "bottom", "y": 1.02}
    figure.update_layout(colorway=_LINES, hovermode="x unified", legend=legend)
    return _fragment(figure, "backtest-plot", 340)


def calibration_plot(bins: Sequence[ReliabilityBin], name: str = "calibration-plot") -> Markup:
    figure = go.Figure(layout={"showlegend": False})
    ends = [0, max(max(part.stated, part.observed) for part in bins)]
    figure.add_scatter(x=ends, y=ends, mode="lines", line={"color": "#bbb", "dash": "dot"})
    figure.add_scatter(
        x=[round(part.stated, 3) for part in bins],
        y=[round(part.observed, 3) for part in bins],
        text=[f"{part.n:,} statements" for part in bins],
        mode="lines+markers",
        line={"color": _BLUE},
    )
    figure.update_xaxes(title="Stated chance", tickformat=".0%")
    figure.update_yaxes(title="Observed share", tickformat=".0%")
    return _fragment(figure, name, 320)


def training_plot(steps: Sequence[Mapping[str, float]]) -> Markup:
    log = pd.DataFrame(steps).set_index("step")
    smooth = log.rolling(max(len(log) // 10, 1), min_periods=1, center=True).mean()
    every, figures = ceil(len(log) / _MOST_POINTS), {}
    for name in [name for name in STEP_MEASURES if name in log]:
        figure = go.Figure()
        for values, colour in ((log, "#c9d6e6"), (smooth, _BLUE)):
            shown = values[name].iloc[::every].dropna().round(5)
            mode = "lines" if len(shown) > 1 else "markers"
            figure.add_scatter(x=shown.index, y=shown, mode=mode, line_color=colour, name="")
        figure.update_xaxes(title="Step", dtick=1 if len(log) <= _TICKS else None)
        figures[STEP_MEASURES[name]] = figure.update_yaxes(exponentformat="e")
    return _small_multiples(figures, "training-plot")


def ternary_plot(simplex: Sequence[TrialSummary]) -> Markup:
    """Spearman over the loss weights. The first point is where the sweep started."""
    a, b, c = ([point.settings[name] for point in simplex] for name in WEIGHTS)
    merit = [round(point.spearman, 3) for point in simplex]
    size = min(54, 330 / np.sqrt(2 * len(simplex)))
    hover = "spine %{a:.2f}, inspiration %{b:.2f}, vanguard %{c:.2f}<extra></extra>"
    shared = {"cliponaxis": False, "hovertemplate": hover, "mode": "markers+text"}
    figure = go.Figure(layout={"showlegend": False})
    figure.add_scatterternary(
        a=a[1:],
        b=b[1:],
        c=c[1:],
        text=[f"{value:z.2f}" for value in merit[1:]] if size > 28 else None,
        marker={
            "symbol": "hexagon",
            "size": size,
            "color": merit[1:],
            "colorscale": [[0, "#f6e3d3"], [0.5, "#e4ebf3"], [1, "#5b9bdc"]],
            "colorbar": {"title": "Spearman", "thickness": 12},
        },
        **shared,
    )
    start = {"symbol": "star", "size": 12, "color": "#1c2430"}
    label = {"text": [f"start {merit[0]:.2f}<br> "], "textposition": "top left"}
    figure.add_scatterternary(a=a[:1], b=b[:1], c=c[:1], marker=start, **label, **shared)
    corners = {"aaxis": "Spine<br> ", "baxis": " <br>Inspiration", "caxis": " <br>Vanguard"}
    axes = {axis: {"title": name, "showticklabels": False} for axis, name in corners.items()}
    figure.update_layout(ternary=axes | {"domain": {"y": [0.14, 0.88]}})
    return _fragment(figure, "ternary-plot", 520)


def spines_plot(points: pd.DataFrame) -> Markup:
    """Draws each manifold through time in three dimensions, and flattened in two."""
    specs = [[{"type": kind}] * len(MANIFOLDS) for kind in ("scene", "xy")]
    spacing = {"horizontal_spacing": 0.02, "vertical_spacing": 0.04}
    figure = make_subplots(2, len(MANIFOLDS), specs=specs, subplot_titles=_TITLES, **spacing)
    last = points[points["cutoff"] == points["cutoff"].max()].round(3)
    for column, method in enumerate(MANIFOLDS, 1):
        shown = last[last["method"] == method]
        for (is_spine, topic), part in shown.groupby([shown["part"] == "spine", "topic"]):
            colour = qualitative.D3[topic % len(qualitative.D3)]
            style: dict[str, Any] = {"x": part["x"], "y": part["y"], "hoverinfo": "skip"}
            if is_spine:
                style |= {"mode": "lines", "line": {"color": "#1c2430", "width": 4}}
            else:
                style |= {"mode": "markers", "marker": {"color": colour, "size": 2.5}}
            years = (1970 + part["day"] / 365.25).round(2)
            figure.add_trace(go.Scatter3d(z=years, **style), 1, column)
            figure.add_trace(go.Scatter(**style), 2, column)
    blank = {"showticklabels": False, "title": ""}
    eye = {"x": 2.2, "y": 2.2, "z": 0.7}
    figure.update_scenes(
        xaxis=blank, yaxis=blank, zaxis_title="", camera_eye=eye, aspectmode="cube"
    )
    figure.update_xaxes(**_FRAMED).update_yaxes(**_FRAMED)
    figure.update_layout(showlegend=False).update_annotations(font_size=13)
    return _fragment(figure, "spines-plot", 560)


def top_five_plot(points: pd.DataFrame) -> Markup:
    cutoffs = sorted(points["cutoff"].unique())
    spaces = {RAW: f"Raw vectors, ranked by {RAW}", "fame": "Manifold, ranked by fame"}
    titles = [f"{name}: {cutoff[:7]}" for cutoff in cutoffs for name in spaces.values()]
    figure = make_subplots(
        len(cutoffs), 2, subplot_titles=titles, horizontal_spacing=0.03, vertical_spacing=0.05
    )
    markers = {
        "Earlier papers": {"color": "#d5dae1", "size": 4},
        "The window's papers": {"color": "#7fa8d6", "size": 5},
        "True top five": {"color": "#d1661c", "size": 16, "symbol": "circle-open", "line_width": 2},
        "Predicted top five": {"color": "#1c2430", "size": 11, "symbol": "star"},
    }
    for row, cutoff in enumerate(cutoffs, 1):
        for column, method in enumerate(spaces, 1):
            shown = points[(points["cutoff"] == cutoff) & (points["method"] == method)].round(3)
            masks = (
                shown["part"] == "past",
                shown["part"] == "new",
                shown["true"],
                shown["predicted"],
            )
            for (name, marker), mask in zip(markers.items(), masks, strict=True):
                dots = go.Scatter(
                    x=shown["x"][mask], y=shown["y"][mask], mode="markers", marker=marker
                )
                dots.update(name=name, legendgroup=name, showlegend=row == column == 1)
                names = [escape(title[:100], quote=False) for title in shown["title"][mask]]
                dots.update(hovertext=names, hoverinfo="text" if "five" in name else "skip")
                figure.add_trace(dots, row, column)
    figure.update_xaxes(**_FRAMED).update_yaxes(**_FRAMED)
    figure.update_layout(legend={"orientation": "h", "y": -0.01}).update_annotations(font_size=13)
    return _fragment(figure, "top-five-plot", 60 + 280 * len(cutoffs))


def signals_plot(distributions: Mapping[str, Distribution]) -> Markup:
    figures = {}
    for name, signal in distributions.items():
        middles = np.convolve(signal.bounds, [0.5, 0.5], "valid").round(3)
        figure = go.Figure(go.Bar(x=middles, y=signal.papers, marker_color=_BLUE, name=""))
        figures[name] = figure.update_layout(
            xaxis_title="Its term of the impact weight", yaxis_title="Papers", bargap=0.05
        )
    return _small_multiples(figures, "signals-plot")


def ratings_plot(ratings: Mapping[str, RatingResult]) -> Markup:
    """Draws the impact weight against each of the first four ratings."""
    figures, marker = {}, {"color": _BLUE, "size": 5, "opacity": 0.45}
    for name, rating in list(ratings.items())[:4]:
        x, y = rating.points
        figure = go.Figure(go.Scatter(x=x, y=y, mode="markers", marker=marker, name=""))
        wide = x and 0 < min(x) < max(x) / 100
        figures[name] = figure.update_layout(
            xaxis_title="Rating",
            xaxis_type="log" if wide else "linear",
            yaxis_title="Impact weight",
        )
    return _small_multiples(figures, "ratings-plot")


def _small_multiples(figures: Mapping[str, go.Figure], name: str) -> Markup:
    """Separate plots under their captions, so that the page fits as many in a row as it can."""
    axis = {"nticks": _TICKS, "tickangle": 0, "ticklabelstandoff": 6}
    axis |= {"title_standoff": 6, "title_font_size": 12}
    parts = Markup()
    for number, (caption, figure) in enumerate(figures.items()):
        figure.update_layout(showlegend=False, xaxis=axis, yaxis=axis)
        plot = _fragment(figure, f"{name}-{number}", 190)
        parts += Markup("<figure><figcaption>{}</figcaption>{}</figure>").format(caption, plot)
    return Markup('<div id="{}" class="multiples">{}</div>').format(name, parts)


def _fragment(figure: go.Figure, name: str, height: int) -> Markup:
    """A plot that cannot be zoomed or panned, so that a swipe over it scrolls the page."""
    figure.update_xaxes(fixedrange=True).update_yaxes(fixedrange=True)
    figure.update_scenes(dragmode="turntable").update_layout(
        template="plotly_white",
        dragmode=False,
        height=height,
        margin={"l": 10, "r": 10, "t": 20, "b": 10},
        font={"family": "system-ui, sans-serif"},
    )
    config = {"displayModeBar": False, "responsive": True, "scrollZoom": False}
    html = figure.to_html(full_html=False, include_plotlyjs=False, div_id=name, config=config)
    return Markup(html)
