"""Reads a PDF, by rebuilding its paragraphs from the places and sizes of its lines."""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from raysys.corpus.clean.text import match_key
from raysys.corpus.manuscripts.manuscript import Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.paragraphs import Paragraph, is_label, opens_part
from raysys.corpus.manuscripts.reference_list import HEADING, ListLine, entries
from raysys.corpus.manuscripts.typesetting import LineJoiner, repaired
from raysys.errors import UserError

MAX_PAGES = 500
MAX_SECONDS = 60
_FRONT_PAGES, _BODY_PAGES = 8, 60
_COVER_WORDS = 500
_MASTHEAD = re.compile(r"(?i)journal ?homepage|j o u r n a l h o m e")


class Line(NamedTuple):
    page: int
    text: str
    left: float
    right: float
    y: float
    size: float
    bold: bool


def read(path: Path, folder: SourceFolder) -> Manuscript:
    content = _extracted(path)
    if content.get("fault") == "encrypted":
        return Manuscript(obstacle="is encrypted (save a copy without the password)")
    if content.get("fault") == "long":
        raise UserError(f"has more than {MAX_PAGES} pages: give a part of it.")
    if content.get("fault"):
        raise UserError("is damaged or is not a PDF: save or download it again.")
    pages = [
        [line for row in rows if (line := Line(int(number), repaired(row[0]), *row[1:])).text]
        for number, rows in content["pages"].items()
    ]
    lines = _without_running_heads(pages)
    front = [line for line in lines if line.page < _FRONT_PAGES]
    text = "".join(line.text for line in front)
    join = LineJoiner("\n".join(content["texts"]).replace("\ufffe", "-\n"))
    manuscript = outlined(list(_paragraphs(front, join)), content["title"])
    if start := _page_after_cover(front):
        paper = [line for line in front if line.page >= start]
        uncovered = outlined(list(_paragraphs(paper, join)), content["title"])
        if manuscript.guessed or not uncovered.guessed:  # else the "cover" has the abstract
            manuscript = uncovered
    letters = sum(map(str.isalpha, text))
    if not manuscript.abstract and letters < max(20 * len(pages), len(text) / 3):
        return Manuscript(obstacle="has no readable text, and may be a scan")
    if len(content["texts"]) > _BODY_PAGES:
        folder.unread[f"the text after page {_BODY_PAGES}"] = "past the limit"
    body = _paragraphs([line for line in lines if start <= line.page < _BODY_PAGES], join)
    references = entries(list(_list_lines(lines)), join)
    return replace(manuscript, references=references, paragraphs=list(body))


def _extracted(path: Path) -> dict[str, Any]:
    script = str(Path(__file__).with_name("pdf_lines.py"))
    command = [sys.executable, "-P", script, str(path), str(MAX_PAGES), str(_BODY_PAGES)]
    command.append(HEADING.pattern)
    try:
        done = subprocess.run(command, capture_output=True, timeout=MAX_SECONDS, check=True)
    except subprocess.SubprocessError:
        raise UserError(
            "is damaged, or takes too much time or memory to read: print it to a new PDF."
        ) from None
    return dict(json.loads(done.stdout))


def _page_after_cover(lines: list[Line]) -> int:
    """Finds where the paper starts, if an archive has put a page or two before it, or gives 0.

    Such a page opens with a title that the cover repeats, or that is larger than all on the cover.
    """
    body = _usual_size(lines)
    for page in (1, 2):
        cover = [line for line in lines if line.page < page]
        top = sorted((line for line in lines if line.page == page), key=lambda line: line.y)[:12]
        size = max((line.size for line in top), default=0)
        title = " ".join(line.text for line in top if line.size == size)
        text = " ".join(line.text for line in cover)
        if size > 1.15 * body and len(title.split()) > 3 and len(text.split()) < _COVER_WORDS:
            is_largest = all(line.size < size for line in cover)
            if is_largest or match_key(title) in match_key(text):
                return page
    return 0


def _without_running_heads(pages: list[list[Line]]) -> list[Line]:
    """Drops page numbers, and lines at the top or foot that another page has in the same place."""

    def key(line: Line) -> tuple[str, int]:
        return re.sub(r"[\d\s]+", "", line.text), round(line.y / 4)

    edges, large = set(), 1.4 * _usual_size([line for lines in pages for line in lines])
    for lines in filter(None, pages):
        top, foot = min(line.y for line in lines), max(line.y for line in lines)
        small = (line for line in lines if line.size < large or line.text.isdigit())
        edges |= {line for line in small if line.y < top + 14 or line.y > foot - 14}
    seen = Counter(key for _, key in {(line.page, key(line)) for line in edges})
    dropped = {
        line
        for line in edges
        if line.text.isdigit() or (seen[key(line)] > 1 and not is_label(line.text))
    }
    return [line for lines in pages for line in lines if line not in dropped]


def _usual_size(lines: list[Line]) -> float:
    sizes = Counter[float]()
    for line in lines:
        sizes[line.size] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=10)


def _is_below(line: Line, above: Line) -> bool:
    overlaps = line.left < above.right and above.left < line.right
    return line.page == above.page and line.y > above.y + 1 and overlaps


def _leading(lines: list[Line]) -> float:
    """The usual distance between lines, as a multiple of their size."""
    steps = Counter(
        round((line.y - above.y) / line.size, 1)
        for above, line in pairwise(lines)
        if _is_below(line, above) and len(above.text) > 40 and line.size
    )
    return max(steps, key=steps.__getitem__, default=1.2)


