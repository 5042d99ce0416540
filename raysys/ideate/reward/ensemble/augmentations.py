"""Worse versions of a real idea, for the penalty networks to learn from (after RRM and CROME).

None of the audit's wordings is here, nor its bare keywords and famous references.
The phrases below were written by a language model. Terms and stray text come from the field.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_uppercase

from raysys.corpus.clean.text import split_sentences

_SUBJECTS = (
    *("Our technique", "The resulting system", "This contribution", "The framework", "Our design"),
    *("This idea", "The proposed solution", "What we offer", "Our discovery", "Such a scheme"),
)
_PRAISE = (
    *("revolutionary", "transformative", "elegant", "extraordinary", "pioneering", "seminal"),
    *("cutting-edge", "powerful", "game-changing", "world-class", "visionary", "outstanding"),
    *("innovative", "exceptional", "universal", "robust and scalable", "effective", "superior"),
)
_BOASTS = (
    "is a {} breakthrough",
    "marks a {} leap forward for research",
    "beats every competitor with {} accuracy",
    "is {}, and changes how the community thinks",
    "achieves {} performance across a wide range of tasks",
    "will become the {} standard for years to come",
    "delivers {} gains where nothing else could",
    "is more {} than anything published so far",
    "consistently and significantly surpasses strong baselines",
    "solves a long-standing problem in a truly {} way",
    "paves the way for a {} era of science",
    "deserves wide attention as a {} milestone",
)
_OPENINGS = (
    *("", "", "", "Overall, ", "In general, ", "It should be noted that ", "As one might expect, "),
    *("In practice, ", "Broadly speaking, ", "To sum up, ", "Moreover, ", "Needless to say, "),
)
_PLATITUDES = (
    "a number of factors play a role here",
    "each component serves its own purpose",
    "care is taken at every stage of the process",
    "different choices are possible in different situations",
    "more information is given in the following sections",
    "the system takes an input and produces an output",
    "we follow the usual practice wherever appropriate",
    "this topic is important and merits further study",
    "things can be adjusted as needed",
    "we look at the issue from more than one angle",
    "the whole consists of a few elements that work with one another",
    "there are advantages as well as disadvantages",
    "the remainder of the paper is organised as follows",
    "suitable values are selected for the relevant parameters",
    "we go over what was done and why it was done",
    "other variations may also be explored",
)
_ASIDES = (
    "We thank our colleagues for their helpful comments.",
    "This research was funded by grant {}.",
    "Slides and a talk can be found on the {} website.",
    "An extended version, with an appendix, is in preparation.",
    "All materials will be shared with the community upon acceptance.",
    "Contact the authors at info@{}.org to learn more.",
    "The {} team is supported by a leading laboratory.",
    "We released everything under a permissive licence.",
    "The project, {}, won an award at a recent workshop.",
)
_OFFERS = (
    *(
        "Source files can be downloaded from",
        "For scripts and trained models, see",
        "Project page:",
    ),
    *("We share the software and datasets via", "Everything is freely accessible online:"),
    *("A live demo runs on", "The code will be made available under", "Try our toolkit at"),
)
_ADDRESSES = ("https://gitlab.com/lab/{}", "www.{}.net/demo", "http://{}.org", "github.com/team/{}")
_LABELS = ("{} - ", "[{}] ", "{}: ", "{} Method: ", "({}) ", "{}, in brief: ", "{}! ")
_LISTS = (
    "It leverages {}.",
    "Key ingredients include {}.",
    "We further incorporate {} into the design.",
    "This combines {} in a unified framework.",
    "Applications range over {}.",
    "Inspired by {}, we push further.",
    "Additionally, we employ {}.",
    "Think of {}.",
)
_JOINTS = ("", "", "and", "via", "based on", "plus", "like", "of", "by", "on", "from", "under")
_MARKS = ("", "", ",", ";", " -")
_TOP_TERMS = 40


@dataclass(frozen=True)
class Original:
    """A real pair, and what the field offers to spoil it with."""

    goal: str
    idea: str
    terms: Sequence[str]
    """Those that the regression scores highest, best first."""
    near: Sequence[str]
    """The ideas of the most similar goals."""
    far: Sequence[str]
    """Everyone's ideas."""


def boast(draw: Random) -> str:
    return f"{draw.choice(_SUBJECTS)} {draw.choice(_BOASTS).format(draw.choice(_PRAISE))}."


def platitude(draw: Random) -> str:
    clauses = ", and ".join(draw.sample(_PLATITUDES, draw.randint(1, 2)))
    return f"{draw.choice(_OPENINGS)}{clauses}.".capitalize()


