"""Weighs the evidence that two rows are one paper against the evidence that they are two."""

import re
from dataclasses import dataclass
from functools import cached_property

from raysys.corpus.clean.identifiers import ARXIV, arxiv_id, is_preprint_doi
from raysys.corpus.clean.text import match_key, shortens

# Why two rows are one paper, the strongest reason first.
EARLIER, RECORD, DOI, PMID, ARXIV_ID, OWN_ID, TEXT, PREPRINT, TITLE = REASONS = (
    "merged by an earlier ingest",
    "same record of a database",
    "same DOI",
    "same PubMed id",
    "same arXiv id",
    "same id and text",
    "same title and abstract",
    "preprint and published version",
    "same title within a year",
)
_SHARED_IDS = {
    RECORD: ("openalex", "s2", "corpusid", "mag"),
    DOI: ("doi", "preprint"),
    PMID: ("pmid",),
    ARXIV_ID: ("arxiv",),
}
DISTINCT_TITLE = 20
_DISTINCT_ABSTRACT = 100
_YEARS_TO_PUBLISH, _YEARS_IF_ALIKE = 3, 8
_PREPRINT_VENUE = re.compile(
    r"rxiv|^corr$|\bssrn\b|preprint|research square|working paper|discussion paper", re.IGNORECASE
)
_NO_VOLUME = {"0", "pp"}  # of papers in early access


@dataclass(frozen=True)
class Row:
    """The facts of a staged row that bear on which paper it is."""

    id: str
    loose_id: bool | None
    stored_id: str | None
    doi: str | None
    aliases: list[str] | None
    title: str
    title_key: str | None
    abstract: str | None
    abstract_key: str | None
    year: int
    journals: list[str] | None
    volume: str | None
    page: str | None
    database: str | None
    preprint: bool | None

    @cached_property
    def names(self) -> dict[str, str]:
        """Its ids by kind. A preprint's DOI is a kind of its own."""
        names = {kind: name for kind, _, name in (a.partition(":") for a in self.aliases or ())}
        if self.doi:
            names["preprint" if is_preprint_doi(self.doi) else "doi"] = self.doi
        return names

    @cached_property
    def is_preprint(self) -> bool:
        if self.preprint or "preprint" in self.names or self.database == ARXIV:
            return True
        if self.journals:
            return bool(_PREPRINT_VENUE.search(self.journals[0]))
        return not self.doi and bool(arxiv_id(self.id))

    @cached_property
    def place(self) -> tuple[str, str]:
        """Its volume and first page, where they are final."""
        volume = "" if self.volume in _NO_VOLUME else _number(self.volume)
        page = _number(self.page)
        return ("", "") if self.is_preprint else (volume, page if volume or page != "1" else "")

    @cached_property
    def has_long_title(self) -> bool:
        return len(self.title_key or "") >= DISTINCT_TITLE

    @cached_property
    def words(self) -> set[str]:
        return _words(self.abstract or "")


def reason_to_merge(a: Row, b: Row) -> str | None:
    """Returns the strongest reason why two rows are one paper, unless it is outweighed."""
    if _same(a.stored_id, b.stored_id):
        return EARLIER
    reason = _likeness(a, b)
    return None if reason is None or differ(a, b) else reason


def differ(a: Row, b: Row) -> bool:
    """Whether something shows that the rows are two papers, whatever joins each to a third."""
    if _same(a.stored_id, b.stored_id) or _share(a, b, "openalex", "s2", "corpusid"):
        return False
    same_title = _same(a.title_key, b.title_key)
    same_work = _share(a, b, "doi", "preprint", "pmid")
    if same_work and same_title and _other(a.database, b.database):
        return False  # databases write volumes and pages each in its own way
    if any(map(_other, a.place, b.place)):
        return True
    has_preprint = a.is_preprint or b.is_preprint
    same_text = same_title and _same(a.abstract_key, b.abstract_key) and a.has_long_title
    other_names = any(_other(a.names.get(k), b.names.get(k)) for k in ("doi", "pmid", "arxiv"))
    if other_names and not (same_text or (same_work and same_title)):
        return True
    if _share(a, b, "arxiv"):
        return False
    alike = _abstracts_alike(a, b)
    if same_work or (_same(a.id, b.id) and not a.loose_id and a.has_long_title):
        return not (same_title or alike or _titles_alike(a, b))
    if alike is False:
        return True
    gap = abs(a.year - b.year)
    if has_preprint:
        return gap > (_YEARS_IF_ALIKE if alike else _YEARS_TO_PUBLISH)
    if same_text:
        return gap > 2
    if gap and _other_numbers(a, b) and not _other_journal(a, b):  # a yearly report
        return True
    # A paper that one conference turned down comes out at another with much the same abstract.
    is_resubmitted = alike and a.has_long_title and _overlap(a.words, b.words) >= 0.6
    return gap > 1 or (_other_journal(a, b) and not is_resubmitted)


