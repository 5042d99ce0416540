"""Reads Markdown with pandoc, as Quarto, R Markdown and Manubot write it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from raysys.corpus.clean.text import with_subtitle
from raysys.corpus.manuscripts.bibliography import cited_entries, csl_entries
from raysys.corpus.manuscripts.manuscript import Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined, with_title
from raysys.corpus.manuscripts.pandoc import parse
from raysys.corpus.manuscripts.reference_list import Reference
from raysys.corpus.manuscripts.tree import Document, paragraphs
from raysys.errors import UserError

_SYNTAX = (
    "markdown+lists_without_preceding_blankline+tex_math_single_backslash"
    "-blank_before_header-blank_before_blockquote-smart-multiline_tables-fancy_lists"
)
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?!\s*\n).*?\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.S)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f]")
_INCLUDE = re.compile(r"\{\{<\s*include\s+([^>\n]{1,250}?)\s*>\}\}")
_SHORTCODE = re.compile(r"\{\{<[^<>]{0,200}>\}\}")
_CHUNK = re.compile(r"(?m)^([ \t]*`{3,})[ \t]*\{[a-zA-Z].*")
_RULE = re.compile(r"(?m)^\n---$")  # pandoc would take what follows for more front matter
_LISTED = re.compile(r"(?m)^(?=\[\d+\] )")  # a typed reference
_ALIAS = re.compile(r"(?m)^\[@([^\]\n]{1,200})\]: *(\S+)")
_IDENTIFIER = re.compile(r"(?i)(?:doi|arxiv|pmid|pmcid|isbn|url|https?):|10\.\d{4}")


def read(path: Path, folder: SourceFolder) -> Manuscript:
    front_matter, body = _split(folder.text(path))
    body = _SHORTCODE.sub("", _with_includes(body, path, folder, (path,)))
    aliases = dict(_ALIAS.findall(body))
    body = _RULE.sub("\n***", _CHUNK.sub(r"\1", _ALIAS.sub("", body)))
    body = _LISTED.sub("\n", body)
    document = parse(f"{front_matter}{body}".encode(), _SYNTAX)
    title = with_subtitle(_text(document.field("title")), _text(document.field("subtitle")))
    cited = [
        replace(paragraph, keys=tuple(aliases.get(key, key) for key in paragraph.keys))
        for paragraph in paragraphs(document.blocks)
    ]
    outline = outlined(with_title(title, cited))
    names = document.field("bibliography") or _project_bibliography(path, folder)
    named = filter(None, map(_text, names if isinstance(names, list) else [names]))
    files = list(filter(None, (folder.find(name, path.parent) for name in named)))
    references = _cited(document, aliases, files, folder) + outline.references
    stated = outline.with_stated(title, _text(document.field("abstract")))
    return replace(stated, references=references)


def _split(source: str) -> tuple[str, str]:
    source = _CONTROL.sub("", source.replace("\xa0", " "))
    front = _FRONT_MATTER.match(source)
    return (front[0].lstrip(), source[front.end() :]) if front else ("", source)


def _project_bibliography(path: Path, folder: SourceFolder) -> Any:
    file = folder.find("_quarto.yml", path.parent, needed=False) if path.suffix == ".qmd" else None
    try:
        settings = yaml.load(folder.text(file), yaml.BaseLoader) if file else None
    except yaml.YAMLError:
        raise UserError("has a _quarto.yml that is not YAML: mend it.") from None
    return settings.get("bibliography") if isinstance(settings, dict) else None


def _with_includes(body: str, path: Path, folder: SourceFolder, parents: tuple[Path, ...]) -> str:
    def included(shortcode: re.Match[str]) -> str:
        file = folder.find(shortcode[1], parents[0].parent, path.parent)
        if not file or any(map(file.samefile, parents)):
            return ""
        return _with_includes(_split(folder.text(file))[1], file, folder, (*parents, file))

    return _INCLUDE.sub(included, body)


def _text(value: Any) -> str:
    """Journals' templates give a field as a list of paragraphs, in forms, or in named parts."""
    if isinstance(value, dict):
        whole = next(filter(None, map(value.get, ("plain", "formatted", "long", "text"))), None)
        return _text(whole or [f"{name}: {_text(part)}" for name, part in value.items()])
    return " ".join(map(_text, value)) if isinstance(value, list) else value or ""


def _cited(
    document: Document, aliases: dict[str, str], files: list[Path], folder: SourceFolder
) -> list[Reference]:
    """Entries of the bibliography, and citations that are identifiers themselves."""
    keys = [aliases.get(key, key) for key in document.citations()]
    inline = dict(csl_entries(document.field("references")))
    others = [key for key in keys if key.lower() in inline or _IDENTIFIER.match(key)]
    stated = [Reference(key.lower(), inline.get(key.lower(), key)) for key in others]
    return cited_entries(keys, files, folder) + stated
