"""Translates the records of OpenAlex, Semantic Scholar, arXiv and CSL into the usual names."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from raysys.corpus.clean.identifiers import ARXIV, OPENALEX, SEMANTIC_SCHOLAR, aliases, arxiv_id
from raysys.corpus.readers.csl import is_csl, translate_csl
from raysys.corpus.readers.record import Origin, RawRecord

Cells = dict[str, Any]

ARXIV_GROUPS = {
    "Computer Science": ("cs",),
    "Economics": ("econ",),
    "Electrical Engineering and Systems Science": ("eess",),
    "Mathematics": ("math",),
    "Physics": (
        *("astro-ph", "cond-mat", "gr-qc", "hep-ex", "hep-lat", "hep-ph", "hep-th", "math-ph"),
        *("nlin", "nucl-ex", "nucl-th", "physics", "quant-ph"),
    ),
    "Quantitative Biology": ("q-bio",),
    "Quantitative Finance": ("q-fin",),
    "Statistics": ("stat",),
}
_GROUP_OF = {archive: group for group, archives in ARXIV_GROUPS.items() for archive in archives}
_FIRST_YEAR_COUNTED = 2012
_HASH = re.compile(r"[0-9a-f]{40}")


def unwrapped(item: Any) -> Iterator[Any]:
    """Yields the papers of a saved page of answers. Anything else is yielded as it is."""
    if not is_page(item):
        yield item
        return
    if isinstance(message := item.get("message"), dict):
        yield from message.get("items", [message])
    for entry in item.get("results") or item.get("data") or ():
        linked = isinstance(entry, dict) and (entry.get("citedPaper") or entry.get("citingPaper"))
        yield linked or entry


def is_page(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if item.get("message-type") in ("work", "work-list"):  # Crossref's
        return isinstance(item.get("message"), dict)
    if isinstance(item.get("results"), list):
        return "meta" in item
    return isinstance(item.get("data"), list) and bool(item.keys() & {"token", "offset", "total"})


def translated(record: RawRecord) -> RawRecord:
    cells = record.cells
    translate: Callable[[Cells], tuple[Cells, Origin]]
    if str(cells.get("id")).startswith("https://openalex.org/W"):
        translate = _openalex
    elif _HASH.fullmatch(str(cells.get("paperId"))) or isinstance(cells.get("externalIds"), dict):
        translate = _semantic_scholar
    elif isinstance(cells.get("versions"), list) and isinstance(cells.get("categories"), str):
        translate = _arxiv
    elif is_csl(cells):
        translate = translate_csl
    else:
        return recognised(record)
    try:
        own, origin = translate(cells)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        return recognised(record)  # someone's own table with that service's ids
    known = {name: value for name, value in own.items() if value is not None}
    return replace(record, cells=cells | known, origin=origin)


def recognised(record: RawRecord) -> RawRecord:
    """Knows a flat table of OpenAlex's works by its ids, as its site and openalexR write them."""
    cells = record.cells
    own_id = str(cells.get("id") or cells.get("Work ID"))
    if not own_id.startswith("https://openalex.org/W"):
        return record
    own = {"counted_on": cells.get("counted_on") or str(cells.get("updated_date") or "")[:10]}
    years, counts = (cells.get(f"counts_by_year.{name}") for name in ("year", "cited_by_count"))
    if years and counts:
        pairs = list(zip(str(years).split("|"), str(counts).split("|"), strict=False))
        is_cut = str(cells.get("publication_year") or "9") < str(_FIRST_YEAR_COUNTED)
        own["counts_by_year"] = None if is_cut else pairs
    origin = Origin(OPENALEX, aliases(openalex=own_id.rpartition("/")[2]), is_table=True)
    return replace(record, cells=cells | {k: v for k, v in own.items() if v}, origin=origin)


def yearly_counts(work: Cells) -> list[Cells] | None:
    """Returns a work's counts by year, unless it is from before 2012, when OpenAlex's begin."""
    is_cut = float(work.get("publication_year") or _FIRST_YEAR_COUNTED) < _FIRST_YEAR_COUNTED
    return None if is_cut else work.get("counts_by_year")


