"""Papers as BibTeX, for LaTeX and reference managers, and as CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from raysys.corpus.clean.authors import family_name
from raysys.corpus.clean.text import match_key
from raysys.records import Json
from raysys.report.export import _inert
from raysys.review.results import CorpusPaper, Reviews

BIBTEX_HEADER = "% Written by raysys, which may replace this file.\n"
_MEETING = re.compile(
    r"(?i)\b(?:proc(?:eedings|\.)(?! of the (?:nat|royal|ieee$))|conf|sympos|workshop)"
)
_PAPER = ("id", "title", "year", "authors", "venue", "doi", "url", "citations")
_FOUND = ("closeness", "section", "passage", "sentence", "reason")


def bibtex(papers: Sequence[CorpusPaper]) -> str:
    """One entry for each distinct paper. A key is a name, a year and a word of the title."""
    entries, keys = [], Counter[str]()
    for paper in {paper.id: paper for paper in papers}.values():
        words = [word for word in map(match_key, paper.title.split()) if len(word) > 3]
        name = match_key(family_name(paper.authors[0])) if paper.authors else "".join(words[:1])
        word = "".join(words[:1] if paper.authors else words[1:2])
        key = re.sub(r"[^a-z\d]", "", f"{name[:30]}{paper.year}{word[:30]}", flags=re.ASCII)
        keys[key] += 1
        entries.append(_entry(paper, key if keys[key] == 1 else f"{key}-{keys[key]}"))
    return "\n".join([BIBTEX_HEADER, *entries])


def _entry(paper: CorpusPaper, key: str) -> str:
    kind, place = "article" if paper.venue else "misc", "journal"
    if _MEETING.search(paper.venue or ""):
        kind, place = "inproceedings", "booktitle"
    is_search = (paper.url or "").startswith("https://scholar.google.com/scholar?")
    fields = {
        "author": " and ".join(map(_author, paper.authors)),
        "key": "" if paper.authors else key,  # what BibTeX sorts by when there is no author
        "title": f"{{{_tex(paper.title or paper.id)}}}",  # the braces keep its capitals
        place: _tex(paper.venue),
        "year": str(paper.year),
        "volume": _tex(paper.volume),
        "pages": _tex(paper.page),
        "doi": _verbatim(paper.doi),
        "url": "" if is_search else _verbatim(paper.url),
    }
    lines = [f"  {name} = {{{value}}},\n" for name, value in fields.items() if value]
    return f"@{kind}{{{key},\n{''.join(lines)}}}\n"


def _author(name: str) -> str:
    """Braces keep BibTeX from dividing the name of an organisation."""
    is_whole = name.count(",") > 2 or re.search(r"(?i)\band\b", name)
    return f"{{{_tex(name)}}}" if is_whole else _tex(name)


def _tex(text: str | None) -> str:
    """BibTeX counts even escaped braces, so they are spelled out."""
    from pylatexenc.latexencode import unicode_to_latex

    written = unicode_to_latex(
        " ".join((text or "").split()),
        replacement_latex_protection="braces-almost-all",
        unknown_char_warning=False,
    )
    for brace, name in (("{", "left"), ("}", "right")):
        written = written.replace(f"{{\\{brace}}}", f"{{\\textbrace{name}}}")
    return re.sub(r"\{(\\[&%#_$])\}", r"\1", written)


def _verbatim(address: str | None) -> str:
    return quote(address or "", safe="/:?&=#%+,;()<>[]")


def papers_csv(papers: Sequence[tuple[Json, CorpusPaper]]) -> str:
    """A row for each paper, after the cells that say which list it is from."""
    rows = []
    for cells, paper in papers:
        fields = dict(paper, authors="; ".join(paper.authors))
        rows.append(cells | {name: fields[name] for name in (*_PAPER, *_FOUND) if name in fields})
    out = io.StringIO()
    writer = csv.DictWriter(out, max(rows, key=len, default=_PAPER), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)
    return out.getvalue()


def papers_to_cite(reviews: Reviews) -> list[tuple[Json, CorpusPaper]]:
    """Each draft's missing citations, and then the rest of its prior work that it does not cite."""
    papers: list[tuple[Json, CorpusPaper]] = []
    for review in reviews.reviews:
        suggested = {paper.id for paper in review.missing}
        others = [p for p in review.prior_work if not (p.cited or p.retracted or p.id in suggested)]
        papers += [({"draft": review.id, "list": "missing"}, paper) for paper in review.missing]
        papers += [({"draft": review.id, "list": "prior work"}, paper) for paper in others]
    return papers
