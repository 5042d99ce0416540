"""Telling what a file is a shard of, and reading it a block at a time."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

import pyarrow as pa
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
_LONGEST_LINE = 2**23
_NOTES = re.compile(r"(manifest|release|readme|licen[cs]e|release_notes)(\.\w+)?", re.IGNORECASE)
_ENTITIES = (
    *("authors", "awards", "concepts", "domains", "fields", "funders", "institutions"),
    *("keywords", "publishers", "sources", "subfields", "topics"),
)


def kind_of(file: File) -> str | None:
    """By its content, since shards' names say nothing. OpenAlex's are told by their place."""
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
            return ANSWERS if b"arxiv.org" in stream.read(1000) else None
    return _kind_of_record(first_record(file)) if suffix in (".gz", ".json", ".jsonl") else None


def first_record(file: File) -> dict[str, Any]:
    with _unpacked(file) as stream, suppress(ValueError, RecursionError):
        record = json.loads(stream.readline(_LONGEST_LINE))
        return record if isinstance(record, dict) else {}
    return {}


def _kind_of_record(record: dict[str, Any]) -> str | None:
    keys = record.keys()
    if "citingcorpusid" in keys:
        return "citations"
    if "corpusid" not in keys:
        is_answer = "paperId" in keys or "openalex.org" in str(record.get("id"))
        return ANSWERS if is_answer else ASIDE if keys & {"authorid", "alternate_names"} else None
    if isinstance(record.get("content"), dict):
        return "s2orc"
    if "body" in keys and "bibliography" in keys:
        return "s2orc_v2"
    if "title" in keys:
        return "papers" if "externalids" in keys and "abstract" not in keys else None
    return "abstracts" if "abstract" in keys and keys.isdisjoint(_DATES) else ASIDE


def tables(file: File, schema: pa.Schema) -> Iterator[pa.Table]:
    """The fields in `schema` of a file of JSON Lines. Others are not even decoded."""
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    with _unpacked(file) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            if block.strip():
                yield pyarrow.json.read_json(pa.BufferReader(block), whole, parsing)


def vector_tables(file: File) -> Iterator[pa.Table]:
    with _unpacked(file) as stream:
        for batch in pq.ParquetFile(stream, pre_buffer=False).iter_batches(8192):
            yield pa.table(batch).rename_columns(
                [n.replace("vector", "embedding") for n in batch.schema.names]
            )


def deleted_works(file: File) -> Iterator[pa.Array]:
    """The numbers of the works in OpenAlex's log of deletions."""
    with _unpacked(file) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            yield pa.array(re.findall(rb"W(\d{1,18})", block), pa.string()).cast(pa.int64())


@contextmanager
def _unpacked(file: File) -> Iterator[IO[bytes]]:
    try:
        with file.opened() as stored:
            packed = file.path.suffix.lower() == ".gz"
            if packed and not file.size:
                raise EOFError("it is empty")
            yield cast(IO[bytes], gzip.open(stored)) if packed else stored  # noqa: SIM115
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowInvalid) as error:
        raise UserError(
            f"{file.name} is cut short or damaged ({str(error).strip()}): delete it, download it "
            "again, and run the same command, which keeps what was read from other files."
        ) from None
