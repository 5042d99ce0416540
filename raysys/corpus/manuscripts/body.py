"""Turns a manuscript's paragraphs into passages, each with its section and what it cites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from raysys.corpus.clean.text import clean, match_key
from raysys.corpus.manuscripts.paragraphs import CAPTION, Paragraph
from raysys.corpus.manuscripts.reference_list import HEADING, Reference

MAX_PARAGRAPHS = 5_000
_LONGEST, _LONGEST_RANGE = 6_000, 50
_HEADING = re.compile(r"(?=.*[^\W\d]{4}).{4,100}")
_FEWEST_WORDS, _FEWEST_IF_CITING = 15, 5
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_A-Z]{4,}")
_NUMBERS = r"\d{1,4}(?: ?[-\u2013\u2014,;] ?\d{1,4}){0,50}"
RAISED = re.compile(rf"\^\[({_NUMBERS})\]")
"""How the readers write a superscript, which may be a citation, a footnote or a power."""
_NUMBER_STYLES = (
    re.compile(
        rf"(?<!\^)\[({_NUMBERS}(?:\] ?[-\u2013] ?\[\d{{1,4}})?)(?:, [A-Za-z][^\]]{{0,20}})?\]"
    ),
    RAISED,
    re.compile(rf"(?<= )\(({_NUMBERS})\)"),
)
_LABELS = re.compile(r"\[([^\[\]]{3,200})\]")
_NAME = r"[^\W\d_a-z][\w'\u2019-]{1,40}"
_WORD = re.compile(_NAME)
_YEAR = r"(?:1[6-9]|20)\d\d"
_AUTHOR_YEAR = re.compile(
    rf"\b{_NAME}(?:(?:,|,? and|,? &) {_NAME}){{0,4}}(?: et al\.?)?(?:['\u2019]s)?,? ?[(\[]?"
    rf"(?P<years>{_YEAR}[a-z]?\b(?:[,;] ?{_YEAR}[a-z]?\b){{0,9}})"
)
_BRACKETED = re.compile(rf" ?\([^()]{{0,400}}\b{_YEAR}[a-z]?\)| ?\[[^\[\]]{{0,200}}\d[a-z]?\]")
_NOT_RESEARCH = re.compile(
    r"(?i)[\W\d]*(?:acknowledge?ments?|funding|author contributions?|competing interests?"
    r"|conflicts? of interest|(?:(?:data|code|and|software) )+availability|authors?$|abstract$)"
)


@dataclass(frozen=True)
class Passage:
    """A paragraph of a manuscript's body."""

    text: str
    section: str = ""
    cites: tuple[str, ...] = ()
    """The entries of the bibliography that it cites, as they are written there."""


def without_marks(text: str) -> str:
    """The text without its bracketed citations, which say nothing of its subject."""
    return _BRACKETED.sub("", text)


def passages(
    paragraphs: Sequence[Paragraph], references: Sequence[Reference], abstract: str
) -> list[Passage]:
    """The running text outside the abstract, the captions and the list of references."""
    placed, abstract_key = _in_sections(paragraphs)[:MAX_PARAGRAPHS], match_key(abstract)
    marks = _Marks(references, " ".join(paragraph.text for _, paragraph in placed))
    body, listed = [], " ".join(match_key(entry.text) for entry in references)
    for section, paragraph in placed:
        cites, text = marks.cited_by(paragraph), clean(marks.shown(paragraph.text))
        words = without_marks(text).split()
        plain_words = len(_PLAIN_WORD.findall(text))  # formulas and tables have few
        is_prose = len(words) >= (_FEWEST_IF_CITING if cites else _FEWEST_WORDS)
        is_prose = is_prose and plain_words > len(words) / 5 and not CAPTION.match(text)
        is_abstract = match_key(text)[-80:] in abstract_key and not section
        is_entry = match_key(text)[10:70] in listed and len(text) > 80
        if is_prose and not (is_abstract or is_entry) and (section or cites or paragraph.is_prose):
            body.append(Passage(text, section, cites))
    return body


