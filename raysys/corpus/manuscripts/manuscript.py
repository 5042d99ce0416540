"""What a manuscript reader returns, and the only way in which it opens files."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from raysys.corpus.manuscripts.paragraphs import Paragraph
from raysys.corpus.manuscripts.reference_list import Reference
from raysys.corpus.readers.record import encoding_of
from raysys.errors import UserError

MB = 10**6
MAX_FILE = 100 * MB
MAX_SOURCE = 3 * MB
"""For plain text, Markdown or LaTeX, with all that it includes."""
MAX_XML = 30 * MB
MAX_INCLUDED = 500
MAX_REFERENCES = 2_000

_DAMAGE = (OSError, EOFError, RecursionError, NotImplementedError, zipfile.BadZipFile, zlib.error)
_HIDDEN_TEX = re.compile(
    r"\\(?:url|href)\{[^{}\n]{0,500}\}|\\verb\*?([^\w\s]).{0,200}?\1|\\[\\%]"
    r"|(?P<comment>%.*\n?[ \t]*)"
    r"|(?P<block>\\begin\s*\{(comment|verbatim|lstlisting|minted|CCSXML)\}"
    r"(?s:.*?)(?:\\end\s*\{\4\}|\Z))"
)


@dataclass(frozen=True)
class Manuscript:
    title: str = ""
    abstract: str = ""
    references: list[Reference] = field(default_factory=list)
    paragraphs: Sequence[Paragraph] = ()
    """All of them, in order, with the headings."""
    guessed: bool = False
    """Whether the abstract is only the opening paragraph, with nothing to mark it."""
    obstacle: str = "has no abstract that could be found"
    """Why there is no abstract, if there is none."""

    def with_stated(self, title: str, abstract: str) -> "Manuscript":
        """What the metadata states replaces what was found in the text."""
        manuscript = replace(self, title=title or self.title)
        return replace(manuscript, abstract=abstract, guessed=False) if abstract else manuscript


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
        file = next(filter(os.path.isfile, inside), None)
        if needed and not file:
            outside = len(inside) < len(paths)
            self.unread[name] = "outside the manuscript's folder" if outside else "missing"
        self._included += needed
        if self._included > MAX_INCLUDED:
            raise UserError(f"includes more than {MAX_INCLUDED} files: give its PDF instead.")
        return file

    def text(self, path: Path) -> str:
        """Reads the manuscript, or a part of it."""
        self._read += path.stat().st_size
        check_size(self._read, MAX_SOURCE, "of text")
        return decoded(path)

    def remarks(self) -> list[str]:
        parts: dict[str, list[str]] = {}
        for name, reason in self.unread.items():
            parts.setdefault(reason, []).append(name)
        return [
            f"Some of its parts are {reason}, and were not read: {', '.join(names[:10])}."
            for reason, names in parts.items()
        ]


@contextmanager
def reading(path: Path, name: str) -> Iterator[None]:
    """Checks a file's size, and puts its name before a `UserError`, which here has no subject."""
    try:
        if not (size := path.stat().st_size):
            raise UserError("is empty: save it again.")
        check_size(size, MAX_FILE)
        yield
    except UserError as error:
        raise UserError(f"{name} {error}") from None
    except _DAMAGE as error:
        raise UserError(
            f"{name} cannot be read ({error}): "
            "check that it is whole and of the kind that its name says."
        ) from None


def check_size(size: int, limit: int, what: str = "in size") -> None:
    if size > limit:
        raise UserError(f"is over the limit of {limit // MB} MB {what}: give a smaller file.")


def decoded(path: Path, most: int = -1) -> str:
    """Reads UTF-8 or UTF-16. Other bytes become U+FFFD, which matters only in what is kept."""
    with path.open("rb") as file:
        content = file.read(most)
    text = content.decode(encoding_of(content), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_comments(source: str) -> str:
    """Drops the comments and listings of LaTeX, so that no command in them is followed."""

    def shown(match: re.Match[str]) -> str:
        if mark := match[1]:  # of \verb
            return re.sub(r"[\\{}%$#^]", "", match[0].split(mark)[-2])
        if not match["comment"]:
            return "" if match["block"] else match[0]
        # A comment must not join a command to the next word, nor hide a blank line.
        before = source[max(match.start() - 30, 0) : match.start()]
        if source.startswith("\n", match.end()) and not before.endswith("\n"):
            return "\n"
        return " " if re.search(r"\\[a-zA-Z]+\Z", before) else ""

    return _HIDDEN_TEX.sub(shown, source)


def unpacked(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], limit: int
) -> Iterator[tuple[str, bytes]]:
    check_size(sum(member.file_size for member in members), limit, "when unpacked")
    for member in members:
        if member.flag_bits & 1:
            raise UserError("is encrypted: save a copy without the password.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("unusual compression")  # whose output cannot be bounded
        with archive.open(member) as file:
            yield member.filename, file.read(member.file_size)


def parsed_xml(content: bytes) -> Any:
    """No DTD is loaded and no entity expanded, so that no other file is read."""
    from lxml import etree

    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        return etree.fromstring(content.lstrip(b" \r\n\t"), parser)
    except etree.XMLSyntaxError as error:
        raise UserError(f"has XML that cannot be read ({error.msg}): save it again.") from None
