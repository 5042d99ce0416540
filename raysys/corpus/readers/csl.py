"""Translates an item of CSL JSON, as Zotero, pandoc and Crossref write it, into the usual names."""

from typing import Any

from raysys.corpus.clean.values import as_text
from raysys.corpus.readers.library import Cells, from_notes
from raysys.corpus.readers.record import Origin


def is_csl(item: Cells) -> bool:
    has_own_keys = "issued" in item or "accessed" in item or "URL" in item
    return "container-title" in item or ("type" in item and has_own_keys)


def translate_csl(item: Cells) -> tuple[Cells, Origin]:
    links = f"{as_text(item.get('URL'))} {as_text(item.get('archive_location'))}"
    cells, origin = from_notes(as_text(item.get("note")), links)
    cited = item.get("reference")
    return cells | {
        "published": _date(item.get("issued")) or None,
        "online date": _date(item.get("published-online")) or None,
        "venue": item.get("container-title"),
        "journal abbreviation": item.get("container-title-short"),
        "pages": item.get("page"),
        "references": cited
        and [
            own.get("DOI") or own.get("unstructured") or own.get("article-title") for own in cited
        ],
    }, origin


def _date(issued: Any) -> str:
    if not isinstance(issued, dict):
        return as_text(issued)
    first = (issued.get("date-parts") or [[]])[0]
    return "-".join(str(part) for part in first if part) or as_text(
        issued.get("raw") or issued.get("literal")
    )
