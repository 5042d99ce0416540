"""Gathers a LaTeX project into one text, as pandoc's sandbox opens no file.

Publishers' names for the title and the abstract become the usual ones, and acronyms their words.
"""

import re
from collections import Counter
from pathlib import Path

from raysys.corpus.clean.tex import NOTES
from raysys.corpus.manuscripts.manuscript import SourceFolder, without_comments


def _group(depth: int) -> str:
    inner = f"|{_group(depth - 1)}" if depth else ""
    return rf"\{{(?:[^\\{{}}]++|\\[\s\S]{inner})*+\}}"


GROUP = _group(10)
OPTIONS = rf"(?:\[(?:[^\]{{}}]|{_group(3)}){{0,400}}+\]\s*)*+"

_INPUT = re.compile(
    r"\\(?:(?:input|include|subfile)(?:\s*\{(?P<name>[^{}#\\]+)\}|\s+(?P<bare>[\w./-]+))"
    r"|(?:sub)?(?:import|inputfrom|includefrom)\*?\s*\{(?P<place>[^{}#\\]*)\}\s*\{(?P<file>[^{}#\\]+)\})"
)
_PACKAGES = re.compile(rf"\\usepackage\s*{OPTIONS}\{{([^{{}}]*)\}}")
_DEFINITION = re.compile(
    r"\\(?:(?:(?:re)?newcommand|providecommand|DeclareRobustCommand|DeclareMathOperator)\*?"
    rf"\s*\{{?\s*|[gex]?def\s*)\\(?P<name>[a-zA-Z@]+)\s*\}}?\s*(?P<arity>{OPTIONS}(?:#\d)*)/?"
    rf"(?P<body>{GROUP})"
    rf"|\\(?:re)?newenvironment\*?\s*\{{[\w*]+\}}\s*{OPTIONS}{GROUP}\s*{GROUP}"
)
_STRUCTURE = re.compile(
    r"title|maketitle|abstract|(?:sub)*section|paragraph|cite[a-z]*|bibitem|\w*bibliography"
)
_TITLE = re.compile(
    r"(?<!def)(?<!command)\\(Title|TITLE|(?:icml|aistats|mlsys|paper|article|Article|full|the|my)[tT]itle)"
    r"(?=\s*[\[{](?!\}))"
)
_ABSTRACT_EDGE = re.compile(
    r"\\(begin|end)\s*\{(?:(?:sci|en|english|one-?col)?abstract\*?|summary)\}(?:\[[^\]]*\])?", re.I
)
_ABSTRACT_COMMAND = re.compile(  # Astronomy & Astrophysics has five parts
    rf"(?<!def)(?<!command)\\(?:abstract|Abstract|ABSTRACT|abst|abstracttext)\*?\s*{OPTIONS}"
    rf"({GROUP}(?:(?:\s*{GROUP}){{4}}|(?:[ \t]*\n?[ \t]*{GROUP}){{0,3}}))"
    rf"|\\abstract\b((?s:.{{0,20000}}?))\\endabstract"
)
_ACRONYMS = (
    rf"\\new(?:acronym|abbreviation)\s*{OPTIONS}\{{(?P<key>[^{{}}]+)\}}"
    rf"\s*(?P<short>{GROUP})\s*(?P<long>{GROUP})",
    rf"\\(?:acro|acrodef|newacro)\{{(?P<key>[^{{}}]+)\}}(?:\[(?P<short>[^\]]*)\])?(?P<long>{GROUP})",
    rf"\\(?:DeclareAcronym|newglossaryentry)\{{(?P<key>[^{{}}]+)\}}\s*(?P<settings>{GROUP})",
)
_SETTING = re.compile(rf"(\w+)\s*=\s*({GROUP}|[^,]*[^,\s])")
_ACRONYM_USE = re.compile(
    rf"\\((?i:gls(?:xtr|entry)?(?:short|long|full|first|text|name)?(?:pl)?"
    rf"|acr(?:short|long|full)(?:pl)?|ac[slf]?p?))\*?{OPTIONS}\{{([^{{}}]+)\}}"
)
_RANGES = "".join(
    rf"\def\{name}#1#2#3{{\num{{#1}} to \SI{{#2}}{{#3}}}}" for name in ("SIrange", "qtyrange")
)


