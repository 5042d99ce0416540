"""The backtest in plain words."""

from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.backtest.evaluator import (
    ForecasterResult,
)
from raysys.workspace.manifest import Manifest

_STRENGTHS = (
    (0.5, "The ranking is a good guide, though single papers will still surprise"),
    (0.3, "The ranking is a moderate guide: use it to shortlist, not to decide"),
    (-1.0, "The ranking is a weak guide: treat even large differences as hints"),
)


def result_for(model: Manifest | None, backtest: Manifest) -> tuple[str, ForecasterResult] | None:
    """The backtest's result for the very forecaster and settings that score drafts."""
    for name, fingerprint in backtest.settings["methods"].items():
        if model is None or fingerprint == model.settings["method"]:
            return name, BacktestSummary.of(backtest).forecasters[name]
    return None


def trust_sentence(model: Manifest | None, backtest: Manifest | None) -> str:
    found = result_for(model, backtest) if backtest else None
    if found is None:
        return "How far to trust the ranking is unknown: no backtest covers this forecaster."
    name, with_references = found
    result = with_references.text_only or with_references
    low, high = result.ci95
    verdict = "Do not rely on the ranking, which cannot be told from chance"
    if low > 0:
        verdict = next(text for least, text in _STRENGTHS if result.spearman >= least)
    count = len(result.windows)
    sentence = (
        f"{verdict}. In {count} past {'windows' if count > 1 else 'window'}, the `{name}` "
        f"forecaster agreed with real impact at Spearman {result.spearman:.2f} (95% interval "
        f"{low:.2f} to {high:.2f}), and {result.top10_precision:.0%} of its top tenth reached "
        "the true top tenth, against 10% by chance."
    )
    if low > 0 and result.top10_precision_ci95[0] <= 0.1:
        sentence += " It is not clearly better than chance at finding the very top."
    if with_references is not result:
        sentence += (
            " That is from text alone; with each paper's references it reached "
            f"{with_references.spearman:.2f}."
        )
    return sentence
