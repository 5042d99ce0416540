"""Finds a file's columns by their usual names."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from raysys.corpus.clean.identifiers import IEEE, SCOPUS, WEB_OF_SCIENCE
from raysys.corpus.clean.text import match_key
from raysys.errors import UnknownColumns, UserError

# Best name first. Case, spaces and punctuation do not count.
_USUAL_NAMES = {
    "id": "id, paper id, draft id, eid, ut, ut unique wos id, corpus id, publication id, lens id,"
    " work id, openalex id, arxiv id, article id, pmid, identifier, key",
    "title": "title, article title, paper title, document title, draft title, ti, titles,"
    " display name, name",
    "subtitle": "subtitle",
    "abstract": "abstract, ab, abstract note, abstract text, paper abstract, abstracts, summary,"
    " text, idea, draft, description",
    "published": "published, publication date, date published, published date, published at,"
    " published on, pub date, date, pd",
    "year": "year, publication year, pub year, year published, py",
    "month": "month, publication month",
    "early_access": "early access date, ea, online date, publication date online",
    "early_access_year": "early access year, ey",
    "citations": "citation count, cited by count, citations, cited by, times cited, tc,"
    " times cited wos core, times cited all databases, z9, citing works count, cites,"
    " num citations, n citations, n citation, citations count, number of citations,"
    " scholarly citation count, article citation count, total citations, is referenced by count",
    "influential_citations": "influential citations, influential citation count",
    "github_stars": "github stars, stars",
    "altmetric": "altmetric, altmetric score, altmetric attention score",
    "citations_by_year": "citations by year, counts by year",
    "references": "references, cited references, cr, referenced works, reference ids, refs",
    "venue": "venue, source title, journal, so, publication title, conference, booktitle,"
    " source title anthology title, journal book, journal name, journal title,"
    " primary location source display name, host venue display name, source display name",
    "authors": "author full names, af, authors, author, au, author names, author s, authorships,"
    " authorships author display name, creators",
    "doi": "doi, di",
    "pmid": "pmid, pubmed id, pm, ids pmid",
    "arxiv": "arxiv id, arxiv",
    "retracted": "retracted, is retracted",
    "comment": "comments, comment, code url, repository, github",
    "full_text": "full text",
    "fields": "fields, fields of study, s2 fields of study, field of study, field, categories,"
    " research areas, wos categories, sc, wc, subject areas, fields of research anzsrc 2020,"
    " primary topic field display name, topics field display name",
    "open_access": "open access, is open access, is oa, oa, oa status, open access designations,"
    " open access is oa, open access oa status",
    "goal": "goal, research goal",
    "idea": "idea, idea description",
    "label": "label, impact label, ordinal label, impact class, class",
    "embedding": "embedding, embeddings, vector",
    "kind": "document type, dt, publication type, item type, work type, type",
    "journal_abbreviation": "abbreviated source title, j9, journal abbreviation",
    "volume": "volume, vl, biblio volume",
    "page": "page start, start page, first page, bp, pages, pagination, biblio first page",
    "article_number": "art no, article number, ar",
    "counted_on": "counted on, da, date of export, query date",
}
_KEYS = {
    field: [match_key(name) for name in names.split(",")] for field, names in _USUAL_NAMES.items()
}
_SHOWN = 40
_VAGUE = {"name", "summary", "text", "idea", "draft", "description"}
_HINT = re.compile(r"[(\[:,\n]|\s[-\u2013\u2014]|\b(?:max|maximum|up to)\b", re.IGNORECASE)
_OTHER = r"(?!.*\b(?:job|source|journal|session|book|short|running|graphical) (?:title|abstract))"
_SUMMARY = re.compile(
    r"(?:\w+ ){0,2}(?:summary|description)(?: of .*)?|(?:your )?(?:idea|text)"
    r"|(?:\w+ ){0,2}(?:describe|summari[sz]e) your (?:\w+ )?(?:study|idea|project|research|paper).*"
)
_WORDED = [
    ("title", re.compile(_OTHER + r"(?:\w+ ){0,5}title(?: (?:of|for) .*| \d+ \w+)?")),
    ("abstract", re.compile(_OTHER + r"(?:\w+ ){0,5}abstract(?: (?:of|for) .*| \d+ \w+)?")),
    ("abstract", _SUMMARY),
]

_LIKELY = {
    "title": re.compile("title|titel|titre|titulo|headline|标题|题名"),
    "abstract": re.compile("abstr|summar|resum|zusammenfassung|synopsis|摘要"),
    "published": re.compile("date|year|jahr|datum|fecha|annee"),
    "citations": re.compile("cit(?:ation|ed|es|ing|as)|zitat|被引"),
    "references": re.compile("referen|refs|bibliograph"),
    "doi": re.compile("^dois?$|dois?(?:link|url|number)$|.doi$"),
}
LIKELY_FIELDS = tuple(_LIKELY)
_UNLIKELY = re.compile(
    "patent|key|url$(?<!doiurl)|percentile|peryear|byyear|rank|ratio$|normali|inverted|influential"
    "|ref(?:erence|erenced)?s?(?:works)?count|(?:number|num|n)(?:of)?(?:cited)?ref"
    "|(?:source|book|series|short|journal|conference|job)(?:title|doi)"
)

Columns = Mapping[str, str]


class ColumnFinder:
    """Maps fields to a header's columns. `named` holds the user's choices; "" ignores a field."""

    KEY_FIELDS = {"title", "abstract", "idea"}
    """A header names at least one of these."""

    def __init__(self, named: Mapping[str, str]) -> None:
        self.named = {field.strip().lower(): name for field, name in named.items()}
        for field in self.named.keys() - _KEYS.keys():
            raise UserError(f"--column has no field '{field}': choose from {', '.join(_KEYS)}.")
        self.find = lru_cache(maxsize=256)(self._find)

    def strength(self, header: Iterable[str]) -> int:
        """Counts the fields that a row would name as a header, or gives 0 if it is no header."""
        columns = self.find(tuple(header))
        return len(columns) if columns.keys() & self.KEY_FIELDS else 0

    def no_header(self, path: Path, names: Iterable[Any]) -> UserError:
        headers = [name for name in map(str, names) if name.strip()]
        return UnknownColumns(
            f"{path} has no title or abstract column (found {listed(headers)})",
            "add a header, or name one with --column title=NAME",
            headers,
        )

    def check_named(self, seen: Iterable[str]) -> None:
        """Refuses a `--column` choice that matches no column of any file."""
        names = list(dict.fromkeys(seen))
        for field, name in self.named.items():
            column = self.find(tuple(names)).get(field)
            if name and not (column and _key(column).startswith(_key(name))):
                raise UserError(
                    f"There is no column '{name}' for --column {field}: found {listed(names)}."
                )

    def _find(self, header: tuple[str, ...]) -> Columns:
        present = {_key(name): name for name in reversed(header)}
        present.pop("", None)
        chosen = {field: _key(name) for field, name in self.named.items()}
        cut = [key for key, name in present.items() if len(name) > _SHOWN]
        for field, start in chosen.items():  # messages show only the start of a long heading
            longer = [key for key in cut if key.startswith(start)]
            if len(start) > _SHOWN / 2 and start not in present and len(longer) == 1:
                chosen[field] = longer[0]
        columns = {field: present[key] for field, key in chosen.items() if key in present}
        if "ti" in present:  # Web of Science's tags, among which ID is a list of keywords
            present.pop("id", None)
        else:  # openalexR has two short names
            short = ("id", "ab", "so") if "displayname" in present else ("id",)
            present = {key: name for key, name in present.items() if len(key) > 2 or key in short}
        if "workid" in present and "source" in present:  # in Scopus's files it names the database
            present.setdefault("sourcetitle", present["source"])
        for field, keys in _KEYS.items():
            free = [key for key in keys if key in present and key not in chosen.values()]
            if free and field not in columns and chosen.get(field) != "":
                columns[field] = present[free[0]]
        return columns


class DraftColumnFinder(ColumnFinder):
    """Also finds the headers of forms and sign-up sheets, such as "Abstract (max 250 words)"."""

    def _find(self, header: tuple[str, ...]) -> Columns:
        columns = dict(super()._find(header))
        for field, pattern in _WORDED:
            current = match_key(columns.get(field, ""))
            if field in self.named or (current and current not in _VAGUE):
                continue
            free = (name for name in header if name not in columns.values())
            worded = (name for name in free if pattern.fullmatch(_without_hint(name)))
            if (name := next(worded, None)) and not (current and pattern is _SUMMARY):
                columns[field] = name
        return columns


def _key(name: str) -> str:
    return match_key(name[:500])


def _without_hint(header: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _HINT.split(header[:200].strip())[0].lower()))


def database_of(columns: Columns) -> str | None:
    keys = set(map(match_key, columns.values()))
    if "lensid" in keys:
        return "Lens"
    if {"publicationid", "timescited"} <= keys:
        return "Dimensions"
    if "eid" in keys or {"citedby", "sourcetitle"} <= keys:
        return SCOPUS
    if {"articlecitationcount", "documenttitle"} <= keys:
        return IEEE
    return WEB_OF_SCIENCE if keys & {"ut", "utuniquewosid", "tc"} else None


def likely_columns(field: str, header: Iterable[str], taken: Columns) -> list[str]:
    """Returns the columns that were not taken, but whose names suggest that they hold `field`."""
    used = [
        name for other, name in taken.items() if other == field or match_key(name) not in _VAGUE
    ]
    free = ((name, match_key(name[:100])) for name in header if name not in used)
    return [name for name, key in free if _LIKELY[field].search(key) and not _UNLIKELY.search(key)]


def is_vague(column: str) -> bool:
    return match_key(column) in _VAGUE


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:_SHOWN]) for name in names if name.strip()]
    return ", ".join(shown[:15]) + (" and more" if len(shown) > 15 else "") or "none"
