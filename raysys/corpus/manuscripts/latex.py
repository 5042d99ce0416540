"""Reads a LaTeX manuscript: its main file, the files that it inputs, and its bibliography."""

import re
from collections.abc import Iterator
from pathlib import Path

from raysys.corpus.manuscripts.bibliography import cited_entries
from raysys.corpus.manuscripts.manuscript import MAX_REFERENCES, Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.paragraphs import Paragraph
from raysys.corpus.manuscripts.tex import (
    Macros,
    after_options,
    argument,
    arguments_of,
    without_comments,
    without_false_branches,
    without_uses,
)

_INPUT = re.compile(
    r"\\(?:(?:input|include|subfile)(?:\s*\{(?P<name>[^{}#\\]+)\}|\s+(?P<bare>[\w./-]+))"
    r"|(?:sub)?(?:import|inputfrom|includefrom)\*?\s*\{(?P<place>[^{}#\\]*)\}\s*\{(?P<file>[^{}#\\]+)\})"
)
_TITLES = (
    "title",
    "Title|TITLE",
    "(?:icml|aistats|mlsys|paper|article|Article|full|the|my)[tT]itle",
)
_ABSTRACT = re.compile(
    r"\\begin\s*\{((?:sci|en|english|one-?col)?abstract\*?|summary)\}", re.IGNORECASE
)
_KEYWORDS = re.compile(r"(?i)\\(?:begin\s*\{\w*|text(?:bf|it)\s*\{|bf |emph\{)?key ?words?\b")
_SECTION = re.compile(r"\\(?:chapter|(?:sub)*section|paragraph)\*?(?=\s*[\[{])")
_NOT_TEXT = (
    "author|address|affil|affiliation|institute|email|date|title|caption"
    "|pagestyle|thispagestyle|bibliography|bibliographystyle"
)
_FRONT = 12_000


def read(path: Path, folder: SourceFolder) -> Manuscript:
    macros = Macros()
    source = _with_inputs(path, folder, (path,))
    for names, _ in arguments_of("usepackage", source):
        for name in names.split(","):
            if package := folder.find(name + ".sty", path.parent, needed=False):
                macros.define(without_comments(folder.text(package)))
    source = without_false_branches(macros.define(source))
    source = without_uses(macros.silent(), source).partition("\\end{document}")[0]
    titles = map(macros.text, _titles(source))
    title, abstract = (
        next(filter(None, titles), ""),
        next(filter(None, map(macros.text, _abstracts(source))), ""),
    )
    found = (
        Manuscript() if title and abstract else outlined(list(_paragraphs(source, macros, title)))
    )
    references = _references(source, path, folder, macros)
    return Manuscript(
        title or found.title, abstract or found.abstract, references, found.guessed and not abstract
    )


def _with_inputs(path: Path, folder: SourceFolder, parents: tuple[Path, ...]) -> str:
    def included(found: re.Match[str]) -> str:
        name = str(Path(found["place"] or "", found["name"] or found["bare"] or found["file"]))
        file = folder.find(name, parents[0].parent, path.parent, suffix=".tex")
        if (
            not file
            or file.suffix in (".pgf", ".tikz", ".pdf_tex")
            or any(map(file.samefile, parents))
        ):
            return ""
        text = _with_inputs(file, folder, (*parents, file))
        return (
            text.rpartition("\\begin{document}")[2].partition("\\end{document}")[0]
            if "\\documentclass" in text and "\\documentclass" in source
            else text
        )

    source = without_comments(folder.text(path))
    return _INPUT.sub(included, re.split(r"(?m)^\s{0,9}\\endinput\b", source)[0])


def _titles(source: str) -> Iterator[str]:
    """The last title before `\\maketitle` is the one that is printed."""
    for name in _TITLES:
        yield from reversed([t for t, _ in arguments_of(name, source.partition("\\maketitle")[0])])
        yield from (text for text, _ in arguments_of(name, source))


