"""Translates the records of OpenAlex, Semantic Scholar, arXiv and CSL into the usual names."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from raysys.corpus.clean.identifiers import ARXIV, OPENALEX, SEMANTIC_SCHOLAR, aliases, arxiv_id
from raysys.corpus.clean.values import as_text
from raysys.corpus.readers.library import first_of, from_notes
from raysys.corpus.readers.record import Cells, Origin, RawRecord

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
_CSL_KEYS = {"issued", "accessed", "URL"}
_HASH = re.compile(r"[0-9a-f]{40}")


def translated(record: RawRecord) -> RawRecord:
    cells = record.cells
    translate: Callable[[Cells], tuple[Cells, Origin]]
    if str(cells.get("id")).startswith("https://openalex.org/W"):
        translate = _openalex
    elif _HASH.fullmatch(str(cells.get("paperId"))) or isinstance(cells.get("externalIds"), dict):
        translate = _semantic_scholar
    elif isinstance(cells.get("versions"), list) and isinstance(cells.get("categories"), str):
        translate = _arxiv
    elif "container-title" in cells or ("type" in cells and cells.keys() & _CSL_KEYS):
        translate = _csl
    else:
        return recognised(record)
    try:
        usual, origin = translate(cells)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        return recognised(record)  # someone's usual table with that service's ids
    known = {name: value for name, value in usual.items() if value is not None}
    return replace(record, cells=cells | known, origin=origin)


def recognised(record: RawRecord) -> RawRecord:
    """Knows a flat table of OpenAlex's works by its ids, as its site and openalexR write them."""
    cells = record.cells
    work_id = str(cells.get("id") or cells.get("Work ID"))
    if not work_id.startswith("https://openalex.org/W"):
        return record
    usual: Cells = {"counted_on": day} if (day := _counted_on(cells)) else {}
    years, counts = (cells.get(f"counts_by_year.{name}") for name in ("year", "cited_by_count"))
    if years and counts and str(cells.get("publication_year") or "9") >= str(_FIRST_YEAR_COUNTED):
        pairs = zip(str(years).split("|"), str(counts).split("|"), strict=False)
        usual["counts_by_year"] = list(pairs)
    origin = Origin(OPENALEX, aliases(openalex=work_id.rpartition("/")[2]), is_table=True)
    return replace(record, cells=cells | usual, origin=origin)


def _counted_on(work: Cells) -> Any:
    return work.get("counted_on") or str(work.get("updated_date") or "")[:10] or None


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
    usual = {
        "abstract": _uninverted(work.get("abstract_inverted_index")),
        "published": work.get("publication_date") or None,
        "volume": biblio.get("volume"),
        "first_page": biblio.get("first_page"),
        "type": "paratext" if work.get("is_paratext") else None,
        "venue": (work.get("primary_location") or {}).get("source"),
        "fields": [topic[level] for level in ("field", "subfield") if topic.get(level)] or None,
        "counted_on": _counted_on(work),
    }
    if work.get("referenced_works") == []:  # none was matched, which is not to say none is cited
        usual["referenced_works"] = ""
    if yearly_counts(work) is None:
        usual["counts_by_year"] = ""
    names = aliases(
        openalex=work["id"].rpartition("/")[2],
        arxiv=next(filter(None, preprints), None),
        mag=ids.get("mag"),
        pmid=str(ids.get("pmid") or "").rpartition("/")[2],
    )
    return usual, Origin(OPENALEX, names)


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
    usual = {
        "doi": external.get("DOI"),
        "fields": paper.get("s2FieldsOfStudy") or paper.get("fieldsOfStudy"),
        "type": s2_types(paper.get("publicationTypes")),
        "isOpenAccess": s2_is_open(paper),
        "references": "" if paper.get("references") == [] and paper.get("referenceCount") else None,
    }
    return usual, Origin(SEMANTIC_SCHOLAR, aliases(s2=paper.get("paperId")) + s2_aliases(external))


def _arxiv(entry: Cells) -> tuple[Cells, Origin]:
    categories = entry["categories"].split()
    archives = [category.partition(".")[0] for category in categories]
    created = entry["versions"][0]["created"]  # Mon, 2 Apr 2007 19:18:42 GMT
    usual = {
        "published": re.sub(r"^\w{3}, | \d\d:\d\d:\d\d GMT$", "", created),  # a day is parsed once
        "fields": [*filter(None, map(_GROUP_OF.get, archives)), *archives, *categories],
        "open_access": True,
    }
    return usual, Origin(ARXIV, aliases(arxiv=arxiv_id(entry["id"])))


def _csl(item: Cells) -> tuple[Cells, Origin]:
    """CSL JSON is what Zotero, pandoc and Crossref write."""
    links = f"{as_text(item.get('URL'))} {as_text(item.get('archive_location'))}"
    usual, origin = from_notes(as_text(item.get("note")), links)
    usual |= {
        "published": _csl_date(item.get("issued")) or None,
        "online date": _csl_date(item.get("published-online")) or None,
        "venue": item.get("container-title"),
        "journal abbreviation": item.get("container-title-short"),
        "pages": item.get("page"),
    }
    if (cited := item.get("reference")) is not None:
        usual["references"] = [first_of(work, "DOI unstructured article-title") for work in cited]
    return usual, origin


def _csl_date(issued: Any) -> str:
    if not isinstance(issued, dict):
        return as_text(issued)
    parts = (issued.get("date-parts") or [[]])[0]
    written = "-".join(str(part) for part in parts if part)
    return written or as_text(first_of(issued, "raw literal"))
