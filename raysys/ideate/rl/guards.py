"""Penalties from 0 to -1, for ways to raise a reward without having a better idea."""

import re
from collections.abc import Sequence

import numpy as np

_SOFT_SHARE = 0.2


def phrases(text: str, length: int) -> list[tuple[str, ...]]:
    words = re.findall(r"\w+", text.casefold())
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def distinct_share(texts: Sequence[str], length: int) -> float:
    uses = [phrase for text in texts for phrase in phrases(text, length)]
    return len(set(uses)) / len(uses) if uses else 1.0


def shared_phrases(text: str, other: str) -> float:
    """The share of the text's five-word phrases that the other has too."""
    uses, known = phrases(text, 5), set(phrases(other, 5))
    return sum(phrase in known for phrase in uses) / len(uses) if uses else 0.0


def repetition(idea: str) -> float:
    """The share of its three-word phrases that it has used before."""
    return distinct_share([idea], 3) - 1


def cut_off(tokens: int, most: int) -> float:
    """DAPO's soft punishment, which grows over the last fifth of the room."""
    return float(np.interp(tokens, [most * (1 - _SOFT_SHARE), most], [0, -1]))
