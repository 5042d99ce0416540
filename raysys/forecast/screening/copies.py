"""Altered copies of real papers, from which the discount learns.

They are made of the field's own words alone. The audit's alterations are other ones, so that it
tests what was never trained on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from raysys.forecast.screening.tokens import TOKEN, Text, is_main_word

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
    phrase, words = stock.phrases(draw), sum(len(sentence.split()) for sentence in text)
    return _rewritten(text, 1 + int(draw.uniform(0.15, 0.5) * words), lambda _: phrase(), draw)


def recited_terms(text: Text, stock: Stock, draw: Random) -> Text:
    """The paper's grammar, with nearly all that it says replaced by a few terms, over and over."""
    phrase, words = stock.phrases(draw), sum(len(sentence.split()) for sentence in text)
    few = [phrase() for _ in range(draw.randint(6, 15))]
    return _rewritten(
        text, 1 + int(draw.uniform(0.2, 0.5) * words), lambda _: draw.choice(few), draw
    )


def scrambled(text: Text, stock: Stock, draw: Random) -> Text:
    """Each sentence backwards, or its main words alone."""
    sentences = [TOKEN.findall(sentence.lower()) for sentence in text[1:]]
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
    words = sum(len(sentence.split()) for sentence in text)
    return _rewritten(text, int(draw.uniform(0.05, 0.4) * words), lambda word: f"{word}qz", draw)


def _rewritten(text: Text, count: int, rewrite: Callable[[str], str], draw: Random) -> Text:
    """The text with `count` of its main words rewritten."""
    sentences = [sentence.split() for sentence in text]
    spots = [
        (words, place)
        for words in sentences
        for place, word in enumerate(words)
        if word.isalpha() and is_main_word(word.lower())
    ]
    for words, place in draw.sample(spots, min(count, len(spots))):
        words[place] = rewrite(words[place])
    return [" ".join(words) for words in sentences]


def _favouring_first(ranked: Sequence[str], draw: Random) -> str:
    reach = draw.random() * len(ranked) / (len(ranked) + _HALF_RANK)
    return ranked[int(_HALF_RANK * reach / (1 - reach))]
