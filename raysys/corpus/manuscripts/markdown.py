"""Reads Markdown, with the front matter and citations of pandoc, Quarto, R Markdown and Manubot."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt

from raysys.corpus.clean.text import MAX_TEXT
from raysys.corpus.manuscripts.bibliography import cited_entries, csl_entries
from raysys.corpus.manuscripts.manuscript import Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.paragraphs import Paragraph, is_label
from raysys.corpus.manuscripts.tex import Macros
from raysys.errors import UserError

_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(?!\s*\n)(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL
)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f]")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_INCLUDE = re.compile(r"\{\{<\s*include\s+([^>\n]{1,250}?)\s*>\}\}")
_DIVISION = re.compile(r"(?m)^(?::::+|\+\+\+)(.*)$")
_KEY = r"@\{?(\w(?:[\w:.#$%&+?~/-]*[\w/])?)"
_CITATION = re.compile(rf"(?<![\w\\]){_KEY}")
_ALIAS = re.compile(r"(?m)^\[@([^\]\n]{1,200})\]: *(\S+)")
_NOT_TEXT = re.compile(
    r"\s?\[(?:[^\[\]]{0,200}[ ;-])?@[^\[\]]{1,900}\](?!\()|\[\^[^\[\]]{1,99}\]|\^\[[^\[\]]{0,900}\]"
    r"|\{(?:[#.][^{}]{1,200}|-)\}|\{\{<[^<>]{0,200}>\}\}"
)
_TEX = re.compile(
    r"(?<![\\\w])\$(?!\s)[^$\n]{1,300}(?<!\s)\$(?!\d)|\\[a-zA-Z]{2,}(?:\{[^{}]{0,300}\})*"
)
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_MAX_FRONT_MATTER = 200_000


def read(path: Path, folder: SourceFolder) -> Manuscript:
    own, body = _split(folder.text(path))
    project = (
        folder.find("_quarto.yml", path.parent, needed=False) if path.suffix == ".qmd" else None
    )
    settings = (_mapping(folder.text(project)) if project else {}) | own
    body = _with_includes(body, path, folder, (path,))
    title, abstract = (_plain(settings.get(key)) for key in ("title", "abstract"))
    if percent := re.match(r"% (.+(?:\n .+)*)(?:\n%.*)*", body):  # pandoc's title block
        title, body = title or _plain(percent[1]), body[percent.end() :]
    found = outlined(
        [Paragraph(title, role="title")] * bool(title) + list(_paragraphs(body, bool(title)))
    )
    cited = _cited(f"{_string(settings.get('abstract'))}\n{body}", settings, path, folder)
    return Manuscript(
        title or found.title,
        abstract or found.abstract,
        cited + found.references,
        found.guessed and not abstract,
    )


def _split(source: str) -> tuple[dict[str, Any], str]:
    source = _CONTROL.sub("", source.replace("\xa0", " "))
    front = _FRONT_MATTER.match(source)
    body = _COMMENT.sub("", source[front.end() :] if front else source)
    return _mapping(front[1]) if front else {}, body


def _mapping(source: str) -> dict[str, Any]:
    if len(source) > _MAX_FRONT_MATTER:
        raise UserError(f"has over {_MAX_FRONT_MATTER:,} characters of front matter: shorten it.")
    try:
        settings = yaml.load(source, yaml.BaseLoader)  # it builds only strings, lists and mappings
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split()[:40])
        raise UserError(
            f"has front matter that is not YAML ({problem}): put text with a colon in quotes."
        ) from None
    return (
        {key.lower(): value for key, value in settings.items()}
        if isinstance(settings, dict)
        else {}
    )


def _with_includes(body: str, path: Path, folder: SourceFolder, parents: tuple[Path, ...]) -> str:
    def included(found: re.Match[str]) -> str:
        file = folder.find(found[1], parents[0].parent, path.parent)
        if not file or any(map(file.samefile, parents)):
            return ""
        return _with_includes(_split(folder.text(file))[1], file, folder, (*parents, file))

    return _INCLUDE.sub(included, body)


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _plain(source: Any) -> str:
    text = _NOT_TEXT.sub("", _string(source)[:MAX_TEXT])
    text = _TEX.sub(lambda tex: Macros().text(tex[0]), text)
    if not re.search(r"[*_`\[<\\&~]", text):
        return " ".join(text.split())
    pieces, struck, link = [], False, ""
    for token in _PARSER.parseInline(text)[0].children or ():
        struck = token.type == "s_open" or (struck and token.type != "s_close")
        if token.type in ("text", "code_inline") and not struck:
            pieces.append(token.content)
        elif token.type.endswith("break") or token.content.startswith("<br"):
            pieces.append(" ")
        elif token.type == "link_open":
            link = "" if token.markup == "autolink" else str(token.attrGet("href"))
        elif token.type == "link_close" and re.search(r"doi\.org/|arxiv\.org/", link):
            pieces.append(f" {link}")
    return " ".join("".join(pieces).split())


def _paragraphs(body: str, titled: bool) -> Iterator[Paragraph]:
    """A division named "abstract" becomes a heading, and the end of any division an empty one."""
    body = _DIVISION.sub(
        lambda d: (
            "\n## Abstract\n" if "abstract" in d[1] else "\n" if d[1].strip() else "\n\n\\relax\n\n"
        ),
        body,
    )
    ended, headed = False, titled
    for opening, token in pairwise(_BLOCKS.parse(body)):
        if token.type != "inline" or opening.type not in ("heading_open", "paragraph_open"):
            continue
        if not (text := _plain(token.content)):
            ended = ended or token.content == "\\relax"
            continue
        if opening.type == "heading_open":
            is_title = not headed and opening.tag == "h1" and not is_label(text)
            yield Paragraph(
                text,
                20 - int(opening.tag[1]),
                True,
                "title" if is_title else "section" if headed else "",
            )
            headed = True
        else:
            is_bold = bool(re.fullmatch(r"(\*\*|__)[^*]{1,200}\1:?", token.content))
            yield Paragraph(text, 10, is_bold, apart=ended)
        ended = False


def _cited(text: str, settings: dict[str, Any], path: Path, folder: SourceFolder) -> list[str]:
    """Entries of the bibliography, and citations that are identifiers themselves."""
    aliases, nocite = dict(_ALIAS.findall(text)), _string(settings.get("nocite"))
    prose = re.sub(r"(?ms)^```.*?(?:^```|\Z)|`[^`\n]{1,300}`", "", text)
    keys = [aliases.get(key, key) for key in _CITATION.findall(f"{prose} {nocite}")]
    keys += [
        key.strip()
        for keys in re.findall(r"\\cite\w*\{([^{}]*)\}", prose)
        for key in keys.split(",")
    ]
    named = settings.get("bibliography")
    names = filter(None, map(_string, named if isinstance(named, list) else [named]))
    files = list(filter(None, (folder.find(name, path.parent) for name in names)))
    listed = cited_entries(keys + ["*"] * ("@*" in nocite), files, folder, Macros())
    inline = dict(csl_entries(settings.get("references")))
    identifiers = re.compile(r"(?i)(?:doi|arxiv|pmid|pmcid|isbn|url|https?):|10\.\d{4}")
    return listed + [
        inline.get(key.lower(), key)
        for key in keys
        if key.lower() in inline or identifiers.match(key)
    ]
