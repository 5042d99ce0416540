"""How far to trust a forecaster's ranking, in plain words that lead with the live figure."""

import re
from collections.abc import Iterator

from raysys.forecast.backtest.evaluator import ForecasterMetrics, ForecasterResult, Leaderboard
from raysys.forecast.backtest.protocol import BacktestSetup
from raysys.forecast.data.labels import INSIDE
from raysys.workspace.manifest import Manifest

UNKNOWN = "How far to trust the ranking is unknown: no backtest covers this forecaster."
_STRENGTHS = (
    (0.5, "The ranking is a good guide, though single papers will still surprise"),
    (0.3, "The ranking is a moderate guide: use it to shortlist, not to decide"),
    (-1.0, "The ranking is a weak guide: treat even large differences as hints"),
)
_NEAR_CHANCE = 0.1
_TOO_HIGH = "likely too high for a real forecast"
_DOUBTS = ("not clearly better", "near chance", _TOO_HIGH)


def backtest_trust(backtest: Manifest, name: str | None = None) -> str:
    """Of the forecaster with this name, or else of the first that could score drafts."""
    name = name or next(iter(backtest.settings["methods"]), None)
    if name is None:
        return UNKNOWN
    result = Leaderboard.of(backtest).forecasters[name]
    return " ".join(_sentences(name, result, BacktestSetup.of(backtest))).strip()


def _sentences(name: str, result: ForecasterResult, setup: BacktestSetup) -> Iterator[str]:
    quoted = result.with_abstracts or result
    leading = quoted.live or quoted
    is_live = bool(quoted.live) or setup.labels == "known"
    yield from verdict(name, leading.text_only or leading, setup.dated_by if is_live else None)
    if leading.text_only:
        figure = f"{leading.spearman:.2f}"
        yield f"That is from text alone; with each paper's references it reached {figure}."
    if quoted.live:
        figure = f"{(quoted.text_only or quoted).spearman:.2f}"
        yield f"With hindsight, learning from today's counts, it reaches {figure}."
    if result.with_abstracts:
        everyone = result.live or result
        yield "These figures are from the papers that have an abstract, as a draft has."
        figure = f"{(everyone.text_only or everyone).spearman:.2f}"
        yield f"With bare titles included, the first is {figure}."
    if leading.over_recency and leading.over_recency.ci95[0] <= 0:
        yield "It is not clearly better than ranking texts by how recent they sound."
    yield within_subject(leading.within_subject)


def within_subject(result: ForecasterMetrics | None) -> str:
    """How well the part of a score that is not its subject's has forecast."""
    if result is None:
        return ""
    low, high = result.ci95
    figure = f"Spearman {result.spearman:z.2f} ({low:z.2f} to {high:z.2f})"
    if low <= 0 or result.spearman < _NEAR_CHANCE:
        return f"Within one subject it is near chance, at {figure}: it cannot tell which is better."
    return f"Within one subject it reached {figure}."


def verdict(name: str, result: ForecasterMetrics, dated_by: str | None) -> list[str]:
    """`dated_by` is where the labels of a live test came from; None for hindsight labels."""
    low, high = result.ci95
    advice = "Do not rely on the ranking, which cannot be told from chance"
    if low > 0:
        advice = next(text for least, text in _STRENGTHS if result.spearman >= least)
    count = len(result.windows)
    tested = f"Tested on {count} past {'periods' if count > 1 else 'period'}"
    subject = "it" if name == "default" else f"the `{name}` forecaster"
    sentences = [
        f"{advice}. {tested}, {subject} agreed with real impact at Spearman "
        f"{result.spearman:.2f} (0 is chance and 1 is perfect; 95% interval {low:.2f} to "
        f"{high:.2f}).",
        f"Of its top tenth, {result.top10_precision:.0%} reached the true top tenth, against 10% "
        "by chance.",
    ]
    if low > 0 and result.top10_precision_ci95[0] <= 0.1:
        sentences.append("It is not clearly better than chance at finding the very top.")
    if dated_by == INSIDE:
        sentences.append(f"The figure is likely too low, since it learnt only from {INSIDE}.")
    elif dated_by is None:
        sentences.append(f"The figure is {_TOO_HIGH}, since it learnt from today's counts.")
    else:
        sentences.append("In each test it knew only the citations that had been made by then.")
    return sentences


def in_brief(trust: str) -> str:
    """The advice and its figure, and any reason to expect less."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", trust)
    doubts = [text for text in sentences[2:] if any(doubt in text for doubt in _DOUBTS)]
    return " ".join([*sentences[:2], *doubts])
