"""The tables of a backtest, a sweep and a study as text, for the page and the terminal alike.

A header that starts with > belongs to a column of numbers.
"""

from collections.abc import Sequence
from typing import NamedTuple

from raysys.forecast.audit.audit import AuditSummary
from raysys.forecast.backtest.evaluator import (
    ForecasterMetrics,
    LabelledMetrics,
    Leaderboard,
    SpearmanGap,
)
from raysys.forecast.measurements import Measurement, direction
from raysys.report.figures import with_interval
from raysys.runtime.tuning import Params
from raysys.study.drafts import DraftsResult
from raysys.study.signals import SignalsStudy
from raysys.study.study import LabelsResult
from raysys.study.sweep import SweepSummary

RECENCY = "how recent it sounds"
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
        rows.append((name, *_metrics(result), difference(behind.get(name), -1)))
        rows += [(*row, "") for row in _under(result, result.with_abstracts)]
    if compared.recency:
        behind_first = compared.forecasters[first].over_recency
        rows.append((RECENCY, *_metrics(compared.recency), difference(behind_first, -1)))
    return Table(("Forecaster", *_METRICS, f"Against {first}"), rows)


def live_forecasters(compared: Leaderboard) -> Table:
    """The same forecasters, learning only from the citations made by each cutoff."""
    rows = []
    for name, result in compared.forecasters.items():
        if live := result.live:
            rows.append((name, *_metrics(live)))
            rows += _under(live, result.with_abstracts and result.with_abstracts.live)
    if rows and compared.recency:
        rows.append((RECENCY, *_metrics(compared.recency)))
    return Table(("Forecaster", *_METRICS), rows)


def audit(summary: AuditSummary) -> Table:
    rows = [
        (
            name,
            with_interval(Measurement(value=result.mean_gain, ci95=result.ci95), "+.0f"),
            f"{result.warned:.0%}",
            "fails" if name in summary.failed else "passes",
        )
        for name, result in summary.alterations.items()
    ]
    return Table(("Alteration", ">Mean gain in percentiles", ">Warned", "Result"), rows)


def labels(study: LabelsResult) -> Table:
    rows = []
    for row in study.rows:
        target = f"{row.horizon} years" if row.horizon else "today's weight"
        cells = _spearman(row.hindsight), _spearman(row.known), difference(row.cost)
        rows.append((target, row.forecaster, *cells))
    return Table(("Target", "Forecaster", ">Hindsight", ">As known", "Difference"), rows)


def drafts(study: DraftsResult) -> Table:
    rows = [
        (form, _spearman(result), difference(result.loss), f"{result.far:.1%}")
        for form, result in study.forms.items()
    ]
    headers = ("Draft", ">Spearman", "Against title and abstract", ">Warned as far")
    return Table(headers, rows)


def chances(study: DraftsResult) -> Table:
    rows = [
        (form, f"{result.papers:,}", f"{result.brier:.4f}", f"{result.constant_brier:.4f}")
        for form, metrics in study.forms.items()
        if (result := metrics.calibration)
    ]
    return Table(("Draft", ">Papers", ">Brier score", ">Always 10%"), rows)


def distributions(study: SignalsStudy) -> Table:
    rows = []
    for name, signal in study.distributions.items():
        counts = f"{signal.median:,.0f}", f"{signal.most:,.0f}"
        rows.append((name, f"{signal.known:,}", f"{signal.zero:.0%}", *counts))
    return Table(("Signal", ">Papers", ">Zero", ">Median", ">Most"), rows)


def ratings(study: SignalsStudy) -> Table:
    rows: list[tuple[str, ...]] = []
    for rating, result in study.ratings.items():
        for measure, pair in result.correlations.items():
            cells = ["", "too few, or all alike", ""]
            if pair:
                both = (with_interval(each, ".2f") for each in (pair.pearson, pair.spearman))
                cells = [f"{pair.n:,}", *both]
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


def leading(compared: Leaderboard) -> dict[str, LabelledMetrics]:
    """The figures to go by: the live ones, if there are any."""
    live = {name: result.live for name, result in compared.forecasters.items() if result.live}
    return live or dict(compared.forecasters)


def parts_of(
    result: LabelledMetrics, whole: LabelledMetrics | None
) -> dict[str, ForecasterMetrics]:
    """The rows that go under a forecaster's own. `whole` is of the papers with abstracts."""
    figures = {
        "from text alone": result.text_only,
        "from text alone, on papers with abstracts": whole and (whole.text_only or whole),
        "within a subject": (whole or result).within_subject,
    }
    return {label: metrics for label, metrics in figures.items() if metrics}


def _under(result: LabelledMetrics, whole: LabelledMetrics | None) -> list[tuple[str, ...]]:
    return [(f"  {label}", *_metrics(part)) for label, part in parts_of(result, whole).items()]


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