def gathered(path: Path, folder: SourceFolder) -> str:
    """Returns the whole document, with the plain macros of the packages that lie beside it."""
    source = _with_inputs(path, folder, (path,)).partition("\\end{document}")[0]
    styles = (
        folder.find(f"{name.strip()}.sty", path.parent, needed=False)
        for name in ",".join(_PACKAGES.findall(source)).split(",")
    )
    packages = "\n".join(without_comments(folder.text(style)) for style in styles if style)
    source = _with_acronyms(_DEFINITION.sub(_kept, source), packages + source)
    source = re.sub(r"(?s)\\makeatletter.*?\\makeatother", "", source)
    source = re.sub(rf"(\\(?:SI|qty)range){OPTIONS}", r"\1", source)
    source = re.sub(r"\\unit\[([^\]=]{1,40})\]", r"\1~", source)  # of the package `units`

    if not re.search(r"\\title\b", source):
        source = _TITLE.sub(r"\\title", source)
    source = _ABSTRACT_COMMAND.sub(_abstract, _ABSTRACT_EDGE.sub(_abstract_edge, source))
    head, printed, rest = source.partition("\\maketitle")
    if re.search(r"\\title\b", head):  # a later title is a supplement's
        rest = re.sub(r"\\title\b", r"\\label", rest)
    preamble, _, body = (head + printed + rest).rpartition("\\begin{document}")
    if not preamble or "\\begin{abstract}" in preamble:  # pandoc looks for none in a preamble
        preamble, body = "", re.sub(rf"\\documentclass\s*{OPTIONS}{GROUP}", "", preamble + body)
    return f"{_RANGES}{definitions(packages)}{preamble}\\begin{{document}}{body}\n\\end{{document}}"


def definitions(source: str) -> str:
    return "\n".join(match[0] for match in _DEFINITION.finditer(source) if _is_plain(match))


def _with_inputs(path: Path, folder: SourceFolder, parents: tuple[Path, ...]) -> str:
    def included(command: re.Match[str]) -> str:
        name = command["name"] or command["bare"] or command["file"]
        name = str(Path(command["place"] or "", name))
        file = folder.find(name, parents[0].parent, path.parent, suffix=".tex")
        is_picture = file and file.suffix in (".pgf", ".tikz", ".pdf_tex")
        if not file or is_picture or any(map(file.samefile, parents)):
            return ""
        text = _with_inputs(file, folder, (*parents, file))
        if "\\documentclass" in text and "\\documentclass" in source:
            return text.rpartition("\\begin{document}")[2].partition("\\end{document}")[0]
        return text

    source = without_comments(folder.text(path))
    return _INPUT.sub(included, re.split(r"(?m)^\s{0,9}\\endinput\b", source)[0])


def _is_plain(definition: re.Match[str]) -> bool:
    """Whether a macro is for text, and not a new look for a heading, a note or an environment."""
    name = definition["name"]
    is_note = name in NOTES and definition["arity"]
    return bool(name) and not ("@" in definition[0] or is_note or _STRUCTURE.fullmatch(name))


def _kept(definition: re.Match[str]) -> str:
    """Some templates have the author define `\\title` and `\\abstract`."""
    if _is_plain(definition):
        return definition[0]
    name, body = definition["name"], definition["body"]
    is_text = name in ("title", "abstract") and "#" not in body and body[1] != "\\"
    return f"\\{name}{body}" if is_text else ""


def _abstract_edge(edge: re.Match[str]) -> str:
    return f"\\{edge[1].lower()}{{abstract}}"


def _abstract(command: re.Match[str]) -> str:
    text = " ".join(re.findall(GROUP, command[1])) if command[1] else command[2]
    return f"\\begin{{abstract}}{text}\\end{{abstract}}"


def _with_acronyms(source: str, definitions: str) -> str:
    """The first use of an acronym gives its words, and its letters too if a later use has them."""
    forms = {}
    for match in (match for form in _ACRONYMS for match in re.finditer(form, definitions)):
        parts = match.groupdict()
        parts |= dict(_SETTING.findall(parts.get("settings", "")[1:-1]))
        short = parts.get("short") or parts.get("text") or parts.get("name") or match["key"]
        forms[match["key"]] = short, parts.get("long") or parts.get("first") or short
    shortened = Counter(
        key for name, key in _ACRONYM_USE.findall(source) if not re.search("(?i)long|acl", name)
    )
    explained = set()

    def spelled(use: re.Match[str]) -> str:
        name, key = use[1].lower(), use[2]
        if key not in forms:
            return use[0]
        plural = "s" if name.endswith(("pl", "p")) else ""
        short, long = (f"{{{form}{plural}}}" for form in forms[key])
        both = long if short == long else f"{long} ({short})"
        if re.search("short|acs|text|name", name):
            text = short
        elif re.search("long|acl", name):
            text = long
        elif re.search("full|first|acf", name):
            text = both
        elif key in explained:
            text = short
        else:
            text = both if shortened[key] > 1 else long
            explained.add(key)
        is_capital = use[1][0].isupper()
        return re.sub(r"^\{+[a-z]", lambda start: start[0].upper(), text) if is_capital else text

    return _ACRONYM_USE.sub(spelled, source)
