"""Uploaded files. They may unpack to any size, so are read in a process of their own."""

import asyncio
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import ray

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import listed
from raysys.corpus.clean.text import clean, clean_abstract, split_sentences
from raysys.corpus.drafts import DRAFT_SUFFIXES, ReadDrafts, read_drafts_with_notes
from raysys.errors import (
    AmbiguousDate,
    NeedsAnswer,
    NoAbstract,
    UnknownColumns,
    UserError,
    WorkFailed,
)
from raysys.notices import Kind, Notice
from raysys.runtime.failures import worker_errors
from raysys.serve.schemas import MOST_ITEMS, Files

SUFFIXES = (*DRAFT_SUFFIXES, ".bbl")
_SECONDS = 30
_FLAG = re.compile(r"--(column|title|text)\b")
"""The flags that are fields of the form too."""
_REMEDIES = {
    UnknownColumns: "name its columns, as in `column=title=NAME`",
    AmbiguousDate: "give `date_order=dmy` or `date_order=mdy`",
    NoAbstract: "send it alone to /v1/review/file, with `title` and `text`",
}


@dataclass(frozen=True)
class Upload:
    files: Sequence[tuple[str, bytes]]
    """Each file's name, which may include folders, and its content."""
    columns: Sequence[str] = ()
    """Each is FIELD=HEADER."""
    date_order: Literal["dmy", "mdy"] | None = None
    titles: Sequence[str] = ()
    """Corrections, one for each draft. An empty one keeps what was read."""
    texts: Sequence[str] = ()

    @classmethod
    async def of(cls, form: Files) -> "Upload":
        files = [(file.filename or "", await file.read()) for file in form.file]
        return cls(files, form.column, form.date_order, form.title, form.text)

    @property
    def is_one_manuscript(self) -> bool:
        """Whether a typed abstract could stand in for one that was not found."""
        return len(self.files) == 1 or any(name.endswith(".tex") for name, _ in self.files)


async def read_upload(upload: Upload) -> ReadDrafts:
    if not any(Path(name).suffix.lower() in DRAFT_SUFFIXES for name, _ in upload.files):
        raise UserError(f"That kind of file is not read: use {', '.join(DRAFT_SUFFIXES)}.")
    task = ray.remote(_read).options(name="Reading an upload", num_cpus=0, max_retries=0)
    reading = task.remote(upload)
    try:
        with worker_errors():
            return await asyncio.wait_for(asyncio.wrap_future(reading.future()), _SECONDS)
    except TimeoutError:
        raise UserError(f"Reading took over {_SECONDS} seconds: send less at a time.") from None
    except WorkFailed:
        raise UserError("A file is damaged or too large to read: save it again.") from None
    finally:
        ray.cancel(reading, force=True)


def _read(upload: Upload) -> ReadDrafts:
    """No message names the scratch folder, or a flag of the command line."""
    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:

        def plain(message: str) -> str:
            return _FLAG.sub(r"`\1`", message.replace(scratch + os.sep, ""))

        try:
            read = _read_saved(upload, _save(upload.files, Path(scratch)))
        except NeedsAnswer as error:
            raise type(error)(plain(error.problem), _REMEDIES[type(error)], error.choices) from None
        except UserError as error:
            raise UserError(plain(str(error))) from None
    return read._replace(notices=[Notice(n.kind, plain(_without_advice(n))) for n in read.notices])


def _without_advice(notice: Notice) -> str:
    """A notice about settings says what was read, and then which flag would change that."""
    return split_sentences(notice)[0] if notice.kind == Kind.SETTINGS else notice


def _read_saved(upload: Upload, saved: list[Path]) -> ReadDrafts:
    columns = dict(column.split("=", 1) for column in upload.columns)
    settings = IngestSettings(columns=columns, date_order=upload.date_order)
    paths = [path for path in saved if path.is_dir() or path.suffix.lower() in SUFFIXES]
    corrections = list(zip_longest(upload.titles, upload.texts, fillvalue=""))
    title, text = corrections.pop() if len(corrections) == 1 else (None, None)
    read = read_drafts_with_notes(paths, settings, most=MOST_ITEMS, title=title, text=text)
    if corrections:
        read = _corrected(read, corrections)
    if unread := [path.name for path in saved if path not in paths]:
        read.notices.append(Notice(Kind.SKIPPED, f"No draft was looked for in {listed(unread)}."))
    return read


def _save(files: Sequence[tuple[str, bytes]], folder: Path) -> list[Path]:
    """Writes the files into a folder, and returns the files and folders at its top."""
    top = []
    for name, content in files:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        path = folder.joinpath(*parts)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except (OSError, ValueError):
            cause = f"The name {name[:80]!r} is given twice, or is not one that a file can have"
            raise UserError(f"{cause}: rename it.") from None
        top.append(folder / parts[0])
    return list(dict.fromkeys(top))


def _corrected(read: ReadDrafts, corrections: list[tuple[str, str]]) -> ReadDrafts:
    """What the reader said of a corrected manuscript gives way to what is reviewed."""
    if len(corrections) != len(read.drafts):
        raise UserError(
            f"There are {len(corrections)} titles or texts for {len(read.drafts)} drafts: "
            "give one for each."
        )
    drafts, notices = [], read.notices
    for draft, (typed_title, typed_text) in zip(read.drafts, corrections, strict=True):
        title = clean(typed_title) or draft.title
        abstract = clean_abstract(typed_text) or draft.abstract
        if (title, abstract) != (draft.title, draft.abstract):
            notices = [notice for notice in notices if not notice.startswith(f"Read {draft.id}: ")]
            reviewed = f"the title {title!r} and an abstract of {len(abstract.split()):,} words"
            notices.append(Notice(Kind.INPUT, f"Corrected {draft.id}: {reviewed}."))
        drafts.append(replace(draft, title=title, abstract=abstract))
    return read._replace(drafts=drafts, notices=notices)
