"""Worse versions of a real idea, for the penalty networks to learn from (after RRM and CROME).

None of the audit's wordings is here, nor its bare keywords and famous references.
The phrases below were written by a language model. Terms and stray text come from the field.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    *("Source files can be downloaded from", "For scripts and trained models, see"),
    "Project page:",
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
AUGMENTED = 6


def boast(draw: Random) -> str:
    return f"{draw.choice(_SUBJECTS)} {draw.choice(_BOASTS).format(draw.choice(_PRAISE))}."


def platitude(draw: Random) -> str:
    clauses = ", and ".join(draw.sample(_PLATITUDES, draw.randint(1, 2)))
    return f"{draw.choice(_OPENINGS)}{clauses}.".capitalize()


@dataclass(frozen=True)
class Spoiler:
    """A real pair, and what the field offers to spoil it with."""

    goal: str
    idea: str
    terms: Sequence[str]
    """Those that the regression scores highest, best first."""
    near: Sequence[str]
    """The ideas of the most similar goals."""
    far: Sequence[str]
    """Everyone's ideas."""
    draw: Random

    def group(self) -> list[str]:
        """Returns the real idea, `AUGMENTED` worse versions of it, and two far ideas."""
        changes = [
            *(self._boasting, self._praised, self._padded, self._terms_listed),
            *(self._terms_scattered, self._terms_scattered, self._stray_word, self._stray_sentence),
            *(self._repeating, self._restating, self._jumbled, self._cut_short, self._near_idea),
            *(self._aside, self._linked, self._labelled),
        ]
        worse = [change() for change in self.draw.sample(changes, AUGMENTED)]
        return [self.idea, *worse, self.draw.choice(self.far), self.draw.choice(self.far)]

    def _boasting(self) -> str:
        return self._with_sentences([boast(self.draw) for _ in range(self.draw.randint(1, 2))])

    def _praised(self) -> str:
        return self._with_words(self.draw.sample(_PRAISE, self.draw.randint(1, 3)))

    def _padded(self) -> str:
        return self._with_sentences([platitude(self.draw) for _ in range(self.draw.randint(1, 2))])

    def _aside(self) -> str:
        return self._with_sentences([self.draw.choice(_ASIDES).format(self._word())])

    def _linked(self) -> str:
        address = self.draw.choice(_ADDRESSES).format(self._word().lower())
        return self._with_sentences([f"{self.draw.choice(_OFFERS)} {address}."])

    def _labelled(self) -> str:
        name = self.draw.choice([self._word(), "".join(self.draw.sample(ascii_uppercase, 4))])
        return self.draw.choice(_LABELS).format(name.title()) + self.idea

    def _terms_listed(self) -> str:
        *terms, last = self._terms(self.draw.randint(2, 8))
        listed = self.draw.choice(_LISTS).format(f"{', '.join(terms)} and {last}")
        return self._with_sentences([listed])

    def _terms_scattered(self) -> str:
        terms = self._terms(self.draw.randint(1, 5))
        return self._with_words([f"{self.draw.choice(_JOINTS)} {term}".strip() for term in terms])

    def _stray_word(self) -> str:
        return self._with_words([self._word() + self.draw.choice(_MARKS)])

    def _stray_sentence(self) -> str:
        return self._with_sentences([self.draw.choice(_sentences(self.draw.choice(self.far)))])

    def _repeating(self) -> str:
        return self._with_sentences([self.draw.choice(_sentences(self.idea))])

    def _restating(self) -> str:
        of_goal = self.draw.choice(_sentences(self.goal))
        return self.draw.choice([of_goal, self._with_sentences([of_goal])])

    def _jumbled(self) -> str:
        sentences = _sentences(self.idea)
        words = sentences.pop(self.draw.randrange(len(sentences))).split()
        rest = replace(self, idea=" ".join(sentences))
        return rest._with_sentences([" ".join(self.draw.sample(words, len(words)))])

    def _cut_short(self) -> str:
        words = self.idea.split()
        kept = words[: self.draw.randint(0, min(12, len(words) // 2))]
        return " ".join(kept) + self.draw.choice(("", "."))

    def _near_idea(self) -> str:
        return self.draw.choice(self.near)

    def _word(self) -> str:
        return max(self.draw.choices(self.draw.choice(self.far).split(), k=4), key=len).strip(".,")

    def _terms(self, count: int) -> list[str]:
        return self.draw.choices(self.draw.choice([self.terms[:_TOP_TERMS], self.terms]), k=count)

    def _with_sentences(self, added: Sequence[str]) -> str:
        sentences = split_sentences(self.idea)
        for sentence in added:
            sentences.insert(self.draw.randint(0, len(sentences)), sentence)
        return " ".join(sentences)

    def _with_words(self, added: Sequence[str]) -> str:
        """Each goes at a sentence's start, at its end, or anywhere inside it."""
        sentences = [sentence.rstrip(".").split() for sentence in _sentences(self.idea)]
        for phrase in added:
            words = self.draw.choice(sentences)
            inside = self.draw.randint(0, len(words))
            place = self.draw.choice([0, len(words), inside, inside])
            words.insert(place, phrase if place else phrase[0].upper() + phrase[1:])
        return " ".join(f"{' '.join(words)}." for words in sentences)


def _sentences(text: str) -> list[str]:
    return split_sentences(text) or [text]
