"""The phrases that papers are about. Each may become a topic, and is then its name.

A paper is about a phrase if its title has it, or its abstract repeats it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from scipy import sparse

from raysys.stats import Indices

FEWEST_PAPERS, FEWEST_TITLES = 5, 2
FEWEST_NEW = 3
"""The papers that a phrase needs if they are among the newest."""
_LONGEST = 3
_MOST = 20_000
_MOST_CHARACTERS = 3000
_BLOCK = 4096
_PART_OF = 0.6
"""A phrase gives way to a longer one that has this share of its papers."""
_CLAUSE = re.compile(r"[^\W_]+(?:[-' ][^\W_]+)*")
_APOSTROPHE = re.compile(r"\u2019|(?<=\w)[`\u00b4\u2018\u02bc\u2032\ufffd](?=[sS]\b)")
_PLURAL = re.compile(r"(?:(?<=[cs]h|ss)|(?<=x))es?$|(?<=\w{2}[^sui])s$")
"""Also takes the e of "niche", since "niches" cannot be told from "patches" by its ending."""
_QUALITY = re.compile(r"(?<=\w{3})bility$")
"""Such a noun shares a key with its adjective, as "scalability" with "scalable", and names it."""
_JOINERS = {"using", "based", "towards", "versus", "vs", "new", "novel", "propose", "proposed"}
_NOUNS = {"system", "fire", "interest", "front", "side", "back", "detail", "thin"}
"""Stop words to scikit-learn, which name things in some field."""
_UNFINISHED = ("-based", "-driven", "-aware")


@dataclass(frozen=True)
class Phrases:
    keys: list[str]
    """In lower case and in the singular, sorted."""
    names: list[str]
    """As titles most often write them."""
    papers: sparse.csr_matrix
    """A row for each phrase, with a one for each paper that is about it."""


class PhraseReader:
    """Reads each paper once, however many samples it is in."""

    def __init__(self, titles: pa.Array, texts: pa.Array) -> None:
        """Each text starts with its title, and goes on with the abstract."""
        self.titles, self.texts = titles, texts
        self._numbers: dict[str, int] = {}
        self._read: dict[int, tuple[Indices, tuple[str, ...]]] = {}
        """For each row: its phrases' numbers, the title's first, and the title's spellings."""

    def phrases(self, rows: Indices) -> Phrases:
        """The common phrases of these rows. No other row has a say."""
        self._read_new(rows)
        read, keys = [self._read[row] for row in rows.tolist()], list(self._numbers)
        numbers = np.concatenate([own for own, _ in read])
        starts = np.cumsum([0, *(len(own) for own, _ in read)])
        ones, shape = np.ones(len(numbers), np.float32), (len(keys), len(rows))
        papers = sparse.csc_matrix((ones, numbers, starts), shape).tocsr()
        sizes = papers.getnnz(axis=1)
        spellings = Counter(
            (number, written)
            for own, title in read
            for number, written in zip(own.tolist(), title, strict=False)
            if sizes[number] >= FEWEST_NEW
        )
        names, titles = {}, Counter[int]()
        for (number, written), count in sorted(
            spellings.items(), key=lambda item: (bool(_QUALITY.search(item[0][1])), *item[::-1])
        ):
            names[number] = written
            titles[number] += count
        common = {keys[n]: sizes[n] for n, count in titles.items() if count >= FEWEST_TITLES}
        parts = {
            part
            for key, size in common.items()
            for part in (key.partition(" ")[2], key.rpartition(" ")[0])
            if part in common and size >= _PART_OF * common[part]
            if size >= FEWEST_PAPERS or common[part] < FEWEST_PAPERS
        }
        kept = sorted(sorted(common.keys() - parts, key=lambda key: (-common[key], key))[:_MOST])
        chosen = [self._numbers[key] for key in kept]
        return Phrases(kept, [names[number] for number in chosen], papers[chosen])

    def _read_new(self, rows: Indices) -> None:
        new = [row for row in rows.tolist() if row not in self._read]
        for start in range(0, len(new), _BLOCK):
            block = new[start : start + _BLOCK]
            texts = (column.take(block).to_pylist() for column in (self.titles, self.texts))
            for row, title, text in zip(block, *texts, strict=True):
                abstract = text[len(title) :]
                titled, uses = (
                    dict(_phrases_of(title)),
                    Counter(k for k, _ in _phrases_of(abstract)),
                )
                about = titled | {key: "" for key, count in uses.items() if count > 1}
                numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in about]
                self._read[row] = np.array(numbers, np.int32), tuple(titled.values())


def _phrases_of(text: str) -> Iterator[tuple[str, str]]:
    """The key and the spelling of each. None crosses punctuation or a stop word."""
    text = " ".join(text[:_MOST_CHARACTERS].split())
    text = _APOSTROPHE.sub("'", text)
    for clause in _CLAUSE.findall(text.lower() if text.isupper() else text):
        ending_here: list[tuple[str, str]] = []
        for word in map(_word, clause.split()):
            if word is None:
                ending_here = []
                continue
            key, written = word
            longer = [(f"{k} {key}", f"{w} {written}") for k, w in ending_here[: _LONGEST - 1]]
            ending_here = [word, *longer]
            if not key.endswith(_UNFINISHED):
                yield from ending_here if len(key) > 1 else longer


@lru_cache(maxsize=2**16)
def _word(word: str) -> tuple[str, str] | None:
    """A word's key and its spelling, in which only an acronym keeps its capitals."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    lower = word.lower()
    if (lower in ENGLISH_STOP_WORDS and lower not in _NOUNS) or lower in _JOINERS or word.isdigit():
        return None
    is_acronym = any(part[1:] != part[1:].lower() for part in word.split("-"))
    singular = _PLURAL.sub("", re.sub(r"(?<=\w{3})ies$", "y", lower))
    return _QUALITY.sub("ble", singular), word if is_acronym else lower