def _in_sections(paragraphs: Sequence[Paragraph]) -> list[tuple[str, Paragraph]]:
    """Joins what the end of a column has cut in two, and gives each paragraph its heading."""
    section, is_left_out, placed = "", False, list[tuple[str, Paragraph]]()
    for paragraph in paragraphs:
        text = paragraph.text[:_LONGEST]
        if HEADING.match(text) or text.startswith("[1] "):
            section, is_left_out = "", True
        elif is_left_out and not section and text[:1] in "[(0123456789":
            continue  # an entry whose title is bold
        elif (paragraph.heading or paragraph.starts_body) and _HEADING.fullmatch(text):
            is_title = not placed and not section and not paragraph.starts_body
            section = "" if is_title and paragraph.role != "section" else clean(text)
            is_left_out = bool(_NOT_RESEARCH.match(text))
        elif not is_left_out:
            last = placed[-1][1] if placed else None
            if last and text[:1].islower() and not last.is_finished and last.has_size_of(paragraph):
                text = f"{last.text} {text}"[:_LONGEST]
                paragraph = replace(paragraph, keys=placed.pop()[1].keys + paragraph.keys)
            placed.append((section, replace(paragraph, text=text)))
    return placed


class _Marks:
    """Finds the references that a paragraph cites: by key, label, number, or author and year."""

    def __init__(self, references: Sequence[Reference], body: str) -> None:
        if not any(entry.label for entry in references):  # Word and Markdown number a list unseen
            references = [Reference(str(n), entry.text) for n, entry in enumerate(references, 1)]
        self._labelled = {entry.label: entry.text for entry in reversed(references)}
        self._dated: dict[tuple[str, str], str] = {}
        """By name and year, the entry in which that name comes earliest."""
        names = [(name, text) for _, text in references for name in _WORD.finditer(text[:45])]
        for name, text in sorted(names, key=lambda pair: pair[0].start()):
            for year, letter in re.findall(rf"\b({_YEAR})([a-z]?)\b", text):
                for written in (year, year + letter):
                    self._dated.setdefault((match_key(name[0]), written), text)
        # A manuscript has one style. Numbers in any other are equations, footnotes or list items.
        counts = [len(self._numbered(style, body)) for style in _NUMBER_STYLES]
        least = max(max(counts) / 2, len(set(self._by_author(body))), 1)
        is_common = [count >= least for count in counts]
        self._style = _NUMBER_STYLES[is_common.index(True)] if any(is_common) else None

    def cited_by(self, paragraph: Paragraph) -> tuple[str, ...]:
        text = paragraph.text
        labels = [label for group in _LABELS.findall(text) for label in re.split("[,;]", group)]
        labels = [label.replace(" ", "") for label in labels if not label.strip().isdecimal()]
        labels += self._numbered(self._style, text) if self._style else []
        keys = [key.lower() for key in (*paragraph.keys, *labels) if key]
        entries = [self._labelled[key] for key in keys if key in self._labelled]
        entries += [] if self._style else self._by_author(text)
        return tuple(dict.fromkeys(entries))

    def shown(self, text: str) -> str:
        return RAISED.sub(r" [\1]" if self._style is RAISED else "", text)

    def _numbered(self, style: re.Pattern[str], text: str) -> list[str]:
        """The distinct labels. A group with a number that no entry has is no citation: "[0, 1]"."""
        labels = []
        for group in style.findall(text):
            numbers: list[str] = []
            for part in re.split("[,;]", group):
                first, *_, last = map(int, re.findall(r"\d+", part) * 2)
                numbers += map(str, range(first, min(last, first + _LONGEST_RANGE) + 1))
            if all(number in self._labelled for number in numbers):
                labels += numbers
        return list(dict.fromkeys(labels))

    def _by_author(self, text: str) -> list[str]:
        entries = []
        for mark in _AUTHOR_YEAR.finditer(text):
            names = [match_key(re.sub(r"['\u2019]s$", "", name)) for name in _WORD.findall(mark[0])]
            for year in re.findall(rf"{_YEAR}[a-z]?", mark["years"]):
                keys = ((name, written) for name in names for written in (year, year[:4]))
                entries += [self._dated[key] for key in keys if key in self._dated][:1]
        return entries
