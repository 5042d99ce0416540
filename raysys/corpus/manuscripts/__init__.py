"""Reads a manuscript's title, abstract and references. Each reader is imported when it is needed.

A reader's `UserError` says what is wrong without its subject; the file's name is put before it.
"""

import zipfile
import zlib
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from raysys.corpus.clean.text import clean, clean_abstract
from raysys.corpus.manuscripts.manuscript import (
    MAX_FILE,
    MAX_REFERENCES,
    Manuscript,
    SourceFolder,
    check_size,
)
from raysys.errors import UserError

FORMATS = {
    ".pdf": "pdf",
    **dict.fromkeys((".tex", ".ltx"), "latex"),
    **dict.fromkeys((".docx", ".docm"), "word"),
    **dict.fromkeys((".md", ".markdown", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".xml", ".nxml", ".jats"), "jats"),
    ".txt": "plain",
}


def read_manuscript(path: Path, folder: SourceFolder, name: str) -> Manuscript:
    """Reads a file, and what it includes from `folder`. `name` is what messages call it."""
    reader = import_module(f"{__name__}.{FORMATS[path.suffix.lower()]}")
    try:
        if not (size := path.stat().st_size):
            raise UserError("is empty: save it again.")
        check_size(size, MAX_FILE)
        found: Manuscript = reader.read(path, folder)
    except UserError as error:
        raise UserError(f"{name} {error}") from None
    except (OSError, EOFError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{name} cannot be read ({error}): "
            "check that it is whole and of the kind that its name says."
        ) from None
    if len(found.references) > MAX_REFERENCES:
        raise UserError(f"{name} has more than {MAX_REFERENCES:,} references: give a part of it.")
    title = clean(found.title).rstrip(" *\u2217\u2020\u2021\u00a7\u22c6\u2605\u2606\u2729")
    references = dict.fromkeys(filter(None, map(clean, found.references)))
    found = replace(
        found, title=title, abstract=clean_abstract(found.abstract), references=list(references)
    )
    if "\ufffd" in found.title + found.abstract:
        return Manuscript(obstacle="is not UTF-8 or UTF-16 text (save it again as UTF-8)")
    return found
