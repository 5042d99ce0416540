"""Tells manuscripts from tables, and from the figures, inputs and notes that lie beside them."""

import csv
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.manuscripts import FORMATS
from raysys.corpus.manuscripts.manuscript import (
    MAX_FILE,
    MAX_SOURCE,
    SourceFolder,
    check_size,
    decoded,
    unpacked,
    without_comments,
)
from raysys.corpus.readers import tagged_reader
from raysys.errors import UserError

MAX_FILES = 5_000
PARTS = (".bib", ".bbl", ".sty", ".cls", ".bst", ".csl", ".yml", ".yaml")
_SNIFFED = 2**16
_DEEPEST = 4
_HIDDEN = (".", "_", "~$")
_NOTES = re.compile(
    r"(?i)(?:\d*readme|licen[cs]e|changelog|contributing|code_of_conduct|requirements|todo)\b"
)
_COMPANION = re.compile(
    r"(?i)(?:^|[\W_])(?:supp(?:l\w*)?|si|appendix|response|rebuttal|reply|cover_?letter|diff)(?:$|[\W_\d])"
)
_INCLUDED = re.compile(
    r"(?:\\(?:in|sub|lstin)[^{}\n]{0,99}\{|!\[[^\]]{0,999}\]\(|include )([^{}()>\s]{1,200})"
)
_DOCUMENT = re.compile(
    r"\\document(?:class|style)\s*(?:\[[^\]]{0,999}\])?\s*\{(?!subfiles|standalone)"
)


def is_manuscript(path: Path, finder: ColumnFinder) -> bool:
    """A `.txt` or `.xml` file may also be a table, and is told by its content."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS or not os.path.isfile(path):  # noqa: PTH113
        return False
    if suffix == ".xml":
        return bool(re.search(r"<(?:\w+:)?article[\s>]", decoded(path, _SNIFFED)))
    return suffix != ".txt" or not _is_table(decoded(path, _SNIFFED), finder)


def _is_table(text: str, finder: ColumnFinder) -> bool:
    lines = [line for line in text.split("\n") if line.strip()]
    if not lines or tagged_reader(text[:500].splitlines()[:5]):
        return True
    for mark in "\t,;|":
        for place, line in enumerate(lines[:50]):
            rest = (own.replace("\0", "") for own in lines[place:])
            rows = list(islice(csv.reader(rest, delimiter=mark), 4)) if mark in line else [[]]
            header, width = rows[0], sum(bool(cell.strip()) for cell in rows[0])
            if width < 2 or header[0].rstrip().endswith(":"):
                continue
            even = len(rows) > 1 and all(len(row) == len(header) for row in rows[:3])
            named = finder.strength(header)
            if mark == "\t" and (named > 1 or (even and not place)):
                return True
            terse = all(len(cell.split()) < 7 for cell in header) and (even or not place)
            if terse and (named > 1 or (named and even and not place)):
                return True
    # A table of one column: a header, and no sentence that runs over lines.
    is_list = "\n\n" not in text.strip() and not any(
        line[0].islower() or re.match(r"(?i)(?:abstract|summary|title|keywords)\s*(?::|$)", line)
        for line in lines[1:]
    )
    return (
        is_list
        and len(lines[0]) < 30
        and not lines[0].count(":")
        and bool(finder.strength([lines[0].strip()]))
    )


def is_main(path: Path) -> bool:
    """Whether a file is a whole LaTeX or Quarto document, which may have parts around it."""
    kind = FORMATS.get(path.suffix.lower())
    if kind == "latex" and path.is_file():
        source = without_comments(decoded(path, MAX_SOURCE))
        return bool(_DOCUMENT.search(source)) or (
            "\\begin{document}" in source and "\\documentclass" not in source
        )
    return path.suffix.lower() in (".qmd", ".rmd") and not path.name.startswith("_")


def files_in(folder: Path) -> list[Path]:
    """Lists a folder's files that may be manuscripts. Links that lead out of it are left out."""
    inside, found, seen = SourceFolder(folder), [], 0
    for parent, folders, names in os.walk(folder):
        seen += len(names) + len(folders)
        if seen > MAX_FILES:
            raise UserError(f"{folder} holds more than {MAX_FILES:,} files: name the manuscripts.")
        paths = [Path(parent, name) for name in sorted(names) if not name.startswith(_HIDDEN)]
        paths = [
            p for p in paths if p.suffix.lower() in FORMATS and inside.holds(p) and p.is_file()
        ]
        found += [path for path in paths if not _NOTES.match(path.name)]
        deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST or any(map(is_main, paths))
        folders[:] = [] if deep else sorted(f for f in folders if not f.startswith(_HIDDEN))
    return found


def without_parts(paths: Sequence[Path], mains: Sequence[Path]) -> list[Path]:
    """Leaves out the main files' inputs, figures, outputs and supplements. Mains come first."""
    if not mains:
        return [path for path in paths if path.suffix.lower() not in PARTS] or list(paths)
    homes = {main.parent for main in mains}
    sources = [p for p in paths if p in mains or FORMATS.get(p.suffix.lower()) == "latex"]
    named = {
        Path(name).stem
        for path in sources
        if path.is_file()
        for name in re.findall(
            _INCLUDED,
            decoded(path, MAX_SOURCE),
        )
        if Path(name).stem != path.stem
    }

    def is_part(path: Path) -> bool:
        return not homes.isdisjoint(path.parents) and bool(
            path.parent not in homes
            or path.suffix.lower() not in FORMATS
            or path in sources
            or path.stem in named
            or any(path.stem == main.stem for main in mains)
            or _NOTES.match(path.name)
        )

    papers = [
        main for main in mains if not (_COMPANION.search(main.stem) or main.stem in named)
    ] or mains
    return [*papers, *(path for path in paths if path not in mains and not is_part(path))]


@contextmanager
def unzipped(path: Path, name: str) -> Iterator[Path]:
    """Unpacks the manuscripts in an archive, such as Overleaf's download, and what they include."""
    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:
        try:
            check_size(path.stat().st_size, MAX_FILE)
            with zipfile.ZipFile(path) as archive:
                wanted = (*FORMATS, *PARTS, ".json")
                members = [m for m in archive.infolist() if m.filename.lower().endswith(wanted)]
                if len(members) > MAX_FILES:
                    raise UserError(
                        f"holds more than {MAX_FILES:,} files: give the manuscript alone."
                    )
                check_size(sum(member.file_size for member in members), MAX_FILE, "when unpacked")
                for member in members:
                    if SourceFolder(Path(scratch)).holds(copy := Path(scratch, member.filename)):
                        copy.parent.mkdir(parents=True, exist_ok=True)
                        copy.write_bytes(unpacked(archive, member, MAX_FILE))
        except UserError as error:
            raise UserError(f"{name} {error}") from None
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{name} cannot be read ({error}): check that it is whole.") from None
        yield Path(scratch)
