"""Tells what kind of work a row is, from its document types, title and abstract."""

import re
from collections.abc import Sequence

from raysys.corpus.clean.text import match_key

NOT_A_PAPER = "not a paper"


def _by_type(kinds: dict[str, str]) -> dict[str, str]:
    return {match_key(name): kind for kind, names in kinds.items() for name in names.split(",")}


# The types of OpenAlex, Crossref, Scopus, Web of Science, PubMed, RIS, BibTeX, CSL and Zotero.
_NOTICE_TYPES = _by_type(
    {
        "erratum": "erratum, errata, published erratum, corrigendum, correction,"
        " correction addition, addendum",
        "retraction notice": "retraction, retraction of publication, retraction notice",
        "expression of concern": "expression of concern",
        "withdrawn": "withdrawn, withdrawn publication, item withdrawal",
    }
)
# These yield to a second type: PubMed calls a paper about data both Journal Article and Dataset.
_OTHER_TYPES = _by_type(
    {
        "front matter": "paratext, front matter, back matter, conference review, proceedings,"
        " journal issue, journal volume, table of contents",
        "data set": "dataset, data, database, dbase, supplementary materials, component",
        "peer review": "peer review, referee report",
        "software": "software, computer program, comp",
        "book review": "book review, review book",
        "news or obituary": "news, news item, biographical item, item about an individual,"
        " obituary",
        "other record": "grant, libguides, reference entry, study registration, openalex other",
    }
)
_PAPER_TYPES = {"article", "journalarticle", "proceedingspaper", "conferencepaper", "datapaper"}
_RETRACTED_TYPES = {"retracted", "retractedpublication", "retractedarticle"}
_PREPRINT_TYPES = {"preprint", "postedcontent", "workingpaper"}

# A title's first words count only in a notice's own forms. "Corrections to scaling" is a paper.
_THEN = r"(?: ?[:.(\[\"'\u2013\u2014]| - |\]|$)"
_OF_A_PAPER = rf"(?:{_THEN}|(?: to| for| of)(?:{_THEN}| \S+ et al\b))"
_TITLES = {
    "erratum": rf"(?:erratum|corrigendum|(?:author|publisher)(?:'s|s')? correction)\b"
    rf"|(?:errata|corrigenda|addendum)(?:{_THEN}| to\b| for\b)|corrections?{_OF_A_PAPER}",
    "retraction notice": rf"retraction{_OF_A_PAPER}|retraction (?:notice|note|statement)"
    rf"(?:{_THEN}| to\b| for\b)|(?:notice|statement) of (?:retraction|removal|violation)\b",
    "expression of concern": rf"(?:editorial )?expression of concern(?:{_OF_A_PAPER}| regarding)",
    "withdrawn": rf"(?:(?:paper|article) )?withdrawn{_THEN}|withdrawal notice\b",
    "front matter": r"(?:(?:inside |outside )?(?:front|back) ?(?:matter|cover)|table of contents"
    r"|cover (?:image|picture|page)|editorial board|issue information|masthead|title pages?"
    r"|(?:author|subject|keyword) index|list of (?:reviewers|referees|contributors)|blank page"
    r"|copyright (?:page|notice)|(?:program|organi[sz]ing|conference) committees?|call for papers"
    r"|(?:instructions|information) (?:for|to) authors|in this issue)"
    rf"(?:{_THEN}|,? (?:(?:to |for )?vol(?:ume)?\b|\d|[ivx]+$))"
    r"|(?:preface|foreword) to the |.{1,200}: (?:preface|foreword)$",
    "peer review": r"(?:decision letter|author response|editor's evaluation|elife assessment"
    r"|referee report|peer review report|review)(?::| for:| for \")(?<!review:)"
    r"|(?:peer review|reviewer) #\d|faculty opinions recommendation of",
    "data set": r"(?:data from|replication (?:data|package) for):|additional file \d+ of\b"
    r"|supplement(?:ary|al) (?:materials?|data|(?:figure|table) \w+) (?:for|from|to)\b",
}
_STARTS = re.compile(r"\[?(?:" + "|".join(f"({form})" for form in _TITLES.values()) + ")", re.I)
_ERRATUM_ENDING = re.compile(
    r"(?:[:(\[\u2013\u2014]| -) ?(?:erratum|corrigendum)[)\].]*$|: correction\.?$"
    r"|\(vol\.? \w+, [^()]*\d{4}\)$",
    re.IGNORECASE,
)
_BARE = re.compile(r"\[?(?:cover|contents|index|advertisement)[\].]?", re.IGNORECASE)
_SAYS = r"\W?(?:this|the) (?:paper|article|manuscript|submission|preprint) (?:has been|was|is) "
_WITHDRAWN = re.compile(rf"{_SAYS}withdrawn\b|the authors? ha(?:s|ve) withdrawn\b", re.IGNORECASE)
_SAYS_RETRACTED = re.compile(rf"{_SAYS}retracted\b", re.IGNORECASE)
_RETRACTED = re.compile(
    r"^\W?retracted(?: (?:article|chapter|paper))? ?(?:[:\])]|[-\u2013\u2014] ) ?"
    r"| ?[(\[]retracted(?: article\b[^()]{0,99})?[)\]]$",
    re.IGNORECASE,
)

_SURVEY = re.compile(
    r"(?:^|[:.\-] |\ban? )(?:[\w-]+ ){0,2}(?:survey|review|overview|tutorial)(?: (?:of|on)\b|:|$)"
    r"|\b(?:systematic|literature|scoping) review\b|\bmeta-analysis of\b"
    r"|(?:^|: )(?:the )?state[ -]of[ -]the[ -]art (?:in|of|report)\b",
    re.IGNORECASE,
)
_NOT_A_SURVEY = re.compile(
    r"\b(?:peer|code|user|online|sky|overview\+detail) (?:review|survey)", re.I
)


def other_kind(title: str, abstract: str, comment: str, types: Sequence[str]) -> str | None:
    """Returns what the work is if it is not a paper, such as "erratum"."""
    keys = list(map(match_key, types))
    kinds = _NOTICE_TYPES if _PAPER_TYPES.intersection(keys) else _NOTICE_TYPES | _OTHER_TYPES
    if kind := next(filter(None, map(kinds.get, keys)), None):
        return kind
    if start := _STARTS.match(title):
        return list(_TITLES)[(start.lastindex or 1) - 1]
    if _ERRATUM_ENDING.search(title[-100:]):
        return "erratum"
    if not abstract and re.match(r"Correction to [A-Z]", title):
        return "erratum"
    if not abstract and _BARE.fullmatch(title):
        return "front matter"
    return "withdrawn" if _WITHDRAWN.match(abstract) or _WITHDRAWN.match(comment) else None


def is_retracted(title: str, abstract: str, types: Sequence[str]) -> bool:
    mark = _RETRACTED.search(title) or _SAYS_RETRACTED.match(abstract)
    return bool(mark) or not _RETRACTED_TYPES.isdisjoint(map(match_key, types))


def without_retraction(title: str) -> str:
    """Returns the title that a retracted paper was published with."""
    return _RETRACTED.sub("", title) or title


def is_preprint(types: Sequence[str]) -> bool:
    return not _PREPRINT_TYPES.isdisjoint(map(match_key, types))


def is_survey(title: str, types: Sequence[str]) -> bool:
    if not {"review", "shortsurvey", "systematicreview"}.isdisjoint(map(match_key, types)):
        return True
    return bool(_SURVEY.search(title)) and not _NOT_A_SURVEY.search(title)
