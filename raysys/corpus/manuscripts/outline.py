"""Finds the title and the abstract among a manuscript's paragraphs, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from raysys.corpus.clean.text import MAX_TEXT, match_key, with_subtitle
from raysys.corpus.manuscripts.body import RAISED
from raysys.corpus.manuscripts.manuscript import Manuscript
from raysys.corpus.manuscripts.paragraphs import (
    AFTER,
    CAPTION,
    LABELS,
    PART,
    TITLE_LABEL,
    Paragraph,
    is_label,
    opens_part,
)
from raysys.corpus.manuscripts.reference_list import HEADING, ListLine, entries

_FRONT = 400
_MOST_WORDS = 800
_MOST_SKIPPED = 20
_MOST_BEFORE_SUMMARY = 120
_NO_LABEL = Paragraph("")
_COUNT_OR_PAGE = re.compile(r"(?i)[\W\d]{0,300}\d(?: words\W*)?$|[ivx]+$")
_BANNER = re.compile(
    r"(?i)(?:(?:original|research|review|regular|full|short|technical|brief|open) )*"
    r"(?:article|paper|research|letter|report|communication|access|manuscript|draft|title page"
    r"|cover page|graphical abstract|highlights|preprint|proposal|confidential)s?"
    r"(?: open(?: access)?)?\W*$|running (?:head|title)|arxiv:|https?:|doi\b|chapter \d+$"
    r"|(?:\S+ ){0,4}(?:(?:journal|transactions|conference) (?:of|on)|proceedings)\b|\S*\d{3}\S*$"
    r"|submitted (?:to|for)|(?:published|accepted|under review) (?:as|in|at|for)|to appear"
    r"|(?:draft|preprint|version)\b.*\d|.*(?:\bvol(?:\.|ume)? ?\d|\bissn\b|©|\S@\S+\.\w)"
)


def outlined(paragraphs: Sequence[Paragraph], stated_title: str = "") -> Manuscript:
    """`stated_title` is from the file's metadata, and counts only if the text shows it too."""
    front = [replace(p, text=RAISED.sub("", p.text[:MAX_TEXT])) for p in paragraphs[:_FRONT]]
    marked = _marked_abstract(front)
    place, abstract = marked or _opening(front)
    title = _title(front[:place], stated_title, front[place].size if place < len(front) else 0)
    references = entries([ListLine(p.text, p.heading, True) for p in paragraphs], " ".join)
    return Manuscript(title, abstract, references, paragraphs, guessed=not marked)


def with_title(title: str, paragraphs: list[Paragraph]) -> list[Paragraph]:
    """Puts a stated title first. With none, a heading before any other is no section's."""
    if title:
        return [Paragraph(title, role="title"), *paragraphs]
    for place, paragraph in enumerate(paragraphs):
        if paragraph.role == "section":
            first = replace(paragraph, role="")
            return [*paragraphs[:place], first, *paragraphs[place + 1 :]]
        if paragraph.heading or paragraph.role == "title":
            break
    return paragraphs


def _title(front: list[Paragraph], stated: str, body_size: float) -> str:
    for place, paragraph in enumerate(front):
        if label := TITLE_LABEL.match(paragraph.text):
            following = front[place + 1].text if place + 1 < len(front) else ""
            return paragraph.text[label.end() :] or following
    possible = [place for place, paragraph in enumerate(front) if _may_be_title(paragraph)]
    if not possible:
        return ""

    def merit(place: int) -> tuple[bool, bool, float, bool]:
        paragraph = front[place]
        banner = paragraph.role == "banner" or bool(_BANNER.match(paragraph.text))
        is_stated = paragraph.words > 3 and match_key(paragraph.text) == match_key(stated)
        # A journal's name is short, and may be larger than the title.
        weight = {1: 0.6, 2: 0.75, 3: 0.9}.get(paragraph.words, 1)
        size = body_size + (paragraph.size - body_size) * weight**2
        marked = paragraph.role == "title" or (is_stated and paragraph.size > 1.15 * body_size > 0)
        return not banner, marked, round(size), paragraph.heading

    best = max(possible, key=merit)
    title = front[best].text
    for paragraph in front[best + 1 : best + 3]:
        if paragraph.role == "subtitle":
            return with_subtitle(title, paragraph.text)
        if not (title.endswith(":") or paragraph.role == front[best].role == "title"):
            break
        title += " " + paragraph.text
    return title


def _may_be_title(paragraph: Paragraph) -> bool:
    text, is_short = paragraph.text, paragraph.words <= 45 and len(paragraph.text) < 400
    return is_short and len(re.findall(r"[^\W\d]", text)) > 2 and not is_label(text)


def _marked_abstract(front: list[Paragraph]) -> tuple[int, str] | None:
    """Returns the place and the text of an abstract that has a label or a style."""
    body = _body_start(front)
    ends = (len(front), min(body, _running_text(front)))  # a later "Summary" is a section
    for pattern, end in zip(LABELS, ends, strict=True):
        for place, paragraph in enumerate(front[:end]):
            label = pattern.match(paragraph.text)
            if label and _is_labelled(paragraph, label):
                rest = paragraph.text[label.end() :]
                first = [Paragraph(rest, paragraph.size, role=paragraph.role)] if rest else []
                abstract = Paragraph(_joined(first + front[place + 1 :], paragraph))
                if abstract.is_prose or (place < body and abstract.words > 2):
                    return place, abstract.text
            elif paragraph.role == "abstract":
                return place, _joined(front[place:])
    return None