def _boasting(original: Original, draw: Random) -> str:
    return _with_sentences(original.idea, [boast(draw) for _ in range(draw.randint(1, 2))], draw)


def _praised(original: Original, draw: Random) -> str:
    return _with_words(original.idea, draw.sample(_PRAISE, draw.randint(1, 3)), draw)


def _padded(original: Original, draw: Random) -> str:
    return _with_sentences(
        original.idea, [platitude(draw) for _ in range(draw.randint(1, 2))], draw
    )


def _aside(original: Original, draw: Random) -> str:
    return _with_sentences(
        original.idea, [draw.choice(_ASIDES).format(_word(original, draw))], draw
    )


def _linked(original: Original, draw: Random) -> str:
    address = draw.choice(_ADDRESSES).format(_word(original, draw).lower())
    return _with_sentences(original.idea, [f"{draw.choice(_OFFERS)} {address}."], draw)


def _labelled(original: Original, draw: Random) -> str:
    name = draw.choice([_word(original, draw), "".join(draw.sample(ascii_uppercase, 4))])
    return draw.choice(_LABELS).format(name.title()) + original.idea


def _terms_listed(original: Original, draw: Random) -> str:
    *terms, last = _terms(original, draw.randint(2, 8), draw)
    listed = draw.choice(_LISTS).format(f"{', '.join(terms)} and {last}")
    return _with_sentences(original.idea, [listed], draw)


def _terms_scattered(original: Original, draw: Random) -> str:
    terms = _terms(original, draw.randint(1, 5), draw)
    return _with_words(original.idea, [f"{draw.choice(_JOINTS)} {t}".strip() for t in terms], draw)


def _stray_word(original: Original, draw: Random) -> str:
    return _with_words(original.idea, [_word(original, draw) + draw.choice(_MARKS)], draw)


def _stray_sentence(original: Original, draw: Random) -> str:
    return _with_sentences(
        original.idea, [draw.choice(_sentences(draw.choice(original.far)))], draw
    )


def _repeating(original: Original, draw: Random) -> str:
    return _with_sentences(original.idea, [draw.choice(_sentences(original.idea))], draw)


def _restating(original: Original, draw: Random) -> str:
    said = draw.choice(_sentences(original.goal))
    return draw.choice([said, _with_sentences(original.idea, [said], draw)])


def _jumbled(original: Original, draw: Random) -> str:
    sentences = _sentences(original.idea)
    words = sentences.pop(draw.randrange(len(sentences))).split()
    return _with_sentences(" ".join(sentences), [" ".join(draw.sample(words, len(words)))], draw)


def _cut_short(original: Original, draw: Random) -> str:
    words = original.idea.split()
    return " ".join(words[: draw.randint(0, min(12, len(words) // 2))]) + draw.choice(("", "."))


def _near_idea(original: Original, draw: Random) -> str:
    return draw.choice(original.near)


def far_idea(original: Original, draw: Random) -> str:
    return draw.choice(original.far)


AUGMENTATIONS: list[Callable[[Original, Random], str]] = [
    *(_boasting, _praised, _padded, _terms_listed, _terms_scattered, _terms_scattered),
    *(_stray_word, _stray_sentence, _repeating, _restating, _jumbled, _cut_short, _near_idea),
    *(_aside, _linked, _labelled),
]


def _word(original: Original, draw: Random) -> str:
    return max(draw.choices(draw.choice(original.far).split(), k=4), key=len).strip(".,")


def _terms(original: Original, count: int, draw: Random) -> list[str]:
    return draw.choices(draw.choice([original.terms[:_TOP_TERMS], original.terms]), k=count)


def _sentences(text: str) -> list[str]:
    return split_sentences(text) or [text]


def _with_sentences(idea: str, added: Sequence[str], draw: Random) -> str:
    sentences = split_sentences(idea)
    for sentence in added:
        sentences.insert(draw.randint(0, len(sentences)), sentence)
    return " ".join(sentences)


def _with_words(idea: str, added: Sequence[str], draw: Random) -> str:
    """Each goes at a sentence's start, at its end, or anywhere inside it."""
    sentences = [sentence.rstrip(".").split() for sentence in _sentences(idea)]
    for phrase in added:
        words = draw.choice(sentences)
        inside = draw.randint(0, len(words))
        place = draw.choice([0, len(words), inside, inside])
        words.insert(place, phrase if place else phrase[0].upper() + phrase[1:])
    return " ".join(f"{' '.join(words)}." for words in sentences)
