"""Reads a manuscript from its paragraphs, whatever its format."""

import re
from collections.abc import Sequence
from dataclasses import replace

from raysys.corpus.clean.text import MAX_TEXT, match_key, with_subtitle
from raysys.corpus.manuscripts.abstracts import marked_abstract, opening
from raysys.corpus.manuscripts.manuscript import Manuscript
from raysys.corpus.manuscripts.paragraphs import TITLE_LABEL, Paragraph, is_label
from raysys.corpus.manuscripts.reference_list import ListLine, entries

_FRONT = 400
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
    front = [replace(p, text=p.text[:MAX_TEXT]) for p in paragraphs[:_FRONT]]
    marked = marked_abstract(front)
    place, abstract = marked or opening(front)
    title = _title(front[:place], stated_title, front[place].size if place < len(front) else 0)
    references = entries([ListLine(p.text, p.heading, True) for p in paragraphs], " ".join)
    return Manuscript(title, abstract, references, guessed=not marked)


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
        if found := TITLE_LABEL.match(paragraph.text):
            following = front[place + 1].text if place + 1 < len(front) else ""
            return paragraph.text[found.end() :] or following
    possible = [
        place
        for place, p in enumerate(front)
        if p.words <= 45
        and len(p.text) < 400
        and len(re.findall(r"[^\W\d]", p.text)) > 2
        and not is_label(p.text)
    ]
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
