"""Gives the text, paragraphs and citations of a document in pandoc's JSON.

A node is a mapping with its kind under "t" and its content under "c".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from raysys.corpus.clean.tex import tex_to_text
from raysys.corpus.manuscripts.body import RAISED
from raysys.corpus.manuscripts.paragraphs import Paragraph

Node = dict[str, Any]

BODY_SIZE = 10
CITE = r"\\[a-zA-Z]{0,12}[cC]ite(?!style)[a-zA-Z]{0,12}\*?(?:\s*\[[^\]]{0,200}\]|\{[^{}]*\})++"
_UNSEEN = {"Note", "Strikeout", "Image", "Figure", "CodeBlock", "HorizontalRule"}
_RAW = ("RawInline", "RawBlock")
_BOLD = {"Strong", "Span"}
_STRAY = re.compile(r" (?=[.,;:](?: |$))|(?<=[a-z]{3})[.:](?=: )")  # after citations and headings
_STYLES = {
    "": re.compile(r"abstract.*(?:title|head)"),
    "abstract": re.compile(r".*abstract"),
    "title": re.compile(r"(?:mdpi\d*|els|paper|article|manuscript|document|main)?title(?!page)"),
    "subtitle": re.compile(r".*subtitle"),
    "banner": re.compile(r".*(?:author|affiliation|address|date)"),
}


@dataclass(frozen=True)
class Document:
    meta: dict[str, Node]
    blocks: list[Node]

    def field(self, name: str) -> Any:
        """A field of the metadata as texts, lists and mappings. It is "" if there is none."""
        nodes = (node for key, node in self.meta.items() if key.lower() == name)
        return next(map(_value, nodes), "")

    def citations(self) -> list[str]:
        return citation_keys([self.meta, self.blocks])

    def raw_tex(self) -> str:
        """The TeX that pandoc does not know, with the document's macros already substituted."""
        return "\n".join(map(_tex, nodes_in([self.meta, self.blocks], *_RAW)))


def nodes_in(tree: Any, *kinds: str) -> Iterator[Node]:
    """Yields the outermost nodes of these kinds, in order."""
    if isinstance(tree, dict) and tree.get("t") in kinds:
        yield tree
    elif isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes_in(branch, *kinds)


def citation_keys(tree: Any) -> list[str]:
    """The keys that any part of a document cites, in order."""
    keys = []
    for node in nodes_in(tree, "Cite", *_RAW):
        if node["t"] == "Cite":
            keys += [citation["citationId"] for citation in node["c"][0]]
        else:
            commands = "".join(re.findall(CITE, _tex(node)))
            keys += ",".join(re.findall(r"\{([^{}]*)\}", commands)).split(",")
    return [key.strip() for key in keys if key.strip()]


def text_of(tree: Any) -> str:
    """The words that a reader sees, without footnotes and the marks of citations."""
    return _STRAY.sub("", " ".join(_text(tree).split()))


def paragraphs(blocks: Any, role: str = "") -> Iterator[Paragraph]:
    """Yields headings and paragraphs, with those in lists and tables. A style gives the role."""
    for block in nodes_in(blocks, "Header", "Para", "Plain", "LineBlock", "Div", "Figure"):
        if block["t"] == "Div":
            yield from _division(block, role)
        elif block["t"] == "Header":
            level, _, inlines = block["c"]
            if text := text_of(inlines):
                yield Paragraph(text, BODY_SIZE + 7 - level, True, role or "section")
        elif block["t"] != "Figure":
            for line in _lines(block):
                if text := text_of(line):
                    heading = _is_bold(line) and _may_be_heading(text)
                    is_label = heading and role == "abstract"
                    keys = tuple(citation_keys(line))
                    yield Paragraph(text, BODY_SIZE, heading, "" if is_label else role, keys=keys)


