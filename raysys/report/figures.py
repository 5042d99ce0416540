"""How figures are named and written, on the pages and in the terminal."""

from typing import TYPE_CHECKING, NamedTuple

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
RANKING = (">#", "Id", ">Score", ">Subject", ">Own", ">Percentile", ">Top 10%", "Draft")
RANKING_KEY = (
    "A score is what its subject earns, and what the draft earns on its own within that subject. "
    "Brackets show how far a percentile moves when the model learns from other papers of the field."
)
POLICIES = {"base": "Base", "sft": "SFT", "rl": "RL"}
_REWARDS = {
    "model": "Reward model",
    "forecaster": "Forecaster",
    "repetition": "Guard: repetition",
    "off_goal": "Guard: leaving the goal",
    "cut_off": "Guard: running long",
    "copying": "Guard: copying",
    "stock_words": "Guard: stock words",
    "length": "Guard: drift in length",
}
MEASURES = {
    "later_work": "Anticipates later papers",
    "reward_model": _REWARDS["model"],
    "reward_model_at_one_length": "Reward model, cut to one length",
    "independent": "A model that RL never saw",
    **{f"reward_{name}": label for name, label in _REWARDS.items()},
    "reward": "Weighted reward",
    "words": "Words",
    "cut_off": "Share cut off",
}
COMPARED = {
    "later_work": MEASURES["later_work"],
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


class Standing(NamedTuple):
    """A draft's figures as text. One that it lacks is empty."""

    rank: str
    score: str
    percentile: str
    spread: str
    """The percentiles that its noise spans."""
    subject: str
    draft: str
    top_half: str
    top_tenth: str


def standing(draft: Score) -> Standing:
    def written(value: float | None, style: str) -> str:
        return "" if value is None else format(value, style)

    def chance(value: float | None) -> str:
        return "" if value is None else f"{min(max(value, 0.01), 0.99):.0%}"

    return Standing(
        written(draft.rank, "d") or "-",
        written(draft.score, "+z.2f"),
        written(draft.percentile, ".0f"),
        " to ".join(f"{end:.0f}" for end in draft.percentile_range or ()),
        written(draft.subject_score, "+z.2f"),
        written(draft.draft_score, "+z.2f"),
        chance(draft.top50_chance),
        chance(draft.top10_chance),
    )


def ranking_row(draft: Score, about: str) -> tuple[str, ...]:
    """The cells under `RANKING`."""
    shown = standing(draft)
    percentile = shown.percentile + (f" ({shown.spread})" if shown.spread else "")
    figures = shown.score or "none", shown.subject, shown.draft, percentile, shown.top_tenth
    return shown.rank, draft.id, *figures, about


def with_interval(estimate: "Measurement", style: str) -> str:
    if estimate.value is None:
        return "none"
    style = style.replace(".", "z.")  # no -0.00
    bounds = " to ".join(format(bound, style) for bound in estimate.ci95 or ())
    return format(estimate.value, style) + (f" ({bounds})" if bounds else "")
