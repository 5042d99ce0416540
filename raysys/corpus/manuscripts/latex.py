"""Reads a LaTeX manuscript with pandoc, and the references that BibTeX would print."""

import re
from dataclasses import replace
from pathlib import Path

from raysys.corpus.clean.tex import tex_to_text
from raysys.corpus.clean.text import with_subtitle
from raysys.corpus.manuscripts import latex_source, manuscript
from raysys.corpus.manuscripts.bibliography import cited_entries
from raysys.corpus.manuscripts.latex_source import GROUP, OPTIONS
from raysys.corpus.manuscripts.manuscript import MAX_REFERENCES, Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.pandoc import Unparsable, parse
from raysys.corpus.manuscripts.paragraphs import Paragraph
from raysys.corpus.manuscripts.reference_list import Reference
from raysys.corpus.manuscripts.tree import CITE, Document, paragraphs

_FRONT = re.compile(
    rf"\\(?:sub)?title\s*{OPTIONS}{GROUP}|\\begin\{{abstract\}}(?s:.{{0,50000}}?)\\end\{{abstract\}}"
)
_BACK = re.compile(
    rf"{CITE}|\\(?:bibliography|addbibresource){OPTIONS}{GROUP}"
    r"|\\begin\{thebibliography\}.*?\\end\{thebibliography\}",
    re.DOTALL,
)
_KEYWORDS = re.compile(r"(?<=[.?!] )(?i:key ?words?|index terms)\s*[:.\u2014]")
_FRONT_PARAGRAPHS = 60


def read(path: Path, folder: SourceFolder) -> Manuscript:
    source = latex_source.gathered(path, folder)
    try:
        document = _parsed(source)
    except Unparsable:
        # TeX accepts much that pandoc does not, and a fault in the body should not cost the draft.
        if not (front := _FRONT.findall(source)):
            raise
        meta = _parsed(latex_source.definitions(source), *front).meta
        back = "".join(_BACK.findall(source))
        document = Document(meta, [{"t": "RawBlock", "c": ["latex", back]}])
        folder.unread["all but its title, abstract and citations"] = "not LaTeX that pandoc reads"
    raw, front_matter = document.raw_tex(), document
    if wrapped := _FRONT.findall(raw):  # in a publisher's own environment, such as `frontmatter`
        front_matter = Document(_parsed(*wrapped).meta | document.meta, [])

    title = with_subtitle(_texts(front_matter, "title")[-1], _texts(front_matter, "subtitle")[-1])
    abstract = _KEYWORDS.split(_texts(front_matter, "abstract")[0])[0]
    opening = [Paragraph(title, role="title")] if title else []
    body = list(paragraphs(document.blocks))
    if not (title and abstract):  # it sets them by hand
        opening += body[:_FRONT_PARAGRAPHS]
    references = _items(raw) or _cited(document, source, path, folder)
    stated = outlined(opening).with_stated(title, abstract)
    return replace(stated, references=references, paragraphs=body)


def _parsed(*pieces: str) -> Document:
    return parse("\n".join(pieces).encode(), "latex+raw_tex")


def _texts(document: Document, name: str) -> list[str]:
    """A command that is used twice gives a list."""
    value = document.field(name)
    return list(filter(None, value if isinstance(value, list) else [value])) or [""]


def _cited(document: Document, source: str, path: Path, folder: SourceFolder) -> list[Reference]:
    named = re.findall(rf"\\(?:bibliography|addbibresource){OPTIONS}\{{([^{{}}]*)\}}", source)
    names = filter(str.strip, ",".join(named).replace("\\jobname", path.stem).split(","))
    compiled = folder.find(f"{path.stem}.bbl", path.parent, needed=False)
    files = [folder.find(name, path.parent, suffix=".bib", needed=not compiled) for name in names]
    if compiled and not (files and all(files)):
        return _items(manuscript.without_comments(folder.text(compiled)))
    return cited_entries(document.citations(), list(filter(None, files)), folder)


def _items(source: str) -> list[Reference]:
    """Reads a typeset list: BibTeX's items, or biblatex's entries."""
    entries = []
    _, *parts = re.split(rf"\\bibitem\s*{OPTIONS}({GROUP})", source, maxsplit=MAX_REFERENCES + 1)
    for key, item in zip(parts[::2], parts[1::2], strict=True):
        entries.append((key[1:-1], item.partition("\\end{thebibliography}")[0][:5000]))
    for entry in source.split("\\entry{")[1 : MAX_REFERENCES + 2] if "\\endentry" in source else ():
        authors = ", ".join(re.findall(r"family=\{(.*)\},", entry)[:10])
        names = ("title", "subtitle", "journaltitle", "booktitle", "year", "eprint")
        fields = dict(re.findall(rf"\\field\{{(\w+)\}}({GROUP})", entry))
        doi = re.findall(r"\\verb\{doi\}\s*\\verb (\S+)", entry)
        text = ". ".join(filter(None, [authors, *map(fields.get, names), *doi]))
        entries.append((entry.partition("}")[0], text))
    return [Reference(key.strip().lower(), tex_to_text(text, names=False)) for key, text in entries]
