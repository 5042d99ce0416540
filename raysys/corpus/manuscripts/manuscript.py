"""What a manuscript reader returns, and the only way in which it opens files."""

import json
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from raysys.errors import UserError

MB = 10**6
MAX_FILE = 100 * MB
MAX_SOURCE = 3 * MB
"""For plain text, Markdown or LaTeX, with all that it includes."""
MAX_XML = 30 * MB
MAX_BIBLIOGRAPHY = 100 * MB
MAX_INCLUDED = 500
MAX_REFERENCES = 2_000


@dataclass(frozen=True)
class Manuscript:
    title: str = ""
    abstract: str = ""
    references: list[str] = field(default_factory=list)
    guessed: bool = False
    """Whether the abstract is only the opening paragraph, with nothing to mark it."""
    obstacle: str = "has no abstract that could be found"
    """Why there is no abstract, if there is none."""


class SourceFolder:
    """The folder that a manuscript may include files from. It notes those that were not read."""

    def __init__(self, root: Path) -> None:
        self._root, self._read, self._included = root.resolve(), 0, 0
        self.unread: dict[str, str] = {}

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._root)

    def find(self, name: str, *places: Path, suffix: str = "", needed: bool = True) -> Path | None:
        """Finds a file that the manuscript names, with or without its suffix."""
        name = name.replace("\0", "").strip(' \n"')[:250]
        paths = [place / (name + ending) for place in places for ending in (suffix, "")]
        inside = [path for path in paths if self.holds(path)]
        found = next(filter(os.path.isfile, inside), None)
        if needed and not found:
            outside = len(inside) < len(paths)
            self.unread[name] = "outside the manuscript's folder" if outside else "missing"
        self._included += needed
        if self._included > MAX_INCLUDED:
            raise UserError(f"includes more than {MAX_INCLUDED} files: give its PDF instead.")
        return found

    def text(self, path: Path) -> str:
        """Reads the manuscript, or a part of it."""
        self._read += path.stat().st_size
        check_size(self._read, MAX_SOURCE, "of text")
        return decoded(path)


def check_size(size: int, limit: int, what: str = "in size") -> None:
    if size > limit:
        raise UserError(f"is over the limit of {limit // MB} MB {what}: give a smaller file.")


def decoded(path: Path, most: int = -1) -> str:
    """Reads UTF-8 or UTF-16. Other bytes become U+FFFD, which matters only in what is kept."""
    with path.open("rb") as file:
        content = file.read(most)
    text = content.decode(json.detect_encoding(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limit: int) -> bytes:
    check_size(member.file_size, limit, "when unpacked")
    if member.flag_bits & 1:
        raise UserError("is encrypted: save a copy without the password.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("unusual compression")  # whose output cannot be bounded
    with archive.open(member) as file:
        return file.read(member.file_size)
