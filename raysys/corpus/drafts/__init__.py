"""Reads drafts to score. Each needs a title or text, and may have a date or references."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from raysys.config.advice import in_python
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder, listed
from raysys.corpus.clean.text import MAX_TEXT, clean, clean_abstract
from raysys.corpus.drafts.records import CUT, Draft, ReadDrafts, check_count, counted
from raysys.corpus.drafts.tables import Frame, read_table, rows_of
from raysys.corpus.manuscripts import FORMATS, finding, read_manuscript
from raysys.corpus.manuscripts.body import passages
from raysys.corpus.manuscripts.manuscript import SourceFolder
from raysys.corpus.readers import READERS, read_records
from raysys.corpus.readers.record import as_records, suffix_of
from raysys.errors import NoAbstract, UserError
from raysys.notices import Kind, Notice
from raysys.workspace.remote import local_file

__all__ = ["Draft", "ReadDrafts", "is_table", "read_drafts", "read_drafts_with_notes"]

MAX_DRAFTS = 100_000
BULK = 10
"""More drafts than this are `in_bulk`."""
DRAFT_SUFFIXES = tuple(suffix for suffix in {**FORMATS, ".zip": "", **READERS} if suffix != ".gz")

DraftSource = str | Path | Frame | Iterable[str | Path | Mapping[str, Any]]


def read_drafts(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> list[Draft]:
    """The drafts of `read_drafts_with_notes`. A notice of what was left out becomes a warning."""
    drafts, notices, _ = read_drafts_with_notes(source, settings, strict, most, title, text)
    for notice in notices:
        if notice.kind in (Kind.SKIPPED, Kind.CUT):
            warnings.warn(in_python(notice), stacklevel=3)
    return drafts


def read_drafts_with_notes(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> ReadDrafts:
    """Reads a table, a manuscript, a folder, a list of `Path`s, a DataFrame, texts or mappings.

    A damaged row is an error, so no draft goes unscored. `strict` is off when `settings.columns`
    was chosen for the corpus, and may not apply here. `title` and `text` replace those of a
    single draft; with an empty list for a source, they are the draft.
    """
    reader = _FileReader(settings, strict, most, clean(title or ""), clean_abstract(text or ""))
    if isinstance(source, str | Path):
        read = reader.file(source)
    elif isinstance(source, Frame):
        read = read_table("the DataFrame", as_records(rows_of(source)), settings, strict, most)
    else:
        rows: Iterable[Any] = [source] if isinstance(source, Mapping) else source
        items = list(islice(rows, most + 1))
        if items and all(isinstance(item, Path) for item in items):
            read = reader.files(items)
        else:
            given = [{"title": title, "abstract": text}] if reader.is_corrected else []
            table = read_table("the drafts", as_records(items or given), settings, strict, most)
            read = ReadDrafts(table.drafts, [])
    drafts = read.drafts
    if reader.is_corrected:
        if len(drafts) > 1:
            raise UserError(
                f"--title and --text correct one draft, and there are {len(drafts):,}: "
                "give that one alone."
            )
        title, text = reader.title or drafts[0].title, reader.text or drafts[0].abstract
        drafts[0] = replace(drafts[0], title=title, abstract=text)
    if len(drafts) > BULK:
        drafts[:] = [replace(draft, in_bulk=True) for draft in drafts]
    if cut := [draft.id for draft in drafts if CUT in draft.remarks]:
        message = f"The text of {counted(len(cut), 'draft')} was cut at {MAX_TEXT:,} characters"
        read.notices.append(Notice(Kind.CUT, f"{message}: {listed(cut)}."))
    return read


def is_table(path: Path, settings: IngestSettings) -> bool:
    """Whether `read_drafts` would read the path as a table, and not as manuscripts."""
    path, finder = path.expanduser(), DraftColumnFinder(settings.columns)
    return suffix_of(path) in READERS and not (path.is_dir() or finding.is_manuscript(path, finder))


@dataclass(frozen=True)
class _FileReader:
    """`title` and `text` are the user's corrections, with which no abstract need be found."""

    settings: IngestSettings
    strict: bool
    most: int
    title: str
    text: str

    @property
    def is_corrected(self) -> bool:
        return bool(self.title or self.text)

    def file(self, location: str | Path, label: str = "", root: Path | None = None) -> ReadDrafts:
        """Reads a file or a folder. `label` sets its ids apart from those of other files."""
        path, name = local_file(location), label or str(location)
        finder = DraftColumnFinder(self.settings.columns)
        try:
            if path.is_dir():
                return self.files(finding.manuscripts_in(path, name, finder), path)
            if path.suffix.lower() == ".zip" and path.is_file():
                with finding.unzipped(path, name) as folder:
                    paths = finding.manuscripts_in(folder, name, finder)
                    return self.files(paths, folder, f"{label}/" if label else "")
            if finding.is_manuscript(path, finder):
                return self.manuscript(path, name, label or path.name, root or path.parent)
        except OSError as error:
            raise UserError(f"{name} cannot be read ({error.strerror}): check the path.") from None
        if path.is_file() and suffix_of(path) not in READERS:
            kinds = ", ".join(DRAFT_SUFFIXES)
            raise UserError(f"{name} is not a kind of file that is read: use {kinds}.")
        records = read_records(path, finder)
        return read_table(name, records, self.settings, self.strict, self.most, label, path.name)

    def files(self, paths: list[Path], root: Path | None = None, prefix: str = "") -> ReadDrafts:
        """In a folder or a project, a file that gives no draft is passed over with a notice."""
        if len(paths) == 1 and not root:
            return self.file(paths[0])
        mains = list(filter(finding.is_main, dict.fromkeys(paths)))
        paths = finding.without_parts(list(dict.fromkeys(paths)), mains)
        check_count(len(paths), self.most, "these files")
        distinct = len({path.name for path in paths}) == len(paths)
        reader = self if len(paths) == 1 else replace(self, title="", text="")
        drafts, notices, errors = [], [], []
        for path in paths:
            label = str(path.relative_to(root)) if root else path.name if distinct else str(path)
            try:
                read = reader.file(path, prefix + label, root)
            except UserError as error:
                if not (root or mains) or not path.is_file():
                    raise
                errors.append(error)
                problem = error.problem if isinstance(error, NoAbstract) else str(error).rstrip(".")
                notices.append(Notice(Kind.SKIPPED, f"A file was passed over: {problem}."))
            else:
                drafts += read.drafts
                notices += read.notices
                check_count(len(drafts), self.most, "these files")
        if not drafts and len(paths) > 1 and self.is_corrected:
            return self.files(paths[:1], root, prefix)
        if not drafts:
            raise errors[0]
        return ReadDrafts(drafts, notices)

    def manuscript(self, path: Path, name: str, draft_id: str, root: Path) -> ReadDrafts:
        folder = SourceFolder(root)
        paper = read_manuscript(path, folder, name)
        if not (paper.abstract or self.is_corrected):
            remedy = "give its title and abstract with --title and --text"
            raise NoAbstract(f"{name} {paper.obstacle}", remedy, filter(None, [paper.title]))
        remarks = folder.remarks()
        if not (paper.abstract or self.text):
            remarks.append(f"It {paper.obstacle}, so the title alone is used.")
        elif paper.guessed and not self.text:
            remarks.append("Nothing in it is marked as the abstract, so its opening text is used.")
        title, abstract = self.title or paper.title, self.text or paper.abstract
        references = tuple(dict.fromkeys(entry.text for entry in paper.references))
        body = tuple(passages(paper.paragraphs, paper.references, paper.abstract))
        draft = Draft(draft_id, title, abstract, None, None, references, path.name, tuple(remarks))
        draft = replace(draft, body=body, is_manuscript=True)
        message = (
            f"Read {name}: {f'the title {title!r}' if title else 'no title'}, an abstract of "
            f"{len(abstract.split()):,} words and {counted(len(references), 'reference')}."
        )
        return ReadDrafts([draft], [Notice(Kind.INPUT, " ".join([message, *remarks]))])
