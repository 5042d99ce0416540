"""Reads a Word file as it stands with its tracked changes accepted."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from raysys.corpus.manuscripts.manuscript import MAX_XML, Manuscript, SourceFolder, unpacked
from raysys.corpus.manuscripts.markup import parsed
from raysys.corpus.manuscripts.outline import outlined
from raysys.corpus.manuscripts.paragraphs import Paragraph
from raysys.errors import UserError

MAX_PARAGRAPHS = 50_000
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_CHARACTERS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_TITLE = re.compile(
    r"(?:mdpi\d*|paper|article|manuscript|document|main)?title(?:document|ofpaper)?"
)
_AUTHORS = re.compile(r"author|affiliation|address|subtitle|date")


class _Format(NamedTuple):
    size: float = 10
    bold: bool = False
    level: int | None = None


def read(path: Path, folder: SourceFolder) -> Manuscript:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            return Manuscript(obstacle="is encrypted or in Word's old format (save a plain .docx)")
    with zipfile.ZipFile(path) as archive:
        document, styles = (_part(archive, name) for name in ("document", "styles"))
    if document is None:
        raise zipfile.BadZipFile("it holds no Word document")
    if document.xpath("count(//*[local-name() = 'p'])") > MAX_PARAGRAPHS:
        raise UserError(f"has more than {MAX_PARAGRAPHS:,} paragraphs: give a part of it.")
    etree.strip_elements(document, "{*}Fallback", "{*}moveFrom", "{*}pPrChange", "{*}rPrChange")
    return outlined(list(_paragraphs(document, _Styles(styles))))


def _part(archive: zipfile.ZipFile, name: str) -> Any:
    members = (m for m in archive.infolist() if re.fullmatch(rf"word/{name}\d?\.xml", m.filename))
    return next((parsed(unpacked(archive, member, MAX_XML)) for member in members), None)


def _value(element: Any, attribute: str = "val") -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.endswith("}" + attribute)), "")


def _is_on(element: Any) -> bool:
    return element is not None and _value(element) not in ("0", "false", "off")


def _applied(element: Any, inherited: _Format) -> _Format:
    """Lays the formatting of a style or a run over what it inherits."""
    size, bold = _value(element.find("{*}rPr/{*}sz")), element.find("{*}rPr/{*}b")
    level = _value(element.find("{*}pPr/{*}outlineLvl"))
    return _Format(
        int(size) / 2 if size.isdecimal() else inherited.size,
        inherited.bold if bold is None else _is_on(bold),
        (int(level) if level != "9" else None) if level.isdecimal() else inherited.level,
    )


class _Styles:
    """A style's id is in the author's language, and its name in English."""

    def __init__(self, root: Any) -> None:
        styles = () if root is None else root.iterfind("{*}style")
        self._styles = {_value(style, "styleId"): style for style in styles}
        default = None if root is None else root.find("{*}docDefaults/{*}rPrDefault")
        self._default = _Format() if default is None else _applied(default, _Format())

    def name(self, key: str) -> str:
        name = _value(self._styles[key].find("{*}name")) if key in self._styles else key
        return re.sub(r"[\W_]", "", name).lower()

    def format(self, key: str, depth: int = 0) -> _Format:
        if key not in self._styles or depth > 10:
            return self._default
        style = self._styles[key]
        return _applied(style, self.format(_value(style.find("{*}basedOn")), depth + 1))


def _paragraphs(document: Any, styles: _Styles) -> Iterator[Paragraph]:
    runs: list[tuple[str, _Format]] = []
    titled = False
    for element in document.iter("{*}p"):
        keys = [_value(style) for style in element.iterfind("{*}pPr/{*}pStyle")] or ["Normal"]
        name, style = styles.name(keys[-1]), _applied(element, styles.format(keys[-1]))
        runs += [(text, _applied(run, style)) for run, text in _runs(element)]
        if element.find("{*}pPr/{*}rPr/{*}del") is not None:
            continue  # its end is deleted, so it runs on into the next
        role = "title" if _TITLE.fullmatch(name) else "abstract" if "abstract" in name else ""
        is_heading = style.level is not None or bool(re.fullmatch(r"heading\d", name))
        for line in [runs] if role == "title" or is_heading else _lines(runs):
            text = " ".join("".join(text for text, _ in line).split())
            if not text or name.startswith("toc"):
                continue
            sizes = Counter[float]()
            for piece, own in line:
                sizes[own.size] += len(piece)
            bold = all(own.bold for piece, own in line if piece.strip(" \n:."))
            heading = (
                (is_heading or bold)
                and len(text) < 250
                and not (len(text) > 40 and text.endswith("."))
            )
            label = role == "abstract" and (heading or re.search("title|head", name))
            own_role = "" if label else "banner" if _AUTHORS.search(name) else role
            if is_heading and titled and not own_role:
                own_role = "section"
            titled = titled or heading or role == "title"
            yield Paragraph(text, sizes.most_common(1)[0][0], heading, own_role)
        runs = []


def _runs(paragraph: Any) -> Iterator[tuple[Any, str]]:
    for run in paragraph.iter("{*}r"):
        owner = next(run.iterancestors("{*}p", "{*}del"))
        if owner is paragraph and not _is_on(run.find("{*}rPr/{*}vanish")):
            names = ((child, str(child.tag).rpartition("}")[2]) for child in run)
            text = "".join((c.text or "") if n == "t" else _CHARACTERS.get(n, "") for c, n in names)
            yield run, text


def _lines(runs: list[tuple[str, _Format]]) -> list[list[tuple[str, _Format]]]:
    """Splits a paragraph at a line break where its type changes, as after a heading."""
    lines: list[list[tuple[str, _Format]]] = [[]]
    broken, last = False, None
    for text, own in runs:
        if text.strip():
            if (broken or text[0] == "\n") and own != last:
                lines.append([])
            broken, last = False, own
        broken = broken or text.rstrip(" ").endswith("\n")
        lines[-1].append((text, own))
    return lines