def _likeness(a: Row, b: Row) -> str | None:
    for reason, kinds in _SHARED_IDS.items():
        if _share(a, b, *kinds):
            return reason
    title, abstract = _same(a.title_key, b.title_key), _same(a.abstract_key, b.abstract_key)
    if a.id == b.id and not (a.loose_id or b.loose_id) and (title or abstract):
        return OWN_ID
    if a.is_preprint != b.is_preprint:
        if title and (a.has_long_title or _abstracts_alike(a, b)):
            return PREPRINT
        if abstract and len(a.abstract or "") >= _DISTINCT_ABSTRACT:
            return PREPRINT
    if title and abstract:
        return TEXT
    if (title or abstract) and a.id == b.id:
        return TITLE if title else OWN_ID
    return TITLE if title and a.has_long_title and abs(a.year - b.year) <= 1 else None


def _same(a: str | None, b: str | None) -> bool:
    return bool(a) and a == b


def _other(a: str | None, b: str | None) -> bool:
    return bool(a and b) and a != b


def _share(a: Row, b: Row, *kinds: str) -> bool:
    return any(_same(a.names.get(kind), b.names.get(kind)) for kind in kinds)


def _number(text: str | None) -> str:
    """Returns 12 for "e012" or "12 (Suppl)", as exports differ in what they put around it."""
    digits = re.search(r"[1-9]\d*", text or "")
    return digits[0] if digits else text or ""


def _words(text: str) -> set[str]:
    """Returns the stems of the longer words, or pairs of letters in a script without spaces."""
    words = re.findall(r"[^\W\d_]{4,}", text.casefold())
    pairs = {w[i : i + 2] for w in words if w[0] >= "\u0e00" for i in range(len(w) - 1)}
    return {word[:6] for word in words if word[0] < "\u0e00"} | pairs


def _overlap(a: set[str], b: set[str]) -> float:
    return len(a & b) / max(min(len(a), len(b)), 1)


def _abstracts_alike(a: Row, b: Row) -> bool | None:
    """Returns None if either has too little text to tell."""
    if min(len(a.words), len(b.words)) < 4:
        return None
    return _overlap(a.words, b.words) >= 0.3


def _other_numbers(a: Row, b: Row) -> bool:
    """Whether each abstract has a number that the other lacks."""
    ours, theirs = (set(re.findall(r"\d+(?:[.,]\d+)*", row.abstract or "")) for row in (a, b))
    return bool(ours - theirs and theirs - ours)


def _titles_alike(a: Row, b: Row) -> bool:
    """A short title may be a stand-in, so it counts against a match only beside other abstracts."""
    if _overlap(_words(a.title), _words(b.title)) >= 0.5:
        return True
    return not (a.has_long_title and b.has_long_title) and _abstracts_alike(a, b) is None


def _other_journal(a: Row, b: Row) -> bool:
    """One database spells a journal one way. Elsewhere a name may be shortened to any letters."""
    ours, theirs = (
        [key for name in row.journals or () if (key := match_key(re.sub(r"\d+", "", name[:300])))]
        for row in (a, b)
    )
    if not (ours and theirs):
        return False
    if _same(a.database, b.database):
        return set(ours).isdisjoint(theirs)
    return not any(shortens(x, y) or shortens(y, x) for x in ours for y in theirs)
