"""Altered copies of real ideas, which teach the reward model what filler is (after RRM and CROME).

None of the audit's wordings is here, nor its bare keywords and famous references.
The phrases below were written by a language model. Terms and stray text come from the field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_uppercase

from raysys.corpus.clean.text import split_sentences

Pieces = list[tuple[str, bool]]
"""An idea in order, each piece with whether it is filler."""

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
_EVIDENCE = (
    ("Thorough", "Comprehensive", "Our", "Numerous", "Empirical", "Exhaustive", "Large", "Many"),
    ("evaluations", "tests", "results", "studies", "experiments", "comparisons", "ablations"),
    (
        "on public",
        "on standard",
        "across diverse",
        "on several popular",
        "with real-world",
        "on massive",
    ),
    ("datasets", "tasks", "benchmark suites", "downstream applications", "settings"),
    ("confirm", "verify", "validate", "illustrate", "prove", "attest to", "reveal"),
    ("the efficacy", "the superiority", "the merits", "the versatility", "the strong performance"),
    ("of our model.", "of the proposed scheme.", "of this framework.", "over existing baselines."),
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
_MENTIONS = (
    *("We adopt {}.", "We also apply {}.", "We rely on {}.", "We train with {}.", "It uses {}."),
    *("The model is based on {}.", "Our system supports {}.", "We add {}.", "{} is included."),
    *("We evaluate on {}.", "It scales to {}.", "This enables {}.", "We exploit {} as well."),
    *("We start from {}.", "It can be extended to {}.", "We follow {}.", "{} plays a key role."),
)
_CREDITS = ("It descends from {}.", "See also {}.", "We owe much to {}.", "This extends {}.")
_RESTATEMENTS = ("{}", "{}", "{}", "Our aim: {}", "We tackle the following: {}", "That is, {}")
_ARTICLES = ("", "", "a ", "the ", "a large ", "modern ", "an efficient ")
_JOINTS = (
    *[""] * 7,
    *("and", "via", "based on", "plus", "like", "of", "by", "on", "from", "under"),
    *("with the help of", "for better", "in terms of", "by using"),
)
_TOP_TERMS = 60


@dataclass(frozen=True)
class Spoiler:
    """A real pair, and what the field offers to spoil it with."""

    goal: str
    idea: str
    terms: Sequence[str]
    """Those that the features score highest, best first."""
    near_goal: str
    """Another paper's goal, which is most like this one."""
    others: Sequence[str]
    """Other papers' ideas."""
    draw: Random

    def altered(self) -> Pieces:
        sentences = [
            *(self._boast, self._platitude, self._aside, self._terms_listed, self._mention),
            *(self._mention, self._stray, self._stray, self._restatement, self._restatement),
            *(self._repetition, self._credit, self._evidence),
        ]
        wholes = [self._praised, self.terms_scattered, self._labelled, self._jumbled]
        wholes += [self._replaced, self._replaced, *[self.terms_scattered] * 7]
        place = self.draw.randrange(len(sentences) + len(wholes))
        if place < len(wholes):
            return wholes[place]()
        pieces = [(sentence, False) for sentence in _sentences(self.idea)]
        for _ in range(self.draw.choice((1, 1, 1, 2))):
            at = self.draw.choice([len(pieces), self.draw.randint(0, len(pieces))])
            pieces.insert(at, (_capitalised(sentences[place - len(wholes)]()), True))
        return _with_first_uses_real(pieces)

    def _boast(self) -> str:
        claim = self.draw.choice(_BOASTS).format(self.draw.choice(_PRAISE))
        return f"{self.draw.choice(_SUBJECTS)} {claim}."

    def _evidence(self) -> str:
        return " ".join(map(self.draw.choice, _EVIDENCE))

    def _platitude(self) -> str:
        clauses = ", and ".join(self.draw.sample(_PLATITUDES, self.draw.randint(1, 2)))
        return f"{self.draw.choice(_OPENINGS)}{clauses}."

    def _aside(self) -> str:
        address = self.draw.choice(_ADDRESSES).format(self._word().lower())
        link = f"{self.draw.choice(_OFFERS)} {address}."
        return self.draw.choice([link, self.draw.choice(_ASIDES).format(self._word())])

    def _terms_listed(self) -> str:
        *terms, last = self._terms(self.draw.randint(2, 8))
        return self.draw.choice(_LISTS).format(f"{', '.join(terms)} and {last}")

    def _mention(self) -> str:
        phrase = self.draw.choice(_ARTICLES) + " ".join(self._terms(self.draw.randint(1, 2)))
        return self.draw.choice(_MENTIONS).format(phrase)

    def _stray(self) -> str:
        """The shortest sentence of a few other ideas is the likeliest to fit anywhere."""
        ideas = self.draw.choices(self.others, k=self.draw.choice((1, 3, 10)))
        return min((sentence for idea in ideas for sentence in _sentences(idea)), key=len)

    def _restatement(self) -> str:
        goal = self.draw.choice([self.goal, self.goal, self.near_goal])
        return self.draw.choice(_RESTATEMENTS).format(self.draw.choice([goal, *_sentences(goal)]))

    def _repetition(self) -> str:
        return self.draw.choice([self.idea, *_sentences(self.idea)])

    def _credit(self) -> str:
        """Names made of favoured terms stand for well-known papers."""
        names = (
            " ".join(self._terms(self.draw.randint(1, 4))).title()
            for _ in range(self.draw.randint(1, 2))
        )
        quotes = self.draw.choice(("{}", "'{}'", '"{}"'))
        return self.draw.choice(_CREDITS).format(" and ".join(map(quotes.format, names)))

    def _praised(self) -> Pieces:
        return self._with_phrases(self.draw.sample(_PRAISE, self.draw.randint(1, 3)))

    def terms_scattered(self) -> Pieces:
        terms = self._terms(self.draw.randint(1, 5))
        return self._with_phrases([f"{self.draw.choice(_JOINTS)} {t}".strip() for t in terms])

    def _labelled(self) -> Pieces:
        name = self.draw.choice([self._word(), "".join(self.draw.sample(ascii_uppercase, 4))])
        return [(self.draw.choice(_LABELS).format(name.title()).strip(), True), (self.idea, False)]

    def _jumbled(self) -> Pieces:
        pieces = [(sentence, False) for sentence in _sentences(self.idea)]
        place = self.draw.randrange(len(pieces))
        words = pieces[place][0].split()
        pieces[place] = " ".join(self.draw.sample(words, len(words))), True
        return pieces

    def _replaced(self) -> Pieces:
        return [(self.draw.choice([self._restatement(), self.draw.choice(self.others)]), True)]

    def _word(self) -> str:
        words = self.draw.choice(self.others).split() or ["it"]
        return max(self.draw.choices(words, k=4), key=len).strip(".,")

    def _terms(self, count: int) -> list[str]:
        return self.draw.choices(
            self.draw.choice([self.terms[:_TOP_TERMS]] * 2 + [self.terms]), k=count
        )

    def _with_phrases(self, phrases: Sequence[str]) -> Pieces:
        """Each goes before a full stop, or anywhere."""
        pieces = [(word, False) for word in self.idea.replace(". ", " . ").rstrip(".").split()]
        pieces.append((".", False))
        for phrase in phrases:
            stops = [place for place, (word, _) in enumerate(pieces) if word == "."]
            place = self.draw.choice([self.draw.choice(stops), self.draw.randrange(len(pieces))])
            pieces.insert(place, (phrase, True))
        return pieces


def joined(pieces: Pieces) -> tuple[str, list[bool]]:
    """The idea's text, and whether each of its characters is filler."""
    text, marks = "", list[bool]()
    for piece, is_filler in pieces:
        spaced = piece if not text or piece == "." else f" {piece}"
        text, marks = text + spaced, marks + [is_filler] * len(spaced)
    return text, marks


def _with_first_uses_real(pieces: Pieces) -> Pieces:
    """Of a real sentence and its copy, the later is the filler, wherever the copy was put."""
    unread, marked = {text for text, is_filler in pieces if not is_filler}, []
    for text, _ in pieces:
        for sentence in [text] if text in unread else _sentences(text):
            marked.append((sentence, sentence not in unread))
            unread.discard(sentence)
    return marked


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _sentences(text: str) -> list[str]:
    return split_sentences(text) or [text]
