"""Reads a manuscript's text and references. Each reader is imported when needed."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from raysys.corpus.clean.text import clean, clean_abstract
from raysys.corpus.manuscripts.body import RAISED
from raysys.corpus.manuscripts.manuscript import MAX_REFERENCES, Manuscript, SourceFolder, reading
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
    with reading(path, name):
        paper: Manuscript = reader.read(path, folder)
        if len(paper.references) > MAX_REFERENCES:
            raise UserError(f"has more than {MAX_REFERENCES:,} references: give a part of it.")
    title = clean(RAISED.sub("", paper.title)).rstrip(
        " *\u2217\u2020\u2021\u00a7\u22c6\u2605\u2606\u2729"
    )
    abstract = clean_abstract(RAISED.sub("", paper.abstract))
    if "\ufffd" in title + abstract:
        return Manuscript(obstacle="is not UTF-8 or UTF-16 text (save it again as UTF-8)")
    cleaned = (entry._replace(text=clean(RAISED.sub("", entry.text))) for entry in paper.references)
    references = [entry for entry in cleaned if entry.text]
    return replace(paper, title=title, abstract=abstract, references=references)
