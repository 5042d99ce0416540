"""Reads an article in JATS, the XML of PubMed Central and of most publishers.

pandoc is no help here: it gives a `mixed-citation` no text, and takes a teaser for the abstract.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from raysys.corpus.clean.text import with_subtitle
from raysys.corpus.manuscripts import manuscript
from raysys.corpus.manuscripts.manuscript import MAX_XML, Manuscript, SourceFolder
from raysys.corpus.manuscripts.paragraphs import Paragraph
from raysys.corpus.manuscripts.reference_list import Reference
from raysys.errors import UserError

_LEFT_OUT = {"fn", "label", "object-id", "fig", "table-wrap", "kwd-group", "annotation", "media"}
_BLOCKS = {"p", "sec", "break", "list-item", "surname", "given-names", "disp-formula"}
_TITLES = {"article-title", "chapter-title", "source", "data-title", "pub-id"}
_EMPTY_MARKS = re.compile(r"\s?[\[(][\s,;\u2013-]*[\])]\u2013?")
_LONGEST_RANGE = 50
_NAMES = {"name", "string-name"}


def read(path: Path, folder: SourceFolder) -> Manuscript:
    manuscript.check_size(path.stat().st_size, MAX_XML, "of XML")
    articles = list(manuscript.parsed_xml(path.read_bytes()).iter("{*}article"))
    if len(articles) != 1:
        raise UserError(f"holds {len(articles)} JATS articles: give one in each file.")
    front = "{*}front/{*}article-meta/"
    title, subtitle = (
        " ".join(map(_text, articles[0].iterfind(front + "{*}title-group/{*}" + name)))
        for name in ("article-title", "subtitle")
    )
    # One with a type is a digest, a graphical abstract or the like.
    abstracts = articles[0].findall(front + "{*}abstract")
    abstracts.sort(key=lambda abstract: abstract.get("abstract-type") not in (None, "structured"))
    return Manuscript(
        with_subtitle(title.strip(), subtitle.strip()),
        next(filter(str.strip, map(_abstract, abstracts)), ""),
        [
            Reference(entry.get("id", "").lower(), _reference(entry))
            for entry in articles[0].iterfind("{*}back//{*}ref")
        ],
        list(_paragraphs(articles[0])),
    )


def _paragraphs(article: Any) -> Iterator[Paragraph]:
    """Yields the body's headings and paragraphs. "[1]-[4]" cites the entries between, too."""
    ids = [entry.get("id", "") for entry in article.iterfind("{*}back//{*}ref")]
    places = {key: place for place, key in enumerate(ids)}
    for element in (node for body in article.iterfind("{*}body") for node in body.iter("{*}*")):
        name, parent = etree.QName(element).localname, etree.QName(element.getparent()).localname
        if name == "title" and parent == "sec":
            yield Paragraph(_text(element).strip(" :"), heading=True, role="section")
        elif name == "p" and parent in ("sec", "body"):
            keys, is_range = list[str](), False
            for mark in element.iterfind(".//{*}xref[@ref-type='bibr']"):
                named = [key for key in mark.get("rid", "").split() if key in places]
                if is_range and keys and named:
                    keys += ids[places[keys[-1]] : places[named[0]]][:_LONGEST_RANGE]
                keys += named
                is_range = (mark.tail or "").strip("[] ") in ("-", "\u2013")
            yield Paragraph(
                " ".join(_EMPTY_MARKS.sub("", _text(element)).split()), keys=tuple(keys)
            )


def _abstract(abstract: Any) -> str:
    etree.strip_elements(abstract, *(f"{{*}}{name}" for name in _LEFT_OUT), with_tail=False)
    for heading in abstract.findall("{*}title"):
        heading.clear(keep_tail=True)
    return _EMPTY_MARKS.sub("", _text(abstract))


def _reference(entry: Any) -> str:
    citation = next(entry.iter("{*}mixed-citation", "{*}element-citation", "{*}citation"), entry)
    is_punctuated = any((child.tail or "").strip() for child in citation)
    text = _text(citation, "" if is_punctuated or (citation.text or "").strip() else ", ")
    links = (value for link in citation.iter("{*}ext-link") for value in link.values())
    text = " ".join([text, *(link for link in links if "10." in link and link not in text)])
    return re.sub(r" ?([.,])(?: ?[.,])*(?= |$)", r"\1", " ".join(text.split())).strip(" ,")


def _text(element: Any, between: str = "") -> str:
    if element.tag is etree.Entity:
        character = html.unescape(element.text)
        return "" if character.endswith(";") else str(character)
    name = etree.QName(element).localname
    if name in _LEFT_OUT or (name == "xref" and element.get("ref-type") in ("fn", "bibr")):
        return ""
    children = list(element)
    if name == "alternatives":
        children = element.findall("{*}math") or children[:1]
    text = (element.text or "") + between.join(_text(c) + (c.tail or "") for c in children)
    if name == "sup":
        previous = element.getprevious()
        before = element.getparent().text if previous is None else previous.tail
        return f"^{text}" if text and (before or "")[-1:].isdigit() else text
    if name == "title":
        return f" {text.strip(' :.')}: " if text.strip() else ""
    if name in _TITLES and element.getparent().tag.endswith("citation"):
        return f" {text}. "
    return f" {text}, " if name in _NAMES else f" {text} " if name in _BLOCKS else text
