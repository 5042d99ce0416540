"""Finds a manuscript's list of references, and splits it into entries."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

HEADING = re.compile(
    r"(?:(?:\d{1,2}|[IVX]{1,4})[.)]? ?)?\W{0,2}(?=[A-Z参])"
    r"(?i:r ?eferences?(?: (?:and notes|cited|list))?"
    r"|bibliograph(?:y|ie)|(?:literature|works) cited|cited literature|notes and references"
    r"|références|referencias|literatur(?:verzeichnis)?|参考文献):?$"
)
_AFTER = re.compile(
    r"(?=[A-Z])(?i:appendi(?:x|ces)|supplementa(?:ry|l) \w+|supporting information"
    r"|acknowledge?ments?|figure (?:legends|captions)|tables$|figures$|author biograph\w+)"
    r"|(?:Fig(?:ure|\.)|Table) ?1[.:]"
)
_NUMBER = re.compile(
    r"[\[(](\d{1,4})[\])]\.?\s*|(\d{1,4})(?:[.)]\s*(?=\D|$)|\s*(?=[A-Z][^A-Z\d])|\s+(?=[A-Z])|$)"
)
_KEY = re.compile(r"\[[^\W\d][^\]]{0,40}\d\d[a-z]?\]\s*")
_DATED = re.compile(r"\b(?:1[6-9]|20)\d\d[a-z]?\b|\b10\.\d{4}|(?i:arxiv|https?:|in press|n\.d\.)")
_AUTHOR = re.compile(
    r"(?:(?:van|von|de[rnl]?) )*[^\W\da-z][\w'\u2019.-]*,? (?:[^\W\da-z]|and |et al)|[\u2014_]{2}"
)
_LONGEST = 1_500


class Reference(NamedTuple):
    label: str
    """What the text cites it by: its number, label or key, in lower case. It may have none."""
    text: str


class ListLine(NamedTuple):
    text: str
    heading: bool = False
    first: bool | None = None
    """Whether the layout shows that it starts an entry. None if the layout does not tell."""


def entries(lines: Sequence[ListLine], join: Callable[[list[str]], str]) -> list[Reference]:
    """Reads the list under each heading, or with no heading, a last list that starts at [1]."""
    starts = [place + 1 for place, line in enumerate(lines) if HEADING.match(line.text)]
    starts = starts or [place for place, line in enumerate(lines) if line.text[:4] == "[1] "][-1:]
    references = []
    for start, end in pairwise([*starts, len(lines)]):
        for label, group in _split(_until_next_part(lines[start:end])):
            if _DATED.search(text := join(group)) and len(text) > 15:
                references.append(Reference(label, text[:_LONGEST]))
    return references


def _until_next_part(lines: Sequence[ListLine]) -> Sequence[ListLine]:
    for place, line in enumerate(lines):
        short = len(line.text) < 60 and not _DATED.search(line.text)
        if line.heading or (_AFTER.match(line.text) and (short or line.text[:3] in ("Fig", "Tab"))):
            return lines[:place]
    return lines


def _split(lines: Sequence[ListLine]) -> list[tuple[str, list[str]]]:
    """Returns each entry's label and lines."""
    numbered = any(_number(line.text) == 1 for line in lines[:3])
    keyed = any(_KEY.match(line.text) for line in lines[:2])
    groups: list[tuple[str, list[str]]] = []
    last = 0
    for line in lines:
        text = line.text
        if numbered:
            first = last < _number(text) <= last + (3 if text[0] == "[" or line.first else 1)
            if first:
                last, text = _number(text), _NUMBER.sub("", text, count=1)
        elif keyed:
            first = bool(_KEY.match(text) or (line.first and text[0] == "["))
        elif line.first is None:
            first = not groups or (_is_whole(groups[-1][1]) and bool(_AUTHOR.match(text)))
        else:
            first = line.first
        if first:
            key = text[1:].partition("]")[0].replace(" ", "").lower() if keyed else ""
            groups.append((str(last) if numbered else key, []))
        if groups and text and len(groups[-1][1]) < 20:
            groups[-1][1].append(text)
    return groups


def _number(text: str) -> int:
    match = _NUMBER.match(text)
    return int(match[1] or match[2]) if match else 0


def _is_whole(lines: list[str]) -> bool:
    ended = re.search(r"(?:[\d)a-z]\.|\d|://\S+)$", lines[-1][-200:])
    return bool(ended) and any(map(_DATED.search, lines))
