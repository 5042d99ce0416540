"""Reads a Word file with pandoc, as it stands with its tracked changes accepted."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from lxml import etree

from raysys.corpus.clean.text import match_key, with_subtitle
from raysys.corpus.manuscripts import manuscript
from raysys.corpus.manuscripts.manuscript import MAX_XML, Manuscript, SourceFolder
from raysys.corpus.manuscripts.outline import outlined, with_title
from raysys.corpus.manuscripts.pandoc import parse
from raysys.corpus.manuscripts.tree import paragraphs, text_of

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_TEXT_PART = re.compile(r"_rels/\.rels|word/(?:_rels/)?[^/]+\.(?:xml|rels)")
_WRAPPERS = ("{*}ins", "{*}customXml", "{*}smartTag", "{*}fldSimple")  # pandoc may lose their text
_LARGE_TYPE = 14


def read(path: Path, folder: SourceFolder) -> Manuscript:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            return Manuscript(obstacle="is encrypted or in Word's old format (save a plain .docx)")
    content, sizes = _visible(path)
    document = parse(content, "docx+styles")
    # pandoc moves paragraphs of these styles to the metadata, if they come first.
    title = with_subtitle(*(text_of(document.meta.get(name)) for name in ("title", "subtitle")))
    abstract = document.meta.get("abstract", {"t": "MetaBlocks", "c": []})
    blocks = abstract["c"] if abstract["t"] == "MetaBlocks" else [abstract | {"t": "Para"}]
    body = [*paragraphs(blocks, "abstract"), *paragraphs(document.blocks)]
    sized = [replace(p, size=sizes.get(match_key(p.text), p.size)) for p in body]
    return outlined(with_title(title, sized))


def _visible(path: Path) -> tuple[bytes, dict[str, float]]:
    """Returns the file without pictures and hidden text, and the size of each text in large type.

    pandoc shows hidden text, and gives no sizes, which are often all that marks a title.
    """
    copy, sizes = io.BytesIO(), dict[str, float]()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as smaller:
        members = [m for m in archive.infolist() if _TEXT_PART.fullmatch(m.filename)]
        for name, content in manuscript.unpacked(archive, members, MAX_XML):
            root = manuscript.parsed_xml(content)
            etree.strip_elements(root, etree.Entity, with_tail=False)
            etree.strip_tags(root, *_WRAPPERS)
            for mark in root.findall(".//{*}r/{*}rPr/{*}vanish"):
                if _value(mark) not in ("0", "false", "off"):
                    mark.getparent().getparent().clear()
            for paragraph in root.iterfind("{*}body//{*}p"):
                size = _value(paragraph.find("{*}r/{*}rPr/{*}sz"))
                text = "".join(paragraph.itertext("{*}t"))
                if size.isdecimal() and int(size) / 2 >= _LARGE_TYPE and not text.endswith("."):
                    sizes.setdefault(match_key(text), int(size) / 2)
            smaller.writestr(name, etree.tostring(root))
    return copy.getvalue(), sizes


def _value(element: Any) -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.endswith("}val")), "")
