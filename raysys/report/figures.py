"""How figures are named and written, on the pages and in the terminal."""

from typing import TYPE_CHECKING

from raysys.forecast.scoring.results import Score
from raysys.forecast.screening.warnings import WarningKind

if TYPE_CHECKING:
    from raysys.forecast.measurements import Measurement

WARNING_LABELS = {
    WarningKind.STUFFED: "Stuffed",
    WarningKind.INCOHERENT: "Incoherent",
    WarningKind.FAR: "Far from the field",
    WarningKind.LANGUAGE: "Another language",
    WarningKind.IN_CORPUS: "Already in the corpus",
}
POLICIES = {"base": "Base", "sft": "SFT", "rl": "RL"}
_REWARDS = {
    "model": "Reward model",
    "forecaster": "Forecaster",
    "repetition": "Guard: repetition",
    "off_goal": "Guard: leaving the goal",
    "cut_off": "Guard: running long",
    "copying": "Guard: copying",
    "stock_words": "Guard: stock words",
}
MEASURES = {
    "reward_model": _REWARDS["model"],
    "reward_model_at_one_length": "Reward model, cut to one length",
    "independent": "A model that RL never saw",
    **{f"reward_{name}": label for name, label in _REWARDS.items()},
    "reward": "Weighted reward",
    "words": "Words",
    "cut_off": "Share cut off",
}
COMPARED = {
    "impact_rate": "Passed by the judges",
    "reward_model": _REWARDS["model"],
    "independent": "A second model, by words",
    "closeness": "Closeness to the real paper's method",
    "on_goal": "Closeness to the goal",
    "words": "Words",
    "answered": "Share answered",
}
STEP_MEASURES = {
    "reward/total": MEASURES["reward"],
    **{f"reward/{name}": label for name, label in _REWARDS.items()},
    "kl": "KL from SFT",
    "entropy": "Entropy",
    "length": "Tokens",
    "cut_off": MEASURES["cut_off"],
    "diversity": "Diversity",
    "tied": "Share of groups tied",
    "mismatch": "Sampler mismatch",
    "seconds/step": "Seconds a step",
}


def outlook(draft: Score) -> tuple[str, str, str]:
    """The percentile, the chance of the top tenth and the interval. A far draft shows none."""
    chance, bounds = draft.top10_chance, draft.interval80
    percentile = "?" if draft.far else f"{draft.percentile:.0f}"
    if chance is None or bounds is None:
        return percentile, "", ""
    return percentile, f"{max(chance, 0.01):.0%}", "{:.0f} to {:.0f}".format(*bounds)


def with_interval(estimate: "Measurement", style: str) -> str:
    if estimate.value is None:
        return "none"
    style = style.replace(".", "z.")  # no -0.00
    bounds = " to ".join(format(bound, style) for bound in estimate.ci95 or ())
    return format(estimate.value, style) + (f" ({bounds})" if bounds else "")
