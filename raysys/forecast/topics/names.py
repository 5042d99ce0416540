"""Each topic's name and keywords, from the phrases that set its papers apart."""

from collections.abc import Iterator

import numpy as np

from raysys.forecast.topics.phrases import Phrases
from raysys.stats import Indices

LONGER = 1.2
"""How much a phrase of several words is favoured, since it says more."""
_LEAST_MATCH = 0.3
"""How well a second phrase must match a topic's papers to be in its name, as an F1 score."""
_KEYWORDS, _FEWEST_USES, _STEM = 3, 2, 4


def name_topics(
    phrases: Phrases, chosen: list[int], topic: Indices
) -> Iterator[tuple[str, list[str]]]:
    """`chosen` has the phrase that each topic was found by, and `topic` each paper's topic.

    One word seldom names a subject, so it takes on the phrase that best matches its papers.
    """
    sizes, is_long = phrases.papers.getnnz(axis=1), phrases.has_several_words
    in_names = set(chosen)
    for number, phrase in enumerate(chosen):
        is_member = topic == number
        uses = phrases.papers @ is_member
        match = np.where(is_long, LONGER, 1) * 2 * uses / (sizes + is_member.sum())
        order = np.argsort(-match, kind="stable")
        others = _adding_words(phrases, phrase, order[uses[order] >= _FEWEST_USES])
        name = phrases.names[phrase]
        fitting = [n for n in others if match[n] >= _LEAST_MATCH and n not in in_names]
        if fitting and not is_long[phrase]:
            name = _joined(phrases, phrase, fitting[0])
            in_names.add(fitting[0])
            others.remove(fitting[0])
        yield name, [phrases.names[other] for other in others[:_KEYWORDS]]


def _joined(phrases: Phrases, word: int, other: int) -> str:
    """A phrase that has the word, or seems to spell it out, replaces it."""
    first, second = phrases.names[word], phrases.names[other]
    is_spelt_out = not first.islower() and first[0].lower() == second[0]
    if is_spelt_out or phrases.keys[word] in phrases.keys[other].split():
        return second
    return f"{first} and {second}"


def _adding_words(phrases: Phrases, first: int, ranked: Indices) -> list[int]:
    """The best few phrases that each have a word which those before them lack."""
    seen, kept = _words(phrases.keys[first]), list[int]()
    for number in ranked:
        words = _words(phrases.keys[number])
        if not words <= seen:
            kept.append(int(number))
            seen |= words
        if len(kept) > _KEYWORDS:
            break
    return kept


def _words(key: str) -> set[str]:
    """Cut short, so that "cluster" and "clustering" are one word."""
    return {word[:_STEM] for word in key.replace("-", " ").split()}