def _division(division: Node, role: str) -> Iterator[Paragraph]:
    """Reads a Markdown division, or a paragraph with one of Word's styles."""
    (label, classes, pairs), blocks = division["c"]
    style = re.sub(r"[\W_]", "", dict(pairs).get("custom-style") or "".join([label, *classes]))
    style = style.lower()
    if style.startswith("toc"):
        return
    role = next((name for name, pattern in _STYLES.items() if pattern.match(style)), role)
    is_heading = bool(re.search(r"head(?!er)|^(?:sub)*section|abstracttitle", style))
    for paragraph in paragraphs(blocks, role):
        heading = paragraph.heading or (is_heading and _may_be_heading(paragraph.text))
        yield replace(paragraph, heading=heading)


def _lines(block: Node) -> list[list[Node]]:
    """Splits a paragraph at a line break where its type changes, as after a heading."""
    if block["t"] == "LineBlock":
        return list(block["c"])
    lines: list[list[Node]] = [[]]
    for node, following in zip(block["c"], [*block["c"][1:], {"t": ""}], strict=False):
        if node["t"] == "LineBreak" and (_is_bold(lines[-1]) or following["t"] in _BOLD):
            lines.append([])
        else:
            lines[-1].append(node)
    return lines


def _is_bold(line: list[Node]) -> bool:
    return all(node["t"] in _BOLD or not _text(node).strip(" :.") for node in line)


def _may_be_heading(text: str) -> bool:
    return len(text) < 250 and not (len(text) > 40 and text.endswith("."))


def _value(node: Node) -> Any:
    if node["t"] == "MetaMap":
        return {key: _value(value) for key, value in node["c"].items()}
    return list(map(_value, node["c"])) if node["t"] == "MetaList" else text_of(node)


def _tex(raw: Node) -> str:
    syntax, source = raw["c"]
    return str(source) if syntax.endswith("tex") else ""


def _follows_word(before: str, raised: str) -> bool:
    """Whether a superscript is numbers after a word or a sentence, as citations are."""
    return bool(RAISED.fullmatch(f"^[{raised}]") and re.search(r"(?:[^\W\d]{3}|[.,;:)])$", before))


def _text(tree: Any) -> str:
    if isinstance(tree, list):
        pieces = [""]
        for node in tree:
            match node:
                case {"t": "Superscript"} | {"c": ["html", "<sup>"]} if pieces[-1][-1:].isdigit():
                    pieces.append("^")
                case {"t": "Superscript"} if _follows_word("".join(pieces[-3:]), _text(node)):
                    pieces.append(f"^[{_text(node)}]")
                    continue
            pieces.append(_text(node))
        return "".join(pieces)
    if not isinstance(tree, dict):
        return ""
    match tree["t"], tree.get("c"):
        case (("Str" | "MetaString"), text) | ("Code", [_, text]):
            return str(text)
        case "Math", [_, source]:
            return tex_to_text(f"${source}$")
        case (("RawInline" | "RawBlock"), [_, source]):
            return " " if source.startswith("<br") else tex_to_text(re.sub(CITE, "", _tex(tree)))
        case "Cite", [citations, inlines]:
            is_in_text = citations and citations[0]["citationMode"]["t"] == "AuthorInText"
            return _text(inlines) if is_in_text else ""
        case "Link", [_, inlines, [address, _]]:
            text = _text(inlines)
            names_paper = re.search(r"doi\.org/|arxiv\.org/", address) and address != text
            return f"{text} {address}" if names_paper else text
        case "Quoted", [quote, inlines]:
            mark = "'" if quote["t"] == "SingleQuote" else '"'
            return f"{mark}{_text(inlines)}{mark}"
        case "Header", [_, _, inlines]:
            return f" {_text(inlines)}: "
        case (("Para" | "Plain"), inlines):
            return f" {_text(inlines)} "
        case "LineBlock", lines:
            return " ".join(map(_text, lines or ()))
        case (("Space" | "SoftBreak" | "LineBreak"), _):
            return " "
        case kind, content if kind not in _UNSEEN:
            return _text(content)
    return ""
