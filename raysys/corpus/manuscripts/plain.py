"""Reads a plain-text manuscript, whose paragraphs may be one line each or wrapped."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from raysys.corpus.manuscripts.manuscript import Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.paragraphs import Paragraph, is_label, opens_part
from raysys.corpus.manuscripts.reference_list import ListLine, entries
from raysys.corpus.manuscripts.typesetting import LineJoiner
from raysys.errors import UserError

_RULE = re.compile(r"[-=_*~]{3,}")
_SECTION = re.compile(r"(?:\d{1,2}(?:\.\d)*|[IVX]{1,4})\.? +[A-Z][^.,]{2,60}|[A-Z]{4}[A-Z ]{0,50}")
_TITLE_WORDS = re.compile(
    r"^\S+$| (?:of|for|in|on|with|the|via)\b|(?:[st]ion|ment|ity|ic|[dlkm]e?s|\w{4}ing)\b"
)
_OPEN_END = re.compile(r"(?i)(?:[:,-]|\b(?:of|for|and|in|on|with|the|an?|to|via|from|by|using))$")
_WIDEST_WRAP = 135
_SHORTEST_NOTE = 5
_MOST_LINES = 10_000


def read(path: Path, folder: SourceFolder) -> Manuscript:
    text = folder.text(path)
    if text.count("\0") > len(text) / 100:
        raise UserError("is not text: check that it is of the kind that its name says.")
    lines = [" ".join(line.split()).lstrip("# ") for line in text.split("\n")]
    lines = ["" if _RULE.fullmatch(line) else line for line in lines]
    lengths = sorted(len(line) for line in lines if len(line) > 30)
    width = lengths[len(lengths) * 3 // 4] if lengths else 0
    wrapped = width <= _WIDEST_WRAP and any(line[:1].islower() for line in lines)
    join = LineJoiner(text)
    paragraphs = list(_paragraphs(lines[:_MOST_LINES], width if wrapped else 0, join))
    manuscript = outlined(paragraphs)
    if not manuscript.abstract and len(paragraphs) == 1 and paragraphs[0].words >= _SHORTEST_NOTE:
        return Manuscript(abstract=paragraphs[0].text)
    listed = [ListLine(line, first=None if wrapped else True) for line in lines if line]
    return replace(manuscript, references=entries(listed, join))


def _paragraphs(lines: list[str], width: int, join: LineJoiner) -> Iterator[Paragraph]:
    blocks: list[list[str]] = []
    above = ""
    for line in lines:
        if line and above and width and _goes_on(blocks[-1], line, width, len(blocks) < 5):
            blocks[-1].append(line)
        elif line:
            blocks.append([line])
        above = line
    labelled = False
    for block in blocks:
        text = join(block)
        # Before the first label, such lines are the title and the authors' addresses.
        yield Paragraph(text, heading=labelled and bool(_SECTION.fullmatch(text)))
        labelled = labelled or opens_part(text)


def _goes_on(block: list[str], line: str, width: int, may_be_title: bool) -> bool:
    above = block[-1]
    if opens_part(line) or (len(block) == 1 and is_label(above)):
        return False
    starts_section = _SECTION.fullmatch(line) and above.endswith(".") and line[0].isdigit()
    if starts_section or (len(block) == 1 and above[0].isdigit() and _SECTION.fullmatch(above)):
        return False
    if line[0].islower() or _OPEN_END.search(above[-9:]):
        return True
    if may_be_title and len(block) < 3 and "." not in " ".join(block):
        is_name = not _TITLE_WORDS.search(line) or re.search(r"[,@\d]|Univ|Depart|Instit", line)
        return len(above) > 0.5 * width and not is_name
    return len(above) > 0.7 * width or not above.endswith((".", "?", "!"))
