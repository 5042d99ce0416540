"""Tells which dataset a file is a shard of, and reads it as tables, a block at a time."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from raysys.corpus.readers.files import File
from raysys.corpus.readers.record import suffix_of
from raysys.errors import UserError

JOINED = ("papers", "abstracts", "citations", "s2orc", "s2orc_v2", "vectors")
SNAPSHOT, DELETIONS, ANSWERS, ASIDE = "snapshot", "deletions", "answers", "aside"
"""OpenAlex's works and its log of deletions; a service's answers; the rest of a release."""

_DATES = ("year", "date", "published", "publicationdate")
_BLOCK_BYTES = 2**24
_LONGEST_LINE = 2**26
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)")
"""Finds half of a surrogate pair, which text taken from a PDF can hold and UTF-8 cannot."""
_DAMAGE = (
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    pa.ArrowInvalid,
    json.JSONDecodeError,
    UnicodeError,
    RecursionError,
)
_NOTES = re.compile(r"(manifest|release|readme|licen[cs]e|release_notes)(\.\w+)?", re.IGNORECASE)
_ENTITIES = (
    *("authors", "awards", "concepts", "domains", "fields", "funders", "institutions"),
    *("keywords", "publishers", "sources", "subfields", "topics"),
)


def kind_of(file: File) -> str | None:
    """Tells a file's kind by its content, as shards' names say nothing, or OpenAlex's by place."""
    path, suffix = file.path, suffix_of(file.path)
    if path.name.startswith("deleted_ids.csv"):
        return DELETIONS
    if path.parent.name.startswith("updated_date="):
        return ASIDE if path.parent.parent.name in _ENTITIES else SNAPSHOT
    if _NOTES.fullmatch(path.name) or "merged_ids" in path.parts:
        return ASIDE
    if path.suffix == ".parquet":
        with suppress(pa.ArrowException), file.opened() as stored:  # its reader says what is wrong
            names = set(pq.read_schema(stored).names)
            if names in ({"corpusid", "embedding"}, {"corpusid", "vector"}):
                return "vectors"
    if suffix == ".xml":
        with _unpacked(file) as stream:
            start = stream.read(4096).replace(b"\0", b"")  # so that UTF-16 matches too
        return ANSWERS if b"arxiv.org" in start[:1000] or b"<Pubmed" in start else None
    return _kind_of_record(_first_record(file)) if suffix in (".gz", ".json", ".jsonl") else None


def _first_record(file: File) -> dict[str, Any]:
    with _unpacked(file) as stream, suppress(ValueError, RecursionError):
        record = json.loads(stream.readline(_LONGEST_LINE))
        return record if isinstance(record, dict) else {}
    return {}


def _kind_of_record(record: dict[str, Any]) -> str | None:
    keys = record.keys()
    if "citingcorpusid" in keys:
        return "citations"
    if "corpusid" not in keys:
        if "paperId" in keys or "openalex.org" in str(record.get("id")):
            return ANSWERS
        return ASIDE if keys & {"authorid", "alternate_names"} else None
    if isinstance(record.get("content"), dict):
        return "s2orc"
    if "body" in keys and "bibliography" in keys:
        return "s2orc_v2"
    if "title" in keys:
        return "papers" if "externalids" in keys and "abstract" not in keys else None
    return "abstracts" if "abstract" in keys and keys.isdisjoint(_DATES) else ASIDE


def _tables(file: File, schema: pa.Schema) -> Iterator[pa.Table]:
    """Reads the fields in `schema` from a file of JSON Lines. Others are not even decoded."""
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    with _unpacked(file) as stream:
        for block in _blocks(file, stream):
            whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                if block.strip():
                    yield pyarrow.json.read_json(pa.BufferReader(block), whole, parsing)
            except pa.ArrowInvalid:  # it refuses a line of over a million bytes, though valid
                yield _decoded(file, block, schema)


def _decoded(file: File, block: bytes, schema: pa.Schema) -> pa.Table:
    """Reads a block with Python's slower decoder, which takes any valid JSON."""
    lines = _ESCAPES.sub(_whole_character, block).splitlines()
    records = [json.loads(line) for line in lines if line.strip()]
    try:
        return pa.table(pa.array(records, pa.struct(schema)))
    except (pa.ArrowException, OverflowError) as error:
        raise UserError(
            f"{file.name} has a field of another type than its dataset's ({str(error)[:200]}): "
            "mend that record, or leave the file out."
        ) from None


def _whole_character(escape: re.Match[bytes]) -> bytes:
    return rb"\ufffd" if escape["half"] else escape[0]


def _blocks(file: File, stream: IO[bytes]) -> Iterator[bytes]:
    """Yields whole lines, many at a time."""
    while block := stream.read(_BLOCK_BYTES):
        room = _LONGEST_LINE - (len(block) - 1 - block.rfind(b"\n"))
        rest = stream.readline(room + 1)
        if len(rest.removesuffix(b"\n")) > room:
            raise UserError(
                f"{file.name} has a line of over {_LONGEST_LINE // 2**20} MiB, the most that one "
                "record may take: write one record a line, or remove that line."
            )
        yield block + rest


