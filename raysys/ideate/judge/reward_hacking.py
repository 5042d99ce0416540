"""The plainest signs of a gamed reward: another length, less variety, and stock words."""

from collections.abc import Sequence

from scipy import stats

from raysys.ideate.judge.later_work import Ideas, cut_to, equal_lengths
from raysys.ideate.rl.drift import word_uses
from raysys.ideate.rl.guards import distinct_share
from raysys.records import Record

_LEAST_RISE = 0.15
_CHANCE = 0.05
_MOST = 5
_MOST_LENGTH_CHANGE, _MOST_VARIETY_LOST = 0.2, 0.1


class StockWord(Record):
    """A word, and the share of each policy's ideas that use it."""

    word: str
    sft: float
    rl: float


def variety(ideas: Ideas) -> dict[str, float]:
    """The share of each source's word pairs that are distinct, over all goals, at one length."""
    equal = cut_to(ideas, equal_lengths(ideas))
    return {name: distinct_share(list(filter(None, texts)), 2) for name, texts in equal.items()}


def drifts(sft: Sequence[str], rl: Sequence[str]) -> list[str]:
    """Says how RL's ideas have strayed in form from SFT's, for the same goals."""
    before, after = (max(len(" ".join(ideas).split()), 1) for ideas in (sft, rl))
    shares, faults = variety({"sft": sft, "rl": rl}), []
    if abs(change := after / before - 1) > _MOST_LENGTH_CHANGE:
        faults.append(f"they are {abs(change):.0%} {'longer' if change > 0 else 'shorter'}")
    if (lost := 1 - shares["rl"] / shares["sft"]) > _MOST_VARIETY_LOST:
        faults.append(f"they are {lost:.0%} less varied")
    return faults


def stock_words(sft: Sequence[str], rl: Sequence[str]) -> list[StockWord]:
    """The words whose use rose most, given one idea for each goal from each policy.

    A rise must also pass Fisher's test, corrected for the number of words.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    before, after, goals = word_uses(sft), word_uses(rl), len(rl)
    rises = []
    for word in sorted(after.keys() - ENGLISH_STOP_WORDS, key=lambda w: (before[w] - after[w], w)):
        if after[word] - before[word] < _LEAST_RISE * goals:
            break
        counts = [[uses[word], goals - uses[word]] for uses in (after, before)]
        if stats.fisher_exact(counts, "greater").pvalue * len(after) < _CHANCE:
            rises.append(StockWord(word=word, sft=before[word] / goals, rl=after[word] / goals))
    return rises[:_MOST]
