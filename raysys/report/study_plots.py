"""The figures of a sweep and a study, as HTML fragments."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from raysys.report.plots import fragment
from raysys.study.signals import Distribution, RatingResult
from raysys.study.sweep import WEIGHTS, TrialSummary
from raysys.study.views import MANIFOLDS, RAW

_BLUE = "#1f5fa8"
_TITLES = ("All losses", "No spine loss", "No inspiration loss", "No vanguard loss")
_HIDDEN = {"showticklabels": False, "showgrid": False, "zeroline": False}
_FRAMED = _HIDDEN | {"showline": True, "mirror": True, "linecolor": "#dde2e8"}


def ternary_plot(simplex: Sequence[TrialSummary]) -> str:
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
    return fragment(figure, "ternary-plot", 520)


def spines_plot(points: pd.DataFrame) -> str:
    """Draws each manifold through time in three dimensions, and flattened in two."""
    specs = [[{"type": kind}] * len(MANIFOLDS) for kind in ("scene", "xy")]
    spacing = {"horizontal_spacing": 0.02, "vertical_spacing": 0.04}
    figure = make_subplots(2, len(MANIFOLDS), specs=specs, subplot_titles=_TITLES, **spacing)
    last = points[points["cutoff"] == points["cutoff"].max()].round(3)
    for column, method in enumerate(MANIFOLDS, 1):
        own = last[last["method"] == method]
        for (is_spine, topic), part in own.groupby([own["part"] == "spine", "topic"]):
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
    return fragment(figure, "spines-plot", 560)


def top_five_plot(points: pd.DataFrame) -> str:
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
            own = points[(points["cutoff"] == cutoff) & (points["method"] == method)].round(3)
            masks = (own["part"] == "past", own["part"] == "new", own["true"], own["predicted"])
            for (name, marker), mask in zip(markers.items(), masks, strict=True):
                dots = go.Scatter(x=own["x"][mask], y=own["y"][mask], mode="markers", marker=marker)
                dots.update(name=name, legendgroup=name, showlegend=row == column == 1)
                names = [escape(title[:100], quote=False) for title in own["title"][mask]]
                dots.update(hovertext=names, hoverinfo="text" if "five" in name else "skip")
                figure.add_trace(dots, row, column)
    figure.update_xaxes(**_FRAMED).update_yaxes(**_FRAMED)
    figure.update_layout(legend={"orientation": "h", "y": -0.01}).update_annotations(font_size=13)
    return fragment(figure, "top-five-plot", 60 + 280 * len(cutoffs))


def signals_plot(distributions: Mapping[str, Distribution]) -> str:
    figure = make_subplots(1, len(distributions), subplot_titles=list(distributions))
    for column, own in enumerate(distributions.values(), 1):
        middles = np.convolve(own.bounds, [0.5, 0.5], "valid").round(3)
        figure.add_bar(x=middles, y=own.papers, marker_color=_BLUE, name="", row=1, col=column)
    figure.update_xaxes(title="Its term of the impact weight").update_yaxes(title="Papers", col=1)
    figure.update_layout(showlegend=False, bargap=0.05).update_annotations(font_size=13)
    return fragment(figure, "signals-plot", 260)


def ratings_plot(ratings: Mapping[str, RatingResult]) -> str:
    """Draws the impact weight against each of the first four ratings."""
    shown = dict(list(ratings.items())[:4])
    figure = make_subplots(1, len(shown), shared_yaxes=True)
    for column, (name, own) in enumerate(shown.items(), 1):
        x, y = own.points
        marker = {"color": _BLUE, "size": 5, "opacity": 0.45}
        figure.add_scatter(x=x, y=y, mode="markers", marker=marker, name="", row=1, col=column)
        wide = x and 0 < min(x) < max(x) / 100
        figure.update_xaxes(
            title=escape(name, quote=False), type="log" if wide else "linear", col=column
        )
    figure.update_yaxes(title="Impact weight", col=1).update_layout(showlegend=False)
    return fragment(figure, "ratings-plot", 280)
