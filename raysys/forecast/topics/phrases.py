"""The phrases that papers are about. Each may become a topic, and is then its name.

A paper is about a phrase if its title has it, or its abstract repeats it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from raysys.forecast.data.field import Mask
from raysys.stats import Indices

FEWEST_PAPERS, FEWEST_TITLES = 5, 2
_LONGEST = 3
_MOST_CHARACTERS = 3000
_PART_OF = 0.6
"""A phrase gives way to a longer one that has this share of its papers."""
_STANDS_ALONE = 0.2
"""The share of a noun's uses that end a run of words. Adjectives, such as "urban", have fewer."""
_CLAUSE = re.compile(r"[^\W_]+(?:[-' ][^\W_]+)*")
_APOSTROPHE = re.compile(r"[`\u00b4\u2018\u02bc\u2032\ufffd](?<=\w.)(?=[sS]\b)")
_PLURAL = re.compile(r"(?:(?<=[cs]h|ss)|(?<=x))es?$|(?<=\w{2}[^sui])s$")
"""Also takes the e of "niche", since "niches" cannot be told from "patches" by its ending."""
_JOINERS = {"using", "based", "towards", "versus", "vs", "new", "novel", "propose", "proposed"}
_NOUNS = {"system", "fire", "interest", "front", "side", "back", "detail", "thin"}
"""Stop words to scikit-learn, which name things in some field."""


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


class _Words(NamedTuple):
    """Each word of the texts. The key of a stop word, or of the gap after a clause, is null."""

    spelling: pa.Array
    key: pa.Array
    text: Indices
    """Twice the paper's row in its title, and one more in its abstract."""


def common_phrases(titles: Sequence[str], abstracts: Sequence[str]) -> Phrases:
    texts = chain.from_iterable(zip(map(_without_title_case, titles), abstracts, strict=True))
    words = _words_of(texts)
    names, rows = {}, {}
    for length in range(1, _LONGEST + 1):
        for key, name, about in _candidates(words, length, len(titles)):
            names[key], rows[key] = name, about
    keys = sorted(rows.keys() - _parts({key: len(about) for key, about in rows.items()}))
    papers = sparse.lil_matrix((len(keys), len(titles)), dtype=np.float32)
    for number, key in enumerate(keys):
        papers[number, rows[key]] = 1
    return Phrases(keys, [names[key] for key in keys], papers.tocsr())


def _words_of(texts: Iterable[str]) -> _Words:
    split = pc.split_pattern(pa.array(map(_clauses, texts), pa.string()), " ")
    spellings = split.flatten().dictionary_encode()
    keys = pa.array(map(_key, spellings.dictionary.to_pylist()), pa.string())
    text = pc.list_parent_indices(split).to_numpy()
    return _Words(split.flatten(), keys.take(spellings.indices), text)


def _candidates(words: _Words, length: int, papers: int) -> Iterator[tuple[str, str, Indices]]:
    """The key, the name and the papers of each phrase of this length that is common enough."""

    def joined(column: pa.Array, starts: Indices) -> pa.Array:
        return pc.binary_join_element_wise(*(column.take(starts + n) for n in range(length)), " ")

    is_word = np.array(words.key.is_valid())
    starts = np.flatnonzero(is_word)
    for place in range(1, length):
        starts = starts[is_word[starts + place]]
    keys = joined(words.key, starts).dictionary_encode()
    phrase, count = keys.indices.to_numpy(), len(keys.dictionary)
    cells = phrase, words.text[starts]
    uses = sparse.csr_matrix((np.ones(len(starts)), cells), (count, 2 * papers))
    in_title = uses[:, 0::2] > 0
    about = in_title + (uses[:, 1::2] > 1)
    ends_run = ~is_word[starts + length]
    is_kept = (
        (in_title.getnnz(axis=1) >= FEWEST_TITLES)
        & (about.getnnz(axis=1) >= FEWEST_PAPERS)
        & (np.bincount(phrase, ends_run) >= _STANDS_ALONE * np.bincount(phrase))
        & (np.array(pc.utf8_length(keys.dictionary)) > 1)
    )
    is_counted = ends_run & is_kept[phrase]
    written = joined(words.spelling, starts[is_counted]).to_pylist()
    spellings = Counter(zip(phrase[is_counted].tolist(), written, strict=True))
    commonest: dict[int, str] = {}
    for (number, spelling), _ in spellings.most_common():
        commonest.setdefault(number, spelling)
    for number, name in commonest.items():
        yield keys.dictionary[number].as_py(), name, about[number].indices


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


def _clauses(text: str) -> str:
    """The text with two spaces after each clause, in place of its punctuation."""
    text = " ".join(text[:_MOST_CHARACTERS].split())
    text = _APOSTROPHE.sub("'", text.replace("\u2019", "'"))
    return "  ".join([*_CLAUSE.findall(text), ""])


def _key(word: str) -> str | None:
    """The word in lower case and in the singular, unless it cannot be in a phrase."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    lower = word.lower()
    is_common = lower in ENGLISH_STOP_WORDS and lower not in _NOUNS
    if not word or is_common or lower in _JOINERS or word.isdigit():
        return None
    return _PLURAL.sub("", re.sub(r"(?<=\w{3})ies$", "y", lower))