def s2_aliases(external: Cells) -> list[str]:
    named = {key.lower(): value for key, value in external.items()}
    return aliases(
        arxiv=arxiv_id(named.get("arxiv")),
        corpusid=named.get("corpusid"),
        mag=named.get("mag"),
        pmid=named.get("pubmed"),
    )


def s2_is_open(paper: Cells) -> bool | None:
    """Semantic Scholar's own flag is false for many papers that are on arXiv."""
    listed = paper.get("externalIds")
    return True if isinstance(listed, dict) and listed.get("ArXiv") else paper.get("isOpenAccess")


def s2_types(types: Any) -> list[str] | None:
    """Leaves out Review, which Semantic Scholar says of many papers that are no survey."""
    return [name for name in types if name != "Review"] if isinstance(types, list) else None


def _openalex(work: Cells) -> tuple[Cells, Origin]:
    ids, topic = dict(work.get("ids") or {}), work.get("primary_topic") or {}
    places = work.get("locations") or [work.get("primary_location") or {}]
    preprints = (arxiv_id(place.get("landing_page_url")) for place in places)
    biblio = work.get("biblio") or {}
    own = {
        "abstract": _uninverted(work.get("abstract_inverted_index")),
        "published": work.get("publication_date") or None,
        "volume": biblio.get("volume"),
        "first_page": biblio.get("first_page"),
        "type": "paratext" if work.get("is_paratext") else None,
        "venue": (work.get("primary_location") or {}).get("source"),
        "fields": [topic[level] for level in ("field", "subfield") if topic.get(level)] or None,
        "counted_on": work.get("counted_on") or str(work.get("updated_date") or "")[:10] or None,
    }
    if work.get("referenced_works") == []:  # none was matched, which is not to say none is cited
        own["referenced_works"] = ""
    if yearly_counts(work) is None:
        own["counts_by_year"] = ""
    names = aliases(
        openalex=work["id"].rpartition("/")[2],
        arxiv=next(filter(None, preprints), None),
        mag=ids.get("mag"),
        pmid=str(ids.get("pmid") or "").rpartition("/")[2],
    )
    return own, Origin(OPENALEX, names)


def _uninverted(index: Any) -> str | None:
    if isinstance(index, str):  # as Parquet holds it; a long one may have been cut
        with suppress(ValueError):
            return _uninverted(json.loads(index))
        return None
    words = {float(at): word for word, places in dict(index or {}).items() for at in places or ()}
    return " ".join(words[place] for place in sorted(words)) or None


def _semantic_scholar(paper: Cells) -> tuple[Cells, Origin]:
    listed = paper.get("externalIds")  # a table that was flattened holds text here
    external = {"CorpusId": paper.get("corpusId")} | (listed if isinstance(listed, dict) else {})
    own = {
        "doi": external.get("DOI"),
        "fields": paper.get("s2FieldsOfStudy") or paper.get("fieldsOfStudy"),
        "type": s2_types(paper.get("publicationTypes")),
        "isOpenAccess": s2_is_open(paper),
        "references": "" if paper.get("references") == [] and paper.get("referenceCount") else None,
    }
    return own, Origin(SEMANTIC_SCHOLAR, aliases(s2=paper.get("paperId")) + s2_aliases(external))


def _arxiv(entry: Cells) -> tuple[Cells, Origin]:
    categories = entry["categories"].split()
    archives = [category.partition(".")[0] for category in categories]
    own = {
        "published": _day(entry["versions"][0]["created"]),
        "fields": [*filter(None, map(_GROUP_OF.get, archives)), *archives, *categories],
        "open_access": True,
    }
    return own, Origin(ARXIV, aliases(arxiv=arxiv_id(entry["id"])))


def _day(stamp: str) -> str:
    """Strips the time from Mon, 2 Apr 2007 19:18:42 GMT, so that each day is parsed once."""
    return re.sub(r"^\w{3}, | \d\d:\d\d:\d\d GMT$", "", stamp)
