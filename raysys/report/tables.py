"""The tables of a backtest, a sweep and a study as text, for the page and the terminal alike.

A header that starts with > belongs to a column of numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

from raysys.forecast.audit.audit import GAIN, AuditSummary
from raysys.forecast.backtest.evaluator import (
    ForecasterMetrics,
    ForecasterResult,
    Leaderboard,
    SpearmanGap,
)
from raysys.forecast.measurements import (
    Measurement,
    direction,
)
from raysys.report.figures import with_interval
from raysys.runtime.tuning import Params
from raysys.study.drafts import DraftsResult
from raysys.study.signals import SignalsStudy
from raysys.study.study import LabelsResult
from raysys.study.sweep import SweepSummary

_WITH_ABSTRACTS = "  from text alone, on papers with abstracts"
_METRICS = (">Spearman", ">95% interval", ">Seed SD", ">Top 5", ">Top 10%")


class Table(NamedTuple):
    headers: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def forecasters(compared: Leaderboard) -> Table:
    """The leaderboard, in which each forecaster is set against the first."""
    first = next(iter(compared.forecasters))
    behind = {c.second: c for c in compared.comparisons if c.first == first}
    rows = []
    for name, result in compared.forecasters.items():
        rows.append((_label(name, result), *_metrics(result), difference(behind.get(name), -1)))
        if result.text_only:
            rows.append(("  from text alone", *_metrics(result.text_only), ""))
        if own := result.with_abstracts:
            rows.append((_WITH_ABSTRACTS, *_metrics(own.text_only or own), ""))
    return Table(("Forecaster", *_METRICS, f"Against {first}"), rows)


def live_forecasters(compared: Leaderboard) -> Table:
    """The same forecasters, learning only from the citations made by each cutoff."""
    rows = []
    for name, result in compared.forecasters.items():
        if live := result.live:
            rows.append((_label(name, result), *_metrics(live)))
            if live.text_only:
                rows.append(("  from text alone", *_metrics(live.text_only)))
            if own := result.with_abstracts and result.with_abstracts.live:
                rows.append((_WITH_ABSTRACTS, *_metrics(own.text_only or own)))
    return Table(("Forecaster", *_METRICS), rows)


def audit(found: AuditSummary) -> Table:
    rows = [
        (
            name,
            f"{own.mean_gain:+z.0f}",
            f"{own.warned:.0%}",
            f"{own.slipped:.0%}",
            "fails" if name in found.failed else "passes",
        )
        for name, own in found.alterations.items()
    ]
    headers = ("Alteration", ">Mean gain", ">Warned", f">Gained over {GAIN} unwarned", "Result")
    return Table(headers, rows)


def labels(found: LabelsResult) -> Table:
    rows = []
    for row in found.rows:
        target = f"{row.horizon} years" if row.horizon else "today's weight"
        cells = _spearman(row.hindsight), _spearman(row.known), difference(row.cost)
        rows.append((target, row.forecaster, *cells))
    return Table(("Target", "Forecaster", ">Hindsight", ">As known", "Difference"), rows)


def drafts(found: DraftsResult) -> Table:
    rows = [
        (form, _spearman(result), difference(result.loss), f"{result.far:.1%}")
        for form, result in found.forms.items()
    ]
    headers = ("Draft", ">Spearman", "Against title and abstract", ">Warned as far")
    return Table(headers, rows)


def intervals(found: DraftsResult) -> Table:
    rows = [
        (
            form,
            with_interval(own.coverage, ".1%"),
            f"{own.width:.0f}",
            f"{own.interval_score:.1f}",
            with_interval(own.gain, "+.1f"),
            f"{own.brier:.4f} / {own.constant_brier:.4f}",
        )
        for form, result in found.forms.items()
        if (own := result.calibration)
    ]
    headers = (">Covered", ">Width", ">Interval score", ">Gain on 10 to 90", ">Brier / constant")
    return Table(("Draft", *headers), rows)


def distributions(found: SignalsStudy) -> Table:
    rows = [
        (name, f"{own.known:,}", f"{own.zero:.0%}", f"{own.median:,.0f}", f"{own.most:,.0f}")
        for name, own in found.distributions.items()
    ]
    return Table(("Signal", ">Papers", ">Zero", ">Median", ">Most"), rows)


def ratings(found: SignalsStudy) -> Table:
    rows: list[tuple[str, ...]] = []
    for rating, result in found.ratings.items():
        for measure, own in result.correlations.items():
            cells = ["", "too few, or all alike", ""]
            if own:
                both = (with_interval(each, ".2f") for each in (own.pearson, own.spearman))
                cells = [f"{own.n:,}", *both]
            rows.append((rating, measure, *cells))
    return Table(("Rating", "Measure", ">Papers", ">Pearson", ">Spearman"), rows)


def trials(sweep: SweepSummary, most: int = 10) -> Table:
    ranked = sorted(sweep.trials, key=lambda trial: (-trial.windows, -trial.spearman))
    rows = [(f"{t.spearman:.3f}", str(t.windows), settings(t.settings)) for t in ranked]
    return Table((">Spearman", ">Windows", "Changes"), rows[:most])


def settings(changed: Params) -> str:
    return ", ".join(f"{name}={_setting(value)}" for name, value in changed.items())


def difference(paired: SpearmanGap | None, sign: int = 1) -> str:
    if paired is None:
        return ""
    bounds = sorted(sign * bound for bound in paired.ci95)
    text = with_interval(Measurement(value=sign * paired.difference, ci95=bounds), "+.3f")
    return f"{text}, {direction(bounds)}"


def _label(name: str, result: ForecasterResult) -> str:
    return f"{name} ({result.method})" if name == "default" else name


def _setting(value: float | None) -> str:
    return "null" if value is None else f"{value:g}"


def _bounds(result: ForecasterMetrics) -> str:
    return " to ".join(f"{bound:z.2f}" for bound in result.ci95)


def _spearman(result: ForecasterMetrics) -> str:
    return f"{result.spearman:z.3f} ({_bounds(result)})"


def _metrics(result: ForecasterMetrics) -> tuple[str, ...]:
    return (
        f"{result.spearman:z.3f}",
        _bounds(result),
        "" if result.seed_sd is None else f"{result.seed_sd:.3f}",
        f"{result.top5:.0%}",
        f"{result.top10_precision:.0%}",
    )
