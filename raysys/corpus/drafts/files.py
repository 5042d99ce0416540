"""Reads drafts from files and folders, each a table or a manuscript."""

from dataclasses import dataclass, replace
from pathlib import Path

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder
from raysys.corpus.drafts.records import Draft, ReadDrafts, check_count, counted
from raysys.corpus.drafts.tables import read_table
from raysys.corpus.manuscripts import FORMATS, read_manuscript
from raysys.corpus.manuscripts.finding import (
    files_in,
    is_main,
    is_manuscript,
    unzipped,
    without_parts,
)
from raysys.corpus.manuscripts.manuscript import SourceFolder
from raysys.corpus.readers import READERS, read_records
from raysys.corpus.readers.record import suffix_of
from raysys.errors import NoAbstract, UserError
from raysys.notices import Kind, Notice
from raysys.workspace.remote import local_file

DRAFT_SUFFIXES = tuple(suffix for suffix in {**FORMATS, ".zip": "", **READERS} if suffix != ".gz")


def is_table(path: Path, settings: IngestSettings) -> bool:
    """Whether `read_drafts` would read the path as a table, and not as manuscripts."""
    path, finder = path.expanduser(), DraftColumnFinder(settings.columns)
    return suffix_of(path) in READERS and not path.is_dir() and not is_manuscript(path, finder)


@dataclass(frozen=True)
class FileReader:
    """`title` and `text` are the user's corrections, with which no abstract need be found."""

    settings: IngestSettings
    strict: bool
    most: int
    title: str
    text: str

    @property
    def corrected(self) -> bool:
        return bool(self.title or self.text)

    def file(self, location: str | Path, label: str = "", root: Path | None = None) -> ReadDrafts:
        """Reads a file or a folder. `label` sets its ids apart from those of other files."""
        path, name = local_file(location), label or str(location)
        finder = DraftColumnFinder(self.settings.columns)
        try:
            if path.is_dir():
                return self.folder(path, name)
            if path.suffix.lower() == ".zip" and path.is_file():
                with unzipped(path, name) as folder:
                    return self.folder(folder, name, f"{label}/" if label else "")
            if is_manuscript(path, finder):
                return self.manuscript(path, name, label or path.name, root or path.parent)
        except OSError as error:
            raise UserError(f"{name} cannot be read ({error.strerror}): check the path.") from None
        if path.is_file() and suffix_of(path) not in READERS:
            raise UserError(
                f"{name} is not a kind of file that is read: use {', '.join(DRAFT_SUFFIXES)}."
            )
        records = read_records(path, finder)
        read = read_table(name, records, self.settings, self.strict, self.most, label, is_file=True)
        return read._replace(drafts=[replace(draft, origin=path.name) for draft in read.drafts])

    def folder(self, folder: Path, name: str, prefix: str = "") -> ReadDrafts:
        finder = DraftColumnFinder(self.settings.columns)
        if not (paths := [path for path in files_in(folder) if is_manuscript(path, finder)]):
            raise UserError(f"There are no manuscripts in {name}: name a file of drafts.")
        return self.files(paths, folder, prefix)

    def files(self, paths: list[Path], root: Path | None = None, prefix: str = "") -> ReadDrafts:
        """In a folder or a project, a file that gives no draft is passed over with a notice."""
        if len(paths) == 1 and not root:
            return self.file(paths[0])
        mains = list(filter(is_main, dict.fromkeys(paths)))
        paths = without_parts(list(dict.fromkeys(paths)), mains)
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
        if not drafts and len(paths) > 1 and self.corrected:
            return self.files(paths[:1], root, prefix)
        if not drafts:
            raise errors[0]
        return ReadDrafts(drafts, notices)

    def manuscript(self, path: Path, name: str, own_id: str, root: Path) -> ReadDrafts:
        folder = SourceFolder(root)
        found = read_manuscript(path, folder, name)
        if not (found.abstract or self.corrected):
            remedy = "give its title and abstract with --title and --text"
            raise NoAbstract(f"{name} {found.obstacle}", remedy, filter(None, [found.title]))
        remarks = [
            f"Some of its parts are {reason}, and were not read: {', '.join(files[:10])}."
            for reason in dict.fromkeys(folder.unread.values())
            if (files := [file for file, own in folder.unread.items() if own == reason])
        ]
        if not (found.abstract or self.text):
            remarks.append(f"It {found.obstacle}, so the title alone is used.")
        elif found.guessed and not self.text:
            remarks.append("Nothing in it is marked as the abstract, so its opening text is used.")
        title, abstract = self.title or found.title, self.text or found.abstract
        references = tuple(found.references)
        draft = Draft(own_id, title, abstract, None, None, references, path.name, tuple(remarks))
        said = (
            f"Read {name}: {f'the title {title!r}' if title else 'no title'}, an abstract of "
            f"{len(abstract.split()):,} words and {counted(len(references), 'reference')}."
        )
        return ReadDrafts([draft], [Notice(Kind.INPUT, " ".join([said, *remarks]))])