def _abstracts(source: str) -> Iterator[str]:
    if begin := _ABSTRACT.search(source):
        rest = source[after_options(source, begin.end()) :]
        text = re.split(rf"\\end\s*\{{{re.escape(begin[1])}\}}", rest, maxsplit=1)[0]
        yield _KEYWORDS.split(text, maxsplit=1)[0]
    for text, end in arguments_of("abstract|Abstract|ABSTRACT|abst|abstracttext", source):
        for _ in range(4):  # Astronomy & Astrophysics has five parts
            if re.compile(r"[ \t]*\n?[ \t]*\{").match(source, end):
                part, end = argument(source, end)
                text += f" {part}"
        yield text
    if plain := re.search(r"\\abstract\b", source):
        text, ended, _ = source[plain.end() :].partition("\\endabstract")
        yield text if ended else ""


def _paragraphs(source: str, macros: Macros, title: str) -> Iterator[Paragraph]:
    """The first paragraphs, for a document that sets its title or abstract by hand."""
    body = without_uses(_NOT_TEXT, source.rpartition("\\begin{document}")[2][:_FRONT])
    if title:
        yield Paragraph(title, role="title")
    for place, section in enumerate(_SECTION.split(body)):
        if place:
            heading, end = argument(section, after_options(section, 0))
            yield Paragraph(macros.text(heading), heading=True, role="section")
            section = section[end:]
        for text in filter(
            None,
            map(macros.text, re.split(r"\n\s*\n|\\\\(?:\[[^\]]{0,20}\])|(?<=\})\s*\\\\", section)),
        ):
            yield Paragraph(text)


def _references(source: str, path: Path, folder: SourceFolder, macros: Macros) -> list[str]:
    if written := _items(source, macros):
        return written
    keys = []
    for text, end in arguments_of("[a-zA-Z]{0,12}[cC]ite(?!style)[a-zA-Z]{0,12}", source):
        more = re.compile(r"(?:(?:\[[^\]]{0,99}\])*\{[^{}]{0,999}\}){0,20}").match(
            source, end
        )  # \cites{a}{b}
        keys += ",".join([text, *re.findall(r"\{(.*?)\}", more[0] if more else "")]).split(",")
    named = arguments_of("bibliography|addbibresource", source)
    names = [
        name.strip().replace("\\jobname", path.stem)
        for names, _ in named
        for name in names.split(",")
    ]
    compiled = folder.find(f"{path.stem}.bbl", path.parent, needed=False)
    files = [folder.find(name, path.parent, suffix=".bib", needed=not compiled) for name in names]
    if compiled and not (files and all(files)):
        return _items(macros.define(without_comments(folder.text(compiled))), macros)
    return cited_entries([key.strip() for key in keys], list(filter(None, files)), folder, macros)


def _items(source: str, macros: Macros) -> list[str]:
    """Reads a typeset list: BibTeX's items, or biblatex's entries."""
    entries = []
    listed = source.partition("thebibliography}")[2]
    for item in re.split(r"\\bibitem(?![a-zA-Z])", listed)[1 : MAX_REFERENCES + 2]:
        item = item.partition("\\end{thebibliography}")[0][:5000]
        label = re.match(r"\s*\[(?s:.*?)\]\s*(?=\{)", item)
        entries.append(macros.text(item[argument(item, label.end() if label else 0)[1] :]))
    for entry in source.split("\\entry{")[1 : MAX_REFERENCES + 2] if "\\endentry" in source else ():
        authors = ", ".join(re.findall(r"family=\{(.*)\},", entry)[:10])
        fields = (
            text
            for name in ("title", "journaltitle", "booktitle", "year", "eprint")
            for text, _ in arguments_of(rf"field\{{{name}\}}(?=\{{)", entry)
        )
        doi = re.findall(r"\\verb\{doi\}\s*\\verb (\S+)", entry)
        entries.append(". ".join(filter(None, [*map(macros.text, (authors, *fields)), *doi])))
    return entries
