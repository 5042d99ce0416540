"""Words that RL has learnt to write whatever the goal: the plainest sign of a gamed reward."""

from collections.abc import Sequence

from scipy import stats

from raysys.ideate.rl.drift import word_uses
from raysys.records import Record

_LEAST_RISE = 0.15
_CHANCE = 0.05
_MOST = 5


class StockWord(Record):
    """A word, and the share of each policy's ideas that use it."""

    word: str
    sft: float
    rl: float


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
