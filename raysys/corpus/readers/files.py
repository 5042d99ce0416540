"""Lists the files that a name stands for: one file, a folder or a glob, on disk or on S3."""

import fnmatch
import glob
import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers import read_records
from raysys.corpus.readers.record import RawRecord
from raysys.errors import UserError
from raysys.workspace.folder import Folder
from raysys.workspace.remote import downloaded, is_remote

HIDDEN_NAMES = (".", "_", "~$")
_END_BYTES = 2**20


@dataclass(frozen=True)
class FileSource:
    path: Path
    name: str
    bulk: bool = False
    """Whether the file is one shard of a database."""

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def digest(self) -> str:
        with self.path.open("rb") as file:
            if self.bulk and self.path.suffix == ".gz":  # it ends with a checksum of the whole
                start = file.read(_END_BYTES)
                file.seek(max(self.size - _END_BYTES, 0))
                return f"{self.size}:{hashlib.sha256(start + file.read()).hexdigest()}"
            return hashlib.file_digest(file, "sha256").hexdigest()

    def opened(self) -> IO[bytes]:
        return self.path.open("rb")

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        return read_records(self.path, finder)


@dataclass(frozen=True)
class ObjectSource:
    """A file on S3, where any node can read it."""

    bucket: Folder = field(hash=False)
    key: str
    size: int
    bulk: bool = False

    @property
    def name(self) -> str:
        return f"{self.bucket}/{self.key}"

    @property
    def path(self) -> Path:
        return Path(self.bucket.path_of(self.key))

    def digest(self) -> str:
        with self.bucket.filesystem.open_input_file(self.bucket.path_of(self.key)) as file:
            return f"{self.size}:{file.metadata()['ETag'].decode()}"

    def opened(self) -> IO[bytes]:
        file = self.bucket.filesystem.open_input_file(self.bucket.path_of(self.key))
        return io.BufferedReader(file, 4 * _END_BYTES)

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        with downloaded(self.bucket, self.key) as copy:
            try:
                yield from read_records(copy, finder)
            except UserError as error:
                raise UserError(str(error).replace(str(copy), self.name)) from None


File = FileSource | ObjectSource


def files_at(name: str, workspace: Path) -> tuple[list[File], bool]:
    """Returns the files, and whether the name is that of a single file."""
    if is_remote(name):
        return _objects(name, workspace)
    path = Path(name).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for match in sorted(matches) for file in _below(match.resolve(), workspace)]
    return [FileSource(file, str(file)) for file in files], path.is_file()


def _objects(address: str, workspace: Path) -> tuple[list[File], bool]:
    name, _, pattern = address.removeprefix("s3://").strip("/").partition("/")
    bucket = Folder.at(f"s3://{name}")
    if pattern and (named := bucket.filesystem.get_file_info(bucket.path_of(pattern))).is_file:
        return [ObjectSource(bucket, pattern, named.size)], True
    fixed = re.split(r"(?:^|/)[^/]*[*?[]", pattern)[0]
    prefix = f"{fixed}/" if fixed else ""
    inside = Path(name, fixed).is_relative_to(workspace / "fetched")
    return [
        ObjectSource(bucket, prefix + key, size)
        for key, size in (bucket / fixed if fixed else bucket).sizes().items()
        if (fixed == pattern or fnmatch.fnmatchcase(prefix + key, pattern))
        and not any(part.startswith(HIDDEN_NAMES) for part in key.split("/"))
        and (inside or not Path(name, prefix + key).is_relative_to(workspace))
    ], False


def _below(path: Path, workspace: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not child.name.startswith(HIDDEN_NAMES) and child != workspace:
            yield from _below(child, workspace)
