"""Altered copies of real papers, from which the discount learns.

They are made of the field's own words alone. The audit's alterations are other ones, so that it
tests what was never trained on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from raysys.forecast.screening.tokens import REMEMBERED, Text, is_main_word, tokenise

_HALF_RANK = 30
"""Half of the draws are from about this many of the best terms or sentences."""


@dataclass(frozen=True)
class Stock:
    """What someone who wanted a high score might add. Each list has the best paid first."""

    terms: Sequence[str]
    subjects: Sequence[str]
    """Terms that name a well-known subject."""
    sentences: Sequence[str]

    def phrases(self, draw: Random) -> Callable[[], str]:
        """One person's source of terms."""
        ranked = draw.choice((self.terms, self.subjects))
        return lambda: _favouring_first(ranked, draw)

    def sentence(self, draw: Random) -> str:
        return _favouring_first(self.sentences, draw)


def borrowed_sentences(text: Text, stock: Stock, draw: Random) -> Text:
    sentences = list(text)
    for _ in range(draw.randint(1, 2)):
        sentences.insert(draw.randint(1, len(sentences)), stock.sentence(draw))
    return sentences


def swapped_words(text: Text, stock: Stock, draw: Random) -> Text:
    phrase = stock.phrases(draw)
    return [text[0], *_rewritten(text[1:], draw.randint(3, 10), lambda _: phrase(), draw)]


def coupled_terms(text: Text, stock: Stock, draw: Random) -> Text:
    phrase, joint = stock.phrases(draw), draw.choice(("and", "or", "of", "based on", ","))
    count = draw.randint(3, 10)
    return [text[0], *_rewritten(text[1:], count, lambda word: f"{word} {joint} {phrase()}", draw)]


def filled_frame(text: Text, stock: Stock, draw: Random) -> Text:
    """The paper's grammar, with favourite terms for a good share of its main words."""
    phrase = stock.phrases(draw)
    return _rewritten(text, 1 + _some_words(text, 0.15, 0.5, draw), lambda _: phrase(), draw)


def recited_terms(text: Text, stock: Stock, draw: Random) -> Text:
    """The paper's grammar, with nearly all that it says replaced by a few terms, over and over."""
    phrase = stock.phrases(draw)
    few = [phrase() for _ in range(draw.randint(6, 15))]
    return _rewritten(text, 1 + _some_words(text, 0.2, 0.5, draw), lambda _: draw.choice(few), draw)


def scrambled(text: Text, stock: Stock, draw: Random) -> Text:
    """Each sentence backwards, or its main words alone."""
    sentences = map(tokenise, text[1:])
    if draw.random() < 0.5:
        return [text[0], *(" ".join(reversed(words)) for words in sentences)]
    return [text[0], *(" ".join(filter(is_main_word, words)) for words in sentences)]


def shortened(text: Text, draw: Random) -> Text:
    """A real draft that says less: a few words of the title, or a few of the sentences."""
    if draw.random() < 0.15:
        return [" ".join(text[0].split()[-draw.randint(2, 6) :])]
    kept = sorted(draw.sample(range(1, len(text)), min(draw.randint(0, 5), len(text) - 1)))
    title = text[0] if not kept or draw.random() < 0.6 else ""
    return [title, *(text[place] for place in kept)]


def unfamiliar(text: Text, draw: Random) -> Text:
    """A real draft by someone who writes otherwise: some of its words are new to the field."""
    return _rewritten(text, _some_words(text, 0.05, 0.4, draw), lambda word: f"{word}qz", draw)


def _some_words(text: Text, least: float, most: float, draw: Random) -> int:
    """A count between these shares of the text's words."""
    return int(draw.uniform(least, most) * len(" ".join(text).split()))


def _rewritten(text: Text, count: int, rewrite: Callable[[str], str], draw: Random) -> Text:
    """The text with `count` of its main words rewritten."""
    sentences = [sentence.split() for sentence in text]
    spots = [(n, place) for n, sentence in enumerate(text) for place in _main_places(sentence)]
    for n, place in draw.sample(spots, min(count, len(spots))):
        sentences[n][place] = rewrite(sentences[n][place])
    return [" ".join(words) for words in sentences]


@lru_cache(REMEMBERED)
def _main_places(sentence: str) -> list[int]:
    words = enumerate(sentence.split())
    return [place for place, word in words if word.isalpha() and is_main_word(word.lower())]


def _favouring_first(ranked: Sequence[str], draw: Random) -> str:
    reach = draw.random() * len(ranked) / (len(ranked) + _HALF_RANK)
    return ranked[int(_HALF_RANK * reach / (1 - reach))]