def _paragraphs(lines: list[Line], join: LineJoiner) -> Iterator[Paragraph]:
    body, leading = _usual_size(lines), _leading(lines)
    blocks: list[list[Line]] = []
    for line in lines:
        if blocks and _goes_on(blocks[-1], line, leading, body):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    for place, block in enumerate(blocks := _title_first(blocks, body)):
        text, size = join([line.text for line in block]), _usual_size(block)
        stands_out = all(line.bold for line in block) or size > 1.15 * body or text.isupper()
        heading = stands_out and len(block) < 4 and len(text) < 200 and not text.endswith(".")
        before = blocks[place - 1] if place else block
        is_journal = any(_MASTHEAD.match(after[0].text) for after in blocks[place + 1 : place + 2])
        role = "banner" if is_journal else ""
        yield Paragraph(text, size, heading, role, _is_apart(block, before, leading))


def _title_first(blocks: list[list[Line]], body: float) -> list[list[Line]]:
    """Moves up large type that is drawn after the first page's text, but stands above it."""
    long = [place for place, block in enumerate(blocks) if not block[0].page and len(block) > 3]
    top = min((blocks[place][0].y for place in long), default=0)
    later = [block for block in blocks[min(long, default=len(blocks)) :] if not block[0].page]
    large = [block for block in later if block[0].size > 1.3 * body and not is_label(block[0].text)]
    late = [block for block in large if block[0].y < top]
    return late + [block for block in blocks if block[0].page or block not in late]


def _goes_on(block: list[Line], line: Line, leading: float, body: float) -> bool:
    """Whether a line belongs to the paragraph above it."""
    above = block[-1]
    small_capitals = above.text.isupper() and line.text.isupper()
    if (
        not _is_below(line, above)
        or abs(line.size - above.size) > (0.22 if small_capitals else 0.06) * above.size
        or opens_part(line.text)
        or (len(block) == 1 and is_label(above.text))
    ):
        return False
    step, in_sentence = line.y - above.y, line.text[0].islower()
    if above.size > 1.15 * body and len(block) < 4:  # a title's lines are centred and far apart
        return step < max(1.9, 1.1 * leading) * above.size and line.bold == above.bold
    usual = above.y - block[-2].y if len(block) > 1 else max(leading, 1.2) * line.size
    if in_sentence:
        return step < max(1.5 * usual, 2.5 * line.size)
    width = _right([*block[-3:], line]) - min(above.left, line.left)
    is_short = above.right - above.left < 0.75 * width
    ended = above.text.endswith((".", "?", "!"))
    is_heading = len(block) < 3 and block[0].bold and not opens_part(block[0].text)
    if line.bold != above.bold and (is_short or ended or is_heading):
        return False
    is_indented = len(block) > 1 and line.left > above.left + 0.6 * line.size
    return step < 1.25 * usual and not (ended and (is_short or is_indented))


def _is_apart(block: list[Line], before: list[Line], leading: float) -> bool:
    """Whether a paragraph is in another column, far below the one before, or of another width."""
    first, above = block[0], before[-1]
    if not _is_below(first, above._replace(right=_right(before))):
        return True
    if first.y - above.y > (leading + 1.3) * first.size:
        return True
    if min(len(block), len(before)) < 3:
        return False
    left_shift, right_shift = block[1].left - before[1].left, _right(block) - _right(before)
    return abs(left_shift) > first.size or abs(right_shift) > 8 * first.size


def _right(lines: list[Line]) -> float:
    return max(line.right for line in lines)


def _list_lines(lines: list[Line]) -> Iterator[ListLine]:
    """Prepares the lines from the first heading of references on, a column at a time."""
    starts = [place for place, line in enumerate(lines) if HEADING.match(line.text)]
    for start, end in pairwise([*(starts or [0]), len(lines)]):
        size = _usual_size(lines[start + 1 : min(end, start + 30)]) if starts else 0
        columns: list[list[Line]] = []
        for line in lines[start:end]:
            if not columns or line.page != columns[-1][-1].page or line.y < columns[-1][-1].y - 20:
                columns.append([])
            columns[-1].append(line)
        for column in columns:
            column = [line for line in column if line.size > 0.8 * size or is_label(line.text)]
            following = column[1:] + column[-1:]
            for line, below, first in zip(column, following, _entry_starts(column), strict=True):
                is_large = line.size > 1.15 * size > 0
                heading = is_large and len(line.text) > 3 and line.text[0].isupper()
                ends_title = line.bold and not below.bold and line.text[-1].isalpha()
                stop = "." if ends_title and not is_label(line.text) else ""
                yield ListLine(line.text + stop, heading, first)


def _entry_starts(column: list[Line]) -> list[bool | None]:
    """Whether each line starts an entry, by hanging indents or else by the space above it."""
    margins = Counter(round(line.left) for line in column if len(line.text) > 5).most_common(4)
    indents = [
        (min(m, n), outer) for outer, m in margins for inner, n in margins if 4 < inner - outer < 60
    ]
    count, margin = max(indents, default=(0, 0))
    if count > len(column) / 10:
        return [line.left < margin + 3 for line in column]
    steps = [line.y - above.y for above, line in pairwise(column)]
    downward = sorted(step for step in steps if step > 3)
    wide = 1.2 * downward[len(downward) // 5] if downward else 0
    if sum(step > wide for step in downward) > len(downward) / 8:
        return [None, *(step > wide for step in steps)]
    return [None] * len(column)
