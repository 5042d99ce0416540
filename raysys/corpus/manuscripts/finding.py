"""Tells manuscripts from tables, and from the figures, inputs and notes that lie beside them."""

import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.manuscripts import FORMATS, manuscript
from raysys.corpus.manuscripts.manuscript import MAX_FILE, MAX_SOURCE, SourceFolder, decoded
from raysys.corpus.readers import tagged_reader
from raysys.corpus.readers.files import HIDDEN_NAMES
from raysys.corpus.readers.headers import SEARCH_ROWS
from raysys.corpus.readers.tables import find_layout
from raysys.errors import UserError

MAX_FILES = 5_000
PARTS = (".bib", ".bbl", ".sty", ".cls", ".bst", ".csl", ".yml", ".yaml")
_SNIFFED = 2**16
_DEEPEST = 4
_NOTES = re.compile(
    r"(?i)(?:\d*readme|licen[cs]e|changelog|contributing|code_of_conduct|requirements|todo)\b"
)
_COMPANION = re.compile(
    r"(?i)(?:^|[\W_])(?:supp(?:l\w*)?|si|appendix|response|rebuttal|reply|cover_?letter|diff)(?:$|[\W_\d])"
)
_INCLUDED = re.compile(
    r"(?:\\(?:in|sub|lstin)[^{}\n]{0,99}\{|!\[[^\]]{0,999}\]\(|include )([^{}()>\s]{1,200})"
)
_PROSE_LINE = re.compile(r"[a-z]|(?i:abstract|summary|title|keywords)\s*(?::|$)")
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
    layout = find_layout(lines[:SEARCH_ROWS], finder)
    header = layout.header
    if header.names[0].endswith(":"):
        return False
    if header.width < 2:  # a list under a header, with no sentence that runs over lines
        is_prose = "\n\n" in text.strip() or any(map(_PROSE_LINE.match, lines[1:]))
        is_header = len(lines[0]) < 30 and ":" not in lines[0] and finder.strength(lines[:1])
        return bool(is_header) and not is_prose
    is_first, is_even = header.place == 0, layout.is_even and len(layout.rows) > header.place + 1
    named = 0 if header.is_data else header.strength
    if layout.separator == "\t":
        return named > 1 or (is_first and is_even)
    if not named or any(len(name.split()) > 6 for name in header.names):  # commas of a sentence
        return False
    return (is_first or is_even) if named > 1 else (is_first and is_even)


def is_main(path: Path) -> bool:
    """Whether a file is a whole LaTeX or Quarto document, which may have parts around it."""
    kind = FORMATS.get(path.suffix.lower())
    if kind == "latex" and path.is_file():
        source = manuscript.without_comments(decoded(path, MAX_SOURCE))
        has_class_elsewhere = "\\begin{document}" in source and "\\documentclass" not in source
        return has_class_elsewhere or bool(_DOCUMENT.search(source))
    return path.suffix.lower() in (".qmd", ".rmd") and not path.name.startswith("_")


def manuscripts_in(folder: Path, name: str, finder: ColumnFinder) -> list[Path]:
    """Lists a folder's manuscripts. Links that lead out of it are left out."""
    root, manuscripts, seen = SourceFolder(folder), [], 0
    for parent, folders, files in os.walk(folder):
        seen += len(files) + len(folders)
        if seen > MAX_FILES:
            raise UserError(f"{folder} holds more than {MAX_FILES:,} files: name the manuscripts.")
        paths = [Path(parent, file) for file in sorted(files) if not file.startswith(HIDDEN_NAMES)]
        paths = [path for path in paths if root.holds(path) and is_manuscript(path, finder)]
        manuscripts += [path for path in paths if not _NOTES.match(path.name)]
        deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST or any(map(is_main, paths))
        folders[:] = [] if deep else sorted(f for f in folders if not f.startswith(HIDDEN_NAMES))
    if not manuscripts:
        raise UserError(f"There are no manuscripts in {name}: name a file of drafts.")
    return manuscripts


def without_parts(paths: Sequence[Path], mains: Sequence[Path]) -> list[Path]:
    """Leaves out the main files' inputs, figures, outputs and supplements. Mains come first."""
    if not mains:
        return [path for path in paths if path.suffix.lower() not in PARTS] or list(paths)
    homes = {main.parent for main in mains}
    sources = [p for p in paths if p in mains or FORMATS.get(p.suffix.lower()) == "latex"]
    included = set()
    for source in filter(Path.is_file, sources):
        names = _INCLUDED.findall(decoded(source, MAX_SOURCE))
        included |= {Path(name).stem for name in names} - {source.stem}

    def is_part(path: Path) -> bool:
        return not homes.isdisjoint(path.parents) and bool(
            path.parent not in homes
            or path.suffix.lower() not in FORMATS
            or path in sources
            or path.stem in included
            or any(path.stem == main.stem for main in mains)
            or _NOTES.match(path.name)
        )

    papers = [main for main in mains if not (_COMPANION.search(main.stem) or main.stem in included)]
    return [*(papers or mains), *(path for path in paths if not (path in mains or is_part(path)))]


@contextmanager
def unzipped(path: Path, name: str) -> Iterator[Path]:
    """Unpacks the manuscripts in an archive, such as Overleaf's download, and what they include."""
    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:
        with manuscript.reading(path, name), zipfile.ZipFile(path) as archive:
            wanted = (*FORMATS, *PARTS, ".json")
            members = [m for m in archive.infolist() if m.filename.lower().endswith(wanted)]
            if len(members) > MAX_FILES:
                raise UserError(f"holds more than {MAX_FILES:,} files: give the manuscript alone.")
            for file, content in manuscript.unpacked(archive, members, MAX_FILE):
                if SourceFolder(Path(scratch)).holds(copy := Path(scratch, file)):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
        yield Path(scratch)
