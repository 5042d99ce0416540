"""What the user named as the corpus: files, folders, globs or `demo`."""

import fnmatch
import glob
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from raysys.corpus import demo
from raysys.corpus.columns import ColumnFinder
from raysys.corpus.readers import READERS, read_records
from raysys.corpus.readers.record import Record, suffix_of
from raysys.errors import UserError
from raysys.workspace.folder import Folder
from raysys.workspace.remote import downloaded, is_remote

_HIDDEN = (".", "_", "~$")
_DEMO_SLICE = 50_000
_LARGEST_DEMO = 10_000_000


class Source(Protocol):
    """What one task reads."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int: ...

    def digest(self) -> str: ...

    def records(self, finder: ColumnFinder) -> Iterator[Record]: ...


@dataclass(frozen=True)
class FileSource:
    path: Path
    name: str

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def records(self, finder: ColumnFinder) -> Iterator[Record]:
        return read_records(self.path, finder)


@dataclass(frozen=True)
class ObjectSource:
    """On S3, where any node can read it."""

    bucket: Folder
    key: str
    size: int

    @property
    def name(self) -> str:
        return f"{self.bucket}/{self.key}"

    def digest(self) -> str:
        with self.bucket.filesystem.open_input_file(self.bucket.path_of(self.key)) as file:
            return f"{self.size}:{file.metadata()['ETag'].decode()}"

    def records(self, finder: ColumnFinder) -> Iterator[Record]:
        with downloaded(self.bucket, self.key) as copy:
            try:
                yield from read_records(copy, finder)
            except UserError as error:
                raise UserError(str(error).replace(str(copy), self.name)) from None


@dataclass(frozen=True)
class DemoSource:
    papers: range
    total: int
    name: str = "demo"

    @property
    def size(self) -> int:
        return len(self.papers)

    def digest(self) -> str:
        return f"{demo.REVISION}:{self.total}"

    def records(self, finder: ColumnFinder) -> Iterator[Record]:
        return (Record(index + 1, demo.paper(index, self.total)) for index in self.papers)


def find_sources(named: Sequence[str | Path], workspace: Path) -> tuple[list[Source], list[Path]]:
    """The sources, and the files in named folders that are of no kind that is read."""
    if not named:
        raise UserError("No papers were named: give a file, a folder, a glob or `demo`.")
    if any(re.fullmatch(r"demo(:.*)?", str(name)) for name in named):
        return _demo(named), []
    files: dict[Path, None] = {}
    objects: dict[str, Source] = {}
    passed_over = []
    for name in map(str, named):
        if is_remote(name):
            stored, others = _objects(name, workspace)
            objects |= {source.name: source for source in stored}
            passed_over += others
            continue
        path = Path(name).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [file for match in sorted(matches) for file in _files(match.resolve(), workspace)]
        readable = [file for file in found if path.is_file() or suffix_of(file) in READERS]
        if not readable:
            raise UserError(f"There is no file of papers at {name}: check the path, or try `demo`.")
        files |= dict.fromkeys(readable)
        passed_over += sorted(set(found) - set(readable))
    names = [file.name for file in files]
    distinct = len(set(names)) == len(names)
    local = [FileSource(file, file.name if distinct else str(file)) for file in files]
    return [*local, *objects.values()], passed_over


def _objects(address: str, workspace: Path) -> tuple[list[ObjectSource], list[Path]]:
    """One object, those under a prefix, or those that match a glob."""
    name, _, pattern = address.removeprefix("s3://").strip("/").partition("/")
    bucket = Folder.at(f"s3://{name}")
    if pattern and (named := bucket.filesystem.get_file_info(bucket.path_of(pattern))).is_file:
        return [ObjectSource(bucket, pattern, named.size)], []
    fixed = re.split(r"(?:^|/)[^/]*[*?[]", pattern)[0]
    prefix = f"{fixed}/" if fixed else ""
    found = {
        prefix + key: size
        for key, size in (bucket / fixed if fixed else bucket).sizes().items()
        if (fixed == pattern or fnmatch.fnmatchcase(prefix + key, pattern))
        and not any(part.startswith(_HIDDEN) for part in key.split("/"))
        and not Path(name, prefix + key).is_relative_to(workspace)
    }
    readable = {key: size for key, size in found.items() if suffix_of(Path(key)) in READERS}
    if not readable:
        raise UserError(f"There is no file of papers at {address}: check the address.")
    others = [Path(key) for key in found if key not in readable]
    return [ObjectSource(bucket, key, size) for key, size in readable.items()], others


def _files(path: Path, workspace: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(_HIDDEN) and child != workspace:
            yield from _files(child, workspace)


def _demo(named: Sequence[str | Path]) -> list[Source]:
    size = str(named[0]).partition(":")[2] or str(demo.DEFAULT_SIZE)
    if len(named) > 1:
        raise UserError("`demo` is synthetic and cannot be mixed with other papers: name it alone.")
    if not size.isdecimal() or not 1 <= int(size) <= _LARGEST_DEMO:
        raise UserError(f"demo:N takes 1 to {_LARGEST_DEMO:,} papers, as in demo:2000.")
    total = int(size)
    return [
        DemoSource(range(start, min(start + _DEMO_SLICE, total)), total)
        for start in range(0, total, _DEMO_SLICE)
    ]
