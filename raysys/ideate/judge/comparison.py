"""Base, SFT and RL compared goal by goal. In every array, NaN is missing and never "no"."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import stats

from raysys.stats import Floats, bootstrap, interval

BySource = Mapping[str, Floats]
"""One value for each goal."""
Estimate = dict[str, Any]

CONTRASTS = (("rl", "sft"), ("rl", "base"), ("sft", "base"))
LIKE_LENGTH = 1.25
_RESAMPLES = 2000


def estimate(values: Floats, weights: Floats | None = None) -> Estimate:
    """A mean and its 95% interval, by resampling goals. Fewer than two give no interval."""
    known = ~np.isnan(values)
    values, weights = values[known], np.ones(known.sum()) if weights is None else weights[known]
    if len(values) < 2:
        return {"value": float(values[0]) if len(values) else None, "ci95": None, "n": len(values)}
    terms = np.stack([values * weights, weights], axis=1)
    sums, sizes = bootstrap(lambda copies: copies @ terms, len(values), _RESAMPLES).T
    return {
        "value": float(np.average(values, weights=weights)),
        "ci95": interval(sums[sizes > 0] / sizes[sizes > 0]),
        "n": len(values),
    }


def share(verdicts: Floats) -> Estimate:
    """With Wilson's interval, which does not vanish when every verdict is the same."""
    count, known = int(np.nansum(verdicts)), int((~np.isnan(verdicts)).sum())
    if not known:
        return {"value": None, "ci95": None, "n": 0}
    bounds = stats.binomtest(count, known).proportion_ci(method="wilson")
    return {"value": count / known, "ci95": [float(bounds.low), float(bounds.high)], "n": known}


def compare_scores(scores: BySource, words: BySource) -> dict[str, Any]:
    differences = {
        f"{a}-{b}": estimate(scores[a] - scores[b])
        | {"length_matched": _length_matched(scores[a] - scores[b], words[a], words[b])}
        for a, b in CONTRASTS
    }
    return {source: estimate(own) for source, own in scores.items()} | {"differences": differences}


def compare_verdicts(verdicts: BySource, labels: Floats, words: BySource) -> dict[str, Any]:
    """Section 6.2: RGCW is the mean of z (y + 1), and nRGCW its sum over the sum of y + 1."""

    def weighted(values: Floats) -> dict[str, Estimate]:
        return {"rgcw": estimate(values * (labels + 1)), "nrgcw": estimate(values, labels + 1)}

    sources = {
        source: {
            "impact_rate": share(own),
            "count": int(np.nansum(own)),
            "missing": int(np.isnan(own).sum()),
            **weighted(own),
        }
        for source, own in verdicts.items()
    }
    differences = {
        f"{a}-{b}": {
            "impact_rate": estimate(gap := verdicts[a] - verdicts[b]),
            **weighted(gap),
            "length_matched": _length_matched(gap, words[a], words[b]),
        }
        for a, b in CONTRASTS
    }
    return sources | {"differences": differences, "patterns": patterns(verdicts)}


def patterns(verdicts: BySource) -> dict[str, int]:
    """Table 5, in full: goals by which sources passed. A goal with a missing verdict is in none."""
    found, table = {}, np.stack(list(verdicts.values()), axis=1)
    for passed in sorted(product((0, 1), repeat=len(verdicts)), key=sum):
        name = "+".join(source for source, yes in zip(verdicts, passed, strict=True) if yes)
        found[name or "none"] = int((table == passed).all(axis=1).sum())
    return found


def majority(verdicts: Sequence[Floats]) -> Floats:
    """Yes takes more than half of all judges. It is missing where missing votes would decide."""
    votes = np.stack(verdicts)
    yes, no, half = (votes == 1).sum(axis=0), (votes == 0).sum(axis=0), len(votes) / 2
    return np.where(yes > half, 1.0, np.where(no >= half, 0.0, np.nan))


def agreement(judges: Mapping[str, Floats]) -> list[dict[str, Any]]:
    """Cohen's kappa for each pair. It is None if both always give one and the same answer."""
    found = []
    for (first, x), (second, y) in combinations(judges.items(), 2):
        both = ~np.isnan(x + y)
        if both.any():
            x, y = x[both], y[both]
            same, chance = np.mean(x == y), x.mean() * y.mean() + (1 - x.mean()) * (1 - y.mean())
            kappa = float((same - chance) / (1 - chance)) if chance < 1 else None
            found.append(
                {"judges": [first, second], "same": float(same), "kappa": kappa, "n": len(x)}
            )
    return found


def _length_matched(gaps: Floats, first: Floats, second: Floats) -> Estimate:
    """Over the goals whose two ideas are of like length."""
    alike = np.maximum(first, second) <= LIKE_LENGTH * np.minimum(first, second)
    return estimate(gaps[alike])