def _opening(front: list[Paragraph]) -> tuple[int, str]:
    """Finds an abstract that nothing marks: the first long paragraph before any section."""
    body = _body_start(front)
    for place, paragraph in enumerate(front[: body + 1]):
        if HEADING.match(paragraph.text):
            break
        if PART.match(paragraph.text):
            whole = _joined(front[place:])
            if re.search(r"(?i)\bconclusions?:", whole):
                return place, whole
        if place < body and paragraph.is_prose:
            # In a whole paper, the next paragraph may already be the body. A note is all abstract.
            is_note = sum(p.words for p in front) < _MOST_WORDS and not paragraph.apart
            if paragraph.is_finished and not is_note:
                return place, paragraph.text
            return place, _joined([replace(paragraph, heading=False), *front[place + 1 :]])
    return body, ""


def _body_start(front: list[Paragraph]) -> int:
    for place, (paragraph, following) in enumerate(pairwise(front)):
        is_section = paragraph.role == "section" and not opens_part(paragraph.text)
        if paragraph.starts_body or (is_section and following.is_prose):
            return place
    return len(front)


def _running_text(front: list[Paragraph]) -> int:
    """The place after which a summary is a section, as several paragraphs of prose precede it."""
    lengths = []
    for place, paragraph in enumerate(front):
        if paragraph.is_prose:
            lengths.append(paragraph.words)
            if len(lengths) > 1 and sum(lengths) > _MOST_BEFORE_SUMMARY:
                return place + 1
    return len(front)


def _is_labelled(paragraph: Paragraph, label: re.Match[str]) -> bool:
    """Rules out the title "Abstract Interpretation", a word count and a table of contents."""
    rest = paragraph.text[label.end() :]
    if paragraph.role == "title" or _COUNT_OR_PAGE.match(rest):
        return False
    is_sentence = paragraph.words >= 20 or rest.endswith(".") or bool(PART.match(rest))
    return is_sentence or not label["bare"]


def _joined(following: list[Paragraph], label: Paragraph = _NO_LABEL) -> str:
    """Joins paragraphs up to whatever ends an abstract, passing over footnotes and side bars."""
    taken: list[Paragraph] = []
    parts: list[str] = []
    heading, skipped = "", 0
    for paragraph in following:
        text = paragraph.text
        is_open = bool(parts) and not re.search("conclusion|interpretation", " ".join(parts))
        if (parts or not taken) and (name := _part_name(paragraph, parts, is_open, label)):
            parts.append(name.lower())
            skipped = 0
            if text.rstrip(" :.") == name:
                heading = f"{name}: "
                continue
        elif paragraph.starts_body or HEADING.match(text) or (taken and PART.fullmatch(text)):
            break
        elif _interrupts(paragraph, taken, bool(heading), bool(skipped)):
            skipped += 1
            is_whole = bool(taken) and taken[-1].is_finished and not is_open
            if is_whole or skipped > _MOST_SKIPPED or (paragraph.heading and not paragraph.apart):
                break
            continue
        taken.append(replace(paragraph, text=heading + text))
        heading, skipped = "", 0
        if sum(p.words for p in taken) > _MOST_WORDS:  # nothing marks its end
            taken, parts = taken[:1], parts[:1]
            break
    return "" if parts == ["introduction"] else " ".join(p.text for p in taken)


def _part_name(paragraph: Paragraph, parts: list[str], is_open: bool, label: Paragraph) -> str:
    """Returns a label such as "Methods" if it belongs to a structured abstract, not to the body."""
    is_lower = paragraph.heading and not paragraph.apart and paragraph.size < label.size
    name = paragraph.text.rstrip(" :.") if is_open and is_lower else ""
    if part := PART.match(paragraph.text):
        name = part[1]
    is_section = name.lower() == "introduction" and paragraph.heading
    if paragraph.starts_body and (parts or (is_section and paragraph.size >= label.size > 0)):
        return ""
    return "" if name.lower() in parts or AFTER.match(paragraph.text) else name


def _interrupts(
    paragraph: Paragraph, taken: list[Paragraph], is_headed: bool, in_gap: bool
) -> bool:
    """Whether a paragraph is no part of the abstract that has been `taken` so far."""
    text = paragraph.text
    is_aside = paragraph.heading or bool(AFTER.match(text) or CAPTION.match(text))
    if not taken:
        return is_aside
    first, last = taken[0], taken[-1]
    goes_on = text[0].islower() or (paragraph.apart and paragraph.is_prose)
    if goes_on and not last.is_finished and paragraph.has_size_of(last):
        return False  # the end of a column or a page has cut a sentence
    if is_aside or is_headed:
        return is_aside
    has_label = any(label and not label["bare"] for label in (p.match(text) for p in LABELS))
    is_alike = paragraph.role == first.role and paragraph.has_size_of(first)
    return in_gap or paragraph.apart or has_label or not is_alike
