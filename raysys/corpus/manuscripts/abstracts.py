"""Finds the abstract among a manuscript's first paragraphs."""

import re
from dataclasses import replace
from itertools import pairwise

from raysys.corpus.manuscripts.paragraphs import AFTER, CAPTION, LABELS, PART, Paragraph, opens_part
from raysys.corpus.manuscripts.reference_list import HEADING

_LONGEST = 800
_MOST_SKIPPED = 20
_MOST_BEFORE_SUMMARY = 120
_NO_LABEL = Paragraph("")
_COUNT_OR_PAGE = re.compile(r"(?i)[\W\d]{0,300}\d(?: words\W*)?$|[ivx]+$")


def marked_abstract(front: list[Paragraph]) -> tuple[int, str] | None:
    """Returns the place and the text of an abstract that has a label or a style."""
    body = _body_start(front)
    for label, searched in zip(
        LABELS, (front, front[: min(body, _running_text(front))]), strict=True
    ):
        for place, paragraph in enumerate(searched):
            found = label.match(paragraph.text)
            if found and _is_labelled(paragraph, found):
                rest = paragraph.text[found.end() :]
                first = [Paragraph(rest, paragraph.size, role=paragraph.role)] if rest else []
                text = _joined(first + front[place + 1 :], paragraph)
                if Paragraph(text).words > 2 if place < body else Paragraph(text).is_prose:
                    return place, text
            elif paragraph.role == "abstract":
                return place, _joined(front[place:], _NO_LABEL)
    return None


def opening(front: list[Paragraph]) -> tuple[int, str]:
    """Finds an abstract that nothing marks: the first long paragraph before any section."""
    body = _body_start(front)
    for place, paragraph in enumerate(front[: body + 1]):
        if HEADING.match(paragraph.text):
            break
        if PART.match(paragraph.text):
            whole = _joined(front[place:], _NO_LABEL)
            if re.search(r"(?i)\bconclusions?:", whole):
                return place, whole
        if place < body and paragraph.is_prose:
            # In a whole paper, the next paragraph may already be the body. A note is all abstract.
            is_note = sum(p.words for p in front) < _LONGEST and not paragraph.apart
            if paragraph.is_finished and not is_note:
                return place, paragraph.text
            return place, _joined(
                [replace(paragraph, heading=False), *front[place + 1 :]], _NO_LABEL
            )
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
    return (
        not label["bare"] or paragraph.words >= 20 or rest.endswith(".") or bool(PART.match(rest))
    )


def _joined(following: list[Paragraph], label: Paragraph) -> str:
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
        elif not (taken and _ends_sentence_of(paragraph, taken[-1])) and (
            _is_aside(paragraph)
            or (taken and not heading and (skipped or _differs(paragraph, taken[0])))
        ):
            skipped += 1
            is_whole = bool(taken) and taken[-1].is_finished and not is_open
            if is_whole or skipped > _MOST_SKIPPED or (paragraph.heading and not paragraph.apart):
                break
            continue
        taken.append(replace(paragraph, text=heading + text))
        heading, skipped = "", 0
        if sum(p.words for p in taken) > _LONGEST:  # nothing marks its end
            taken, parts = taken[:1], parts[:1]
            break
    return "" if parts == ["introduction"] else " ".join(p.text for p in taken)


def _part_name(paragraph: Paragraph, parts: list[str], is_open: bool, label: Paragraph) -> str:
    """Returns a label such as "Methods" if it belongs to a structured abstract, not to the body."""
    found = PART.match(paragraph.text)
    is_own = is_open and paragraph.heading and not paragraph.apart and paragraph.size < label.size
    name = found[1] if found else paragraph.text.rstrip(" :.") if is_own else ""
    if paragraph.starts_body and (
        parts
        or (
            name.lower() == "introduction"
            and paragraph.heading
            and paragraph.size >= label.size > 0
        )
    ):
        return ""
    return "" if name.lower() in parts or AFTER.match(paragraph.text) else name


def _ends_sentence_of(paragraph: Paragraph, before: Paragraph) -> bool:
    """Whether a paragraph is the rest of one that the end of a column or a page has cut."""
    goes_on = paragraph.text[0].islower() or (paragraph.apart and paragraph.is_prose)
    return goes_on and not before.is_finished and paragraph.has_size_of(before)


def _is_aside(paragraph: Paragraph) -> bool:
    return paragraph.heading or bool(AFTER.match(paragraph.text) or CAPTION.match(paragraph.text))


def _differs(paragraph: Paragraph, first: Paragraph) -> bool:
    labels = (label.match(paragraph.text) for label in LABELS)
    return (
        paragraph.apart
        or paragraph.role != first.role
        or not paragraph.has_size_of(first)
        or any(found and not found["bare"] for found in labels)
    )