def deleted_works(file: File) -> Iterator[pa.Array]:
    """Yields the numbers of the works in OpenAlex's log of deletions."""
    with _unpacked(file) as stream:
        for block in _blocks(file, stream):
            yield pa.array(re.findall(rb"W(\d{1,18})", block), pa.string()).cast(pa.int64())


@contextmanager
def _unpacked(file: File) -> Iterator[IO[bytes]]:
    try:
        with file.opened() as stored:
            packed = file.path.suffix.lower() == ".gz"
            if packed and not file.size:
                raise EOFError("it is empty")
            yield cast(IO[bytes], gzip.open(stored)) if packed else stored  # noqa: SIM115
    except _DAMAGE as error:
        raise UserError(
            f"{file.name} is cut short or damaged ({str(error).strip()}): delete it, download it "
            "again, and run the same command, which keeps what was read from other files."
        ) from None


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
    "publicationtypes": pa.list_(_TEXT),
    "authors": pa.list_(pa.struct({"name": _TEXT})),
    "s2fieldsofstudy": pa.list_(pa.struct({"category": _TEXT})),
}
_VECTORS = pa.schema({"corpusid": pa.int64(), "embedding": pa.list_(pa.float32())})
_SPANS = {
    "s2orc": ("content", "paragraph", "sectionheader", "abstract"),
    "s2orc_v2": ("body", "paragraph", "section_header"),
}


def read_paper_shard(file: File) -> Iterator[pa.Table]:
    for table in _keyed(file, _PAPERS):
        day = pc.strptime(table["publicationdate"], "%Y-%m-%d", "s", error_is_null=True)
        year = pc.strptime(table["year"].cast(_TEXT), "%Y", "s", error_is_null=True)
        dated = pc.coalesce(day, year).cast(pa.date32())
        studied = table["s2fieldsofstudy"].combine_chunks()
        # The flag is false for many papers that are on arXiv.
        on_arxiv = pc.struct_field(table["externalids"], "ArXiv").is_valid()
        fields = pa.ListArray.from_arrays(studied.offsets, studied.values.field("category"))
        yield (
            table.drop_columns(["s2fieldsofstudy", "isopenaccess", "publicationdate", "year"])
            .append_column("published", pc.if_else(pc.greater(pc.year(dated), 0), dated, None))
            .append_column("precision", pc.if_else(day.is_valid(), "day", "year"))
            .append_column("fields", fields)
            .append_column("open_access", pc.or_kleene(on_arxiv, table["isopenaccess"]))
        )


def read_additions(kind: str, file: File, wanted: Wanted) -> Iterator[pa.Table]:
    """Yields the rows about wanted papers from a shard of any dataset but `papers`."""
    if kind == "citations":
        for table in _keyed(file, {}, ("citingcorpusid", "citedcorpusid")):
            table = table.filter(wanted(table["citingcorpusid"]))
            table = table.filter(wanted(table["citedcorpusid"]))
            yield table.rename_columns(["corpusid", "cited"])
    elif kind == "vectors":
        with _unpacked(file) as stream:
            for batch in pq.ParquetFile(stream, pre_buffer=False).iter_batches(8192):
                vectors = batch["vector" if "vector" in batch.schema.names else "embedding"]
                table = pa.table([batch["corpusid"], vectors], _VECTORS.names).cast(_VECTORS)
                yield table.filter(wanted(table["corpusid"]))
    elif kind == "abstracts":
        for table in _keyed(file, {"abstract": _TEXT}):
            yield table.filter(wanted(table["corpusid"]))
    else:
        yield from _full_texts(file, wanted, *_SPANS[kind])


def _keyed(
    file: File, fields: dict[str, Any], keys: tuple[str, ...] = ("corpusid",)
) -> Iterator[pa.Table]:
    """Reads a shard with its ids as numbers, which some releases write as strings."""
    written = _TEXT if isinstance(_first_record(file)[keys[0]], str) else pa.int64()
    schema = pa.schema(dict.fromkeys(keys, pa.int64()) | fields)
    for table in _tables(file, pa.schema(dict.fromkeys(keys, written) | fields)):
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
        texts = {"full_text": pa.array(bodies, _TEXT), "abstract": pa.array(abstracts, _TEXT)}
        yield pa.table({"corpusid": table["corpusid"], **texts})


def _bounds(annotation: str | None) -> set[tuple[int, int]]:
    """Parses an annotation's spans from its JSON. If there are none, the whole text is used."""
    with suppress(ValueError, KeyError, TypeError):
        return {(int(span["start"]), int(span["end"])) for span in json.loads(annotation or "[]")}
    return set()
