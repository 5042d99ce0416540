"""Prints a PDF's lines of text as JSON, with their places and type.

It is run as a script, and imports nothing from the package. PDFium is not thread-safe, and a small
PDF can unpack to any size, so it gets a process whose time and memory are limited.
"""

import ctypes
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

_MEMORY, _CPU_SECONDS = 10**9, 15
_LIST_PAGES = 30
_BOLD = re.compile(rb"(?i)bold|black|demi|medi|heavy|cmbx|sfbx|ssbx|cmb\d|[.-]BI?(?:\+|$)|TB$")
_CITATION = re.compile(r"(?<=[a-z]{3})([.,;]?) (\d[\d,\u2013-]{0,40})$")
_WORD = re.compile(r"[^ \r\n\t\xa0\x02]+\x02?")


class Word(NamedTuple):
    text: str
    left: float
    right: float
    y: float
    """The baseline, from the top down."""
    size: float
    bold: bool


def _words(page: Any) -> Iterator[Word]:
    """Yields the upright words in the order in which they are drawn, which is that of reading."""
    matrix, box, font = pdfium.FS_MATRIX(), pdfium.FS_RECTF(), ctypes.create_string_buffer(128)
    x, y = ctypes.c_double(), ctypes.c_double()
    codes = (pdfium.FPDFText_GetUnicode(page, i) for i in range(pdfium.FPDFText_CountChars(page)))
    text = "".join(
        chr(code) if code < 0xFFFE or 0xFFFF < code < 0x110000 else "\0" for code in codes
    )

    def baseline(index: int) -> float:
        pdfium.FPDFText_GetCharOrigin(page, index, x, y)
        return -y.value

    for match in _WORD.finditer(text):
        word, first, last = match[0], match.start(), match.end() - 1
        pdfium.FPDFText_GetMatrix(page, first, matrix)
        if abs(matrix.b) > 0.1 * abs(matrix.a):
            continue  # a stamp in the margin, or a watermark
        size = abs(pdfium.FPDFText_GetFontSize(page, first)) * math.hypot(matrix.c, matrix.d)
        top, left = baseline(first), x.value
        mark = re.search(r"(?<=[a-z]{3})[.,?]?([\d,\u2013]*\d|[a-e]\))[.,]?$", word[-40:])
        if mark and baseline(last - (word[-1] in ".,")) < top - 0.2 * size:  # a superscript
            before, _, after = word.rpartition(mark[1])
            stem = before.rstrip(".,?")
            raised = f"^[{mark[1]}]" if mark[1][0].isdigit() else ""
            word = stem + raised + before[len(stem) :] + after
        pdfium.FPDFText_GetLooseCharBox(page, last, box)
        if size < 2:  # a bitmap font has no size of its own
            size = 1.2 * (box.top - box.bottom)
        font.value = b""
        pdfium.FPDFText_GetFontInfo(page, first, font, len(font), None)
        bold = bool(_BOLD.search(font.value))
        yield Word(word.replace("\x02", "-"), left, box.right, top, round(size, 1), bold)


def _without_line_numbers(words: list[Word]) -> list[Word]:
    """Drops a column of numbers in the margin that count up by one or by five."""
    prose = [word for word in words if len(word.text) > 3 and not word.text.isdigit()]
    if not prose:
        return words
    stray = len(prose) // 100  # a header may reach into the margin
    left, right = sorted(w.left for w in prose)[stray], sorted(w.right for w in prose)[-1 - stray]
    numbers = [word for word in words if word.text.isdecimal() and len(word.text) < 5]
    outside = [word for word in numbers if word.right < left or word.left > right]
    steps = Counter(b - a for a, b in pairwise(sorted(int(word.text) for word in outside)))
    rows = len({round(word.y) for word in prose})
    is_small = all(word.size < 0.8 * prose[len(prose) // 2].size for word in outside[:5])
    is_ruler = steps[1] >= (3 if is_small else max(4, 0.45 * rows)) or steps[5] >= 2
    dropped = set(outside) if is_ruler else set()
    return [word for word in words if word not in dropped]


def _lines(words: list[Word]) -> Iterator[Word]:
    """Joins words into lines, which end at a change of baseline or at a wide gap."""
    lines: list[list[Word]] = []
    for word in words:
        if lines:
            main, last = max(lines[-1][-9:], key=lambda w: w.size), lines[-1][-1]
            em = max(main.size, word.size)
            is_raised = word.size < 0.85 * em and 0.2 * em < main.y - word.y < 0.7 * em
            if is_raised and (mark := _CITATION.search(f"{last.text} {word.text}")):
                text = f"{last.text[: mark.start()]}^[{mark[2]}]{mark[1]}"
                lines[-1][-1] = last._replace(text=text, right=word.right)
                continue
            if abs(word.y - main.y) < 0.7 * em and -2 * em < word.left - last.right < 3.5 * em:
                lines[-1].append(word)
                continue
        lines.append([word])
    for line in lines:
        text, sizes = " ".join(word.text for word in line), Counter[float]()
        for word in line:
            sizes[word.size] += len(word.text)
        size = max(sizes) if text.isupper() else sizes.most_common(1)[0][0]  # small capitals vary
        y = next(word.y for word in line if word.size == size)
        is_plain = any(not word.bold for word in line if word.text[:2].isalpha())
        bold = any(word.bold for word in line) and not is_plain
        yield Word(text, line[0].left, line[-1].right, y, size, bold)


def read(path: str, most_pages: int, body_pages: int, heading: re.Pattern[str]) -> dict[str, Any]:
    """Gives every page's text, and the lines of the first pages and of those with references."""
    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY)
        return {"fault": "encrypted" if locked else "damaged"}
    if len(document) > most_pages:
        return {"fault": "long"}
    texts, pages, listing = [], {}, None
    for number, page in enumerate(document):
        content = page.get_textpage()
        texts.append(content.get_text_range())
        lines = (line.strip(" \r0123456789") for line in texts[-1].split("\n"))
        if any(heading.match(line) or line.startswith("[1] ") for line in lines):
            listing = number
        if number < body_pages or (listing is not None and number < listing + _LIST_PAGES):
            pages[number] = list(_lines(_without_line_numbers(list(_words(content.raw)))))
        page.close()
    return {"title": document.get_metadata_value("Title"), "texts": texts, "pages": pages}


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(
        json.dumps(read(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), re.compile(sys.argv[4])))
    )
