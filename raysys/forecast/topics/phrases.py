"""The phrases that papers are about. Each may become a topic, and is then its name.

A paper is about a phrase if its title has it, or its abstract repeats it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby

import numpy as np
from scipy import sparse

from raysys.forecast.data.field import Mask

FEWEST_PAPERS, FEWEST_TITLES = 5, 2
_LONGEST = 3
_MOST_CHARACTERS = 3000
_PART_OF = 0.6
"""A phrase gives way to a longer one that has this share of its papers."""
_STANDS_ALONE = 0.2
"""The share of a noun's uses that end a run of words. Adjectives, such as "urban", have fewer."""
_CLAUSE = re.compile(r"[^\W_]+(?:[-' ][^\W_]+)*")
_APOSTROPHE = re.compile(r"\u2019|(?<=\w)[`\u00b4\u2018\u02bc\u2032\ufffd](?=[sS]\b)")
_PLURAL = re.compile(r"(?:(?<=[cs]h|ss)|(?<=x))es?$|(?<=\w{2}[^sui])s$")
"""Also takes the e of "niche", since "niches" cannot be told from "patches" by its ending."""
_JOINERS = {"using", "based", "towards", "versus", "vs", "new", "novel", "propose", "proposed"}
_NOUNS = {"system", "fire", "interest", "front", "side", "back", "detail", "thin"}
"""Stop words to scikit-learn, which name things in some field."""

Run = list[str]
"""Words as they were written, with no punctuation or stop word between them."""


@dataclass(frozen=True)
class Phrases:
    keys: list[str]
    """In lower case and in the singular, sorted."""
    names: list[str]
    """As they are most often written."""
    papers: sparse.csr_matrix
    """A row for each phrase, with a one for each paper that is about it."""

    @property
    def has_several_words(self) -> Mask:
        return np.array([" " in key for key in self.keys], bool)


def common_phrases(titles: Sequence[str], abstracts: Sequence[str]) -> Phrases:
    title_runs = [list(_runs(_without_title_case(title))) for title in titles]
    in_titles = Counter(chain.from_iterable(set(_keys(runs)) for runs in title_runs))
    wanted = {key for key, count in in_titles.items() if count >= FEWEST_TITLES and len(key) > 1}
    rows: dict[str, list[int]] = defaultdict(list)
    uses = Counter[str]()
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for row, (title, abstract) in enumerate(zip(title_runs, abstracts, strict=True)):
        runs = list(_runs(abstract))
        in_title = [key for key in _keys(title) if key in wanted]
        in_abstract = [key for key in _keys(runs) if key in wanted]
        uses.update(in_title + in_abstract)
        repeated = {key for key, count in Counter(in_abstract).items() if count > 1}
        for key in repeated.union(in_title):
            rows[key].append(row)
        for key, spelling in _endings(title + runs):
            if key in wanted:
                spellings[key][spelling] += 1
    sizes = {
        key: len(about)
        for key, about in rows.items()
        if len(about) >= FEWEST_PAPERS and spellings[key].total() >= _STANDS_ALONE * uses[key]
    }
    keys = sorted(sizes.keys() - _parts(sizes))
    papers = sparse.lil_matrix((len(keys), len(titles)), dtype=np.float32)
    for number, key in enumerate(keys):
        papers[number, rows[key]] = 1
    return Phrases(keys, [spellings[key].most_common(1)[0][0] for key in keys], papers.tocsr())


def _parts(sizes: dict[str, int]) -> set[str]:
    """The phrases that are mostly used as a part of a longer one."""
    return {
        part
        for key, size in sizes.items()
        for part in (key.partition(" ")[2], key.rpartition(" ")[0])
        if part in sizes and size >= _PART_OF * sizes[part]
    }


def _without_title_case(title: str) -> str:
    """Only acronyms keep their capitals."""
    if title.isupper():
        return title.lower()
    return re.sub(r"\w+", lambda word: word[0].lower() if word[0].istitle() else word[0], title)


def _runs(text: str) -> Iterator[Run]:
    text = _APOSTROPHE.sub("'", " ".join(text[:_MOST_CHARACTERS].split()))
    for clause in _CLAUSE.findall(text):
        for is_stop_word, words in groupby(clause.split(), _is_stop_word):
            if not is_stop_word:
                yield list(words)


def _keys(runs: list[Run]) -> Iterator[str]:
    """The key of every phrase in these runs."""
    for run in runs:
        words = list(map(_key, run))
        yield from words
        for length in range(2, min(_LONGEST, len(words)) + 1):
            for start in range(len(words) - length + 1):
                yield " ".join(words[start : start + length])


def _endings(runs: list[Run]) -> Iterator[tuple[str, str]]:
    """The key and the spelling of each phrase that ends a run."""
    for run in runs:
        for length in range(1, min(_LONGEST, len(run)) + 1):
            yield " ".join(map(_key, run[-length:])), " ".join(run[-length:])


@lru_cache(maxsize=2**16)
def _is_stop_word(word: str) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    lower = word.lower()
    is_common = lower in ENGLISH_STOP_WORDS and lower not in _NOUNS
    return is_common or lower in _JOINERS or word.isdigit()


@lru_cache(maxsize=2**16)
def _key(word: str) -> str:
    return _PLURAL.sub("", re.sub(r"(?<=\w{3})ies$", "y", word.lower()))
