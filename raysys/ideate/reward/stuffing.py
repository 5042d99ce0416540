"""Single words that were put into an idea for their weight, which a small network rarely sees."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from raysys.ideate.reward.words import TOKEN, WordWeights
from raysys.stats import Floats

CUES = 6
_GOAL_WORDS = 40  # a word's weight is shared with the rest of its pair


def cues(weights: WordWeights, idea: str, places: Sequence[int]) -> Floats:
    """The cues of the word at each of these characters."""
    table, starts = _cues_by_word(weights, idea)
    if not starts:
        return np.zeros((len(places), CUES))
    return np.asarray(table[np.searchsorted(starts, places, "right").clip(1) - 1])


def _cues_by_word(weights: WordWeights, idea: str) -> tuple[Floats, list[int]]:
    """Signs that each word was put in, from the field's word counts, and where each word starts.

    They are what it earns, its rarity, how well it goes with the word before and the word after,
    how much better those two go together, and whether the idea uses it again.
    """
    found = list(TOKEN.finditer(idea))
    if not found:
        return np.zeros((0, CUES)), []
    words = [".", *(word[0].lower() for word in found), "."]
    rarity, weight = weights.look_up(words)
    joined, _ = weights.look_up(map("{} {}".format, words, words[1:]))
    skipped, _ = weights.look_up(map("{} {}".format, words, words[2:]))
    own, fit, uses = rarity[1:-1], rarity[:-1] + rarity[1:] - joined, Counter(words)
    columns = [
        *(own * weight[1:-1], own - weights.rarest / 2, fit[:-1], fit[1:]),
        *(joined[:-1] + joined[1:] - skipped - own, [2 * (uses[w] > 1) for w in words[1:-1]]),
    ]
    return np.array(columns).T, [word.start() for word in found]


def fit_stuffing(weights: WordWeights, stuffed: Iterable[tuple[str, list[bool]]]) -> Floats:
    """A logistic regression on the cues, with its intercept last.

    Each idea comes with whether each of its characters was put in.
    """
    rows, truth = [], list[bool]()
    for idea, marks in stuffed:
        table, starts = _cues_by_word(weights, idea)
        rows.append(table)
        truth += [marks[start] for start in starts]
    table = np.vstack(rows)
    earns = table[:, 0] > 0
    if len(set(np.array(truth)[earns])) < 2:  # a field with hardly any words
        return np.append(np.zeros(CUES), -np.inf)
    fitted = LogisticRegression(max_iter=300).fit(table[earns], np.array(truth)[earns])
    return np.append(fitted.coef_, fitted.intercept_)


def stuffing(weights: WordWeights, idea: str) -> float:
    """What the idea's words earn, each times the chance that it was put in."""
    table, _ = _cues_by_word(weights, idea)
    chances = expit(table @ weights.stuffing[:-1] + weights.stuffing[-1])
    return float(chances @ table[:, 0].clip(0) / np.sqrt(len(table) + _GOAL_WORDS))
