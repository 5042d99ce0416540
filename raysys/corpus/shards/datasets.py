"""What is taken from each of Semantic Scholar's datasets, as tables with a `corpusid`."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.readers.files import File
from raysys.corpus.shards.reading import first_record, tables, vector_tables

Wanted = Callable[[pa.ChunkedArray], npt.NDArray[np.bool_]]

_TEXT = pa.string()
_PAPERS = {
    "externalids": pa.struct(dict.fromkeys(("DOI", "ArXiv", "MAG", "PubMed"), _TEXT)),
    "title": _TEXT,
    "venue": _TEXT,
    "year": pa.int64(),
    "publicationdate": _TEXT,
    "referencecount": pa.int64(),
    "citationcount": pa.int64(),
    "influentialcitationcount": pa.int64(),
    "isopenaccess": pa.bool_(),
    "s2fieldsofstudy": pa.list_(pa.struct({"category": _TEXT})),
}
_SPANS = {
    "s2orc": ("content", "paragraph", "sectionheader", "abstract"),
    "s2orc_v2": ("body", "paragraph", "section_header"),
}


def papers(file: File) -> Iterator[pa.Table]:
    for table in _keyed(file, _PAPERS):
        day = pc.strptime(table["publicationdate"], "%Y-%m-%d", "s", error_is_null=True)
        year = pc.strptime(table["year"].cast(_TEXT), "%Y", "s", error_is_null=True)
        published = pc.coalesce(day, year).cast(pa.date32())
        studied = table["s2fieldsofstudy"].combine_chunks()
        own = {
            "published": pc.if_else(pc.greater(pc.year(published), 0), published, None),
            "precision": pc.if_else(day.is_valid(), "day", "year"),
            "fields": pa.ListArray.from_arrays(studied.offsets, studied.values.field("category")),
            "open_access": table["isopenaccess"],
        }
        kept = table.drop_columns(["s2fieldsofstudy", "isopenaccess", "publicationdate", "year"])
        yield pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | own)


def additions(kind: str, file: File, wanted: Wanted) -> Iterator[pa.Table]:
    """The rows of any other dataset that are about wanted papers."""
    if kind == "citations":
        for table in _keyed(file, {}, ("citingcorpusid", "citedcorpusid")):
            table = table.filter(wanted(table["citingcorpusid"]))
            table = table.filter(wanted(table["citedcorpusid"]))
            yield table.rename_columns(["corpusid", "cited"])
    elif kind == "vectors":
        for table in vector_tables(file):
            table = table.select(["corpusid", "embedding"])
            table = table.cast(
                pa.schema({"corpusid": pa.int64(), "embedding": pa.list_(pa.float32())})
            )
            yield table.filter(wanted(table["corpusid"]))
    elif kind == "abstracts":
        for table in _keyed(file, {"abstract": _TEXT}):
            yield table.filter(wanted(table["corpusid"]))
    else:
        yield from _full_texts(file, wanted, *_SPANS[kind])


def _keyed(
    file: File, fields: dict[str, Any], keys: tuple[str, ...] = ("corpusid",)
) -> Iterator[pa.Table]:
    """Releases differ in whether an id is a number or a string."""
    written = _TEXT if isinstance(first_record(file)[keys[0]], str) else pa.int64()
    schema = pa.schema(dict.fromkeys(keys, pa.int64()) | fields)
    for table in tables(file, pa.schema(dict.fromkeys(keys, written) | fields)):
        yield table.cast(schema)


def _full_texts(file: File, wanted: Wanted, part: str, *spans: str) -> Iterator[pa.Table]:
    shape = pa.struct({"text": _TEXT, "annotations": pa.struct(dict.fromkeys(spans, _TEXT))})
    for table in _keyed(file, {part: shape}):
        table = table.filter(wanted(table["corpusid"]))
        bodies, abstracts = [], []
        for parsed in table[part].to_pylist():
            text, marks = (parsed or {}).get("text") or "", (parsed or {}).get("annotations") or {}
            paragraphs, headers, *abstract = (_bounds(marks.get(name)) for name in spans)
            pieces = (text[start:end] for start, end in sorted(paragraphs | headers))
            bodies.append(("\n\n".join(pieces) if paragraphs else text) or None)
            summary = sorted(abstract[0]) if abstract else []
            abstracts.append(" ".join(text[start:end] for start, end in summary) or None)
        own = {"full_text": pa.array(bodies, _TEXT), "abstract": pa.array(abstracts, _TEXT)}
        yield pa.table({"corpusid": table["corpusid"], **own})


def _bounds(annotation: str | None) -> set[tuple[int, int]]:
    """An annotation is a string that holds JSON. Where it is unusable, the whole text serves."""
    with suppress(ValueError, KeyError, TypeError):
        return {(int(span["start"]), int(span["end"])) for span in json.loads(annotation or "[]")}
    return set()
