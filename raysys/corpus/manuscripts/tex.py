"""Turns pieces of TeX into plain text. Macros are only substituted: nothing is run."""

import logging
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from raysys.corpus.clean.text import MAX_TEXT
from raysys.errors import UserError

_HIDDEN = re.compile(
    r"\\(?:url|href)\{[^{}\n]{0,500}\}|\\verb\*?([^\w\s]).{0,200}?\1|\\[\\%]"
    r"|(?P<comment>%.*\n?[ \t]*)"
    r"|(?P<block>\\begin\s*\{(comment|verbatim|lstlisting|minted|CCSXML)\}"
    r"(?s:.*?)(?:\\end\s*\{\4\}|\Z))"
)
_CONDITION = re.compile(
    r"\\(?:newif|let)\s*\\\w+(?:\s*=?\s*\\if\w+)?|\\(if(?!thenelse|f\b|toggle|def\b|bool)[a-zA-Z@]*|else|fi)(?![a-zA-Z@])"
)
_DEFINITION = re.compile(
    r"\\(?:(?P<kind>(?:re)?newcommand|providecommand|DeclareRobustCommand|DeclareMathOperator)\*?"
    r"\s*\{?\s*\\(?P<name>[a-zA-Z@]+)\s*\}?\s*(?:\[(?P<count>\d)\]\s*)?"
    r"(?:\[(?P<default>[^\]]{0,99})\]\s*)?"
    r"|[gex]?def\s*\\(?P<plain>[a-zA-Z@]+)\s*(?P<marks>(?:#\d)*)/?"
    r"|(?P<environment>(?:re)?newenvironment)\*?\s*\{[\w*]+\}\s*(?:\[[^\]]{0,99}\]\s*)*)(?=\{)"
)
_COMMAND = re.compile(r"\\(?:([a-zA-Z]+)\*?|.)", re.DOTALL)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_OPTIONS = re.compile(r"(?:\s*\[(?:[^\[\]{}]|\{[^{}]*\}){0,400}\])*")
_TOKEN = re.compile(r"\s*(\\[a-zA-Z]+|\\?.|$)", re.DOTALL)
_BREAK = re.compile(
    r"\\\\\*?(?:\[[^\]]{0,20}\])?"
    r"|\\[hv]skip *-?[\d.]+ ?[a-z]{2}(?: +(?:plus|minus) *[\d.]+[a-z]{2})*"
)
_KERN = re.compile(r"\\(?:kern|lower|raise) *-?[\d.]+ ?[a-z]{2}|\\penalty *-?\d+|\\[-/@]")
_STRAY = re.compile(r" (?=[.,;:](?: |$))|(?<=[a-z]{3})[.:](?=: )")  # after citations and headings
_MOST_EXPANSIONS = 2_000


class Macro(NamedTuple):
    arity: int
    body: str
    default: str | None = None


_NOTES = (
    "thanks footnote footnotetext tnoteref thanksref titlenote subtitlenote label ref eqref cref"
    " Cref autoref vspace hspace index color todo marginpar deleted sout st DIFdel"
    " keywords keyword includegraphics support pacs natexlab BibitemShut"
)
_WORDS = {name: name for name in ("LaTeX", "TeX", "BibTeX", "LaTeXe")} | {
    **{"eg": "e.g.", "ie": "i.e.", "etal": "et al.", "etc": "etc.", "vs": "vs.", "wrt": "w.r.t."},
    **{"textless": "<", "textgreater": ">", "percent": r"\%"},
}
_USUAL = {
    **dict.fromkeys(_NOTES.split(), Macro(1, "")),
    **dict.fromkeys(
        ("textcolor", "href", "colorbox", "bibinfo", "bibfield", "scalebox", "raisebox"),
        Macro(2, "{#2}"),
    ),
    **dict.fromkeys(("texorpdfstring", "replaced"), Macro(2, "{#1}")),
    **dict.fromkeys(
        ("url", "mbox", "textsf", "texttt", "textsuperscript", "gls", "ac", "acs", "added"),
        Macro(1, "{#1}"),
    ),
    **dict.fromkeys(
        ("section", "subsection", "subsubsection", "paragraph", "parttitle"), Macro(1, " #1: ")
    ),
    **dict.fromkeys(("newline", "newblock", "par", "item", "linebreak", "and"), Macro(0, "{ }")),
    **dict.fromkeys(("maketitle", "today", "footnotemark", "xspace"), Macro(0, "{}")),
    **dict.fromkeys(("fontsize", "setlength", "setcounter", "rule"), Macro(2, "")),
    **dict.fromkeys(("SI", "qty"), Macro(2, "#1 #2")),
    "addcontentsline": Macro(3, ""),
    "frac": Macro(2, "{#1}/{#2}"),
    **{name: Macro(0, f"{{{text}}}") for name, text in _WORDS.items()},
    "enquote": Macro(1, "``#1''"),
    "doi": Macro(1, " doi:#1"),
}


def without_comments(source: str) -> str:
    """Drops comments, listings, and the branches of conditions that are known to be false."""

    def shown(found: re.Match[str]) -> str:
        if found["comment"]:  # it must not join a command to the next word, nor hide a blank line
            before = source[max(found.start() - 30, 0) : found.start()]
            ends_line = source[found.end() : found.end() + 1] == "\n" and not before.endswith("\n")
            return "\n" if ends_line else " " if re.search(r"\\[a-zA-Z]+\Z", before) else ""
        if found[1]:
            return re.sub(r"[\\{}%$]", "", found[0].split(found[1])[-2])
        return "" if found["block"] else found[0]

    return _HIDDEN.sub(shown, source)


def without_false_branches(source: str) -> str:
    known = {"iftrue": True, "iffalse": False}
    known |= {f"if{name}": False for name in re.findall(r"\\newif\s*\\if([a-zA-Z]+)", source)}
    settings = re.findall(r"\\([a-zA-Z]{1,40})(true|false)\b", source)
    known |= {f"if{name}": value == "true" for name, value in settings if name != "if"}
    kept, place, hidden = [], 0, 0
    branches: list[bool | None] = []
    for found in _CONDITION.finditer(source):
        if not hidden:
            kept.append(source[place : found.start()])
        place, name = found.end(), found[1] or ""
        if name.startswith("if"):
            branches.append(known.get(name))
            hidden += branches[-1] is False
        elif name and branches:
            branch = branches.pop()
            hidden -= branch is False
            if name == "else":
                branches.append(None if branch is None else not branch)
                hidden += branch is True
    return source if hidden else "".join(kept) + source[place:]


def argument(source: str, start: int) -> tuple[str, int]:
    """Returns the group or the single token that follows `start`, and where it ends."""
    token = _TOKEN.match(source, start)
    assert token
    if token[1] != "{":
        return token[1], token.end()
    depth = 0
    for brace in _BRACE.finditer(source, token.start(1)):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return source[token.end() : brace.start()], brace.end()
    return source[token.end() :], len(source)


def after_options(source: str, start: int) -> int:
    options = _OPTIONS.match(source, start)
    return options.end() if options else start


def arguments_of(name: str, source: str) -> Iterator[tuple[str, int]]:
    """Yields the first argument, and its end, of each command that the pattern `name` matches."""
    return ((text, end) for _, text, end in _uses(name, source))


def without_uses(name: str, source: str) -> str:
    edges = [0, *(edge for start, _, end in _uses(name, source) for edge in (start, end)), None]
    return "".join(source[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _uses(name: str, source: str) -> Iterator[tuple[int, str, int]]:
    end = 0
    for found in re.finditer(rf"\\(?:{name})(?![a-zA-Z@])\*?", source):
        start = after_options(source, found.end())
        if found.start() >= end and source[start : start + 99].lstrip().startswith("{"):
            text, end = argument(source, start)
            yield found.start(), text, end


class Macros:
    """A document's own commands, and the usual ones that plain text has no use for."""

    def __init__(self) -> None:
        self._own: dict[str, Macro] = {}
        self._expansions = 0

    def define(self, source: str) -> str:
        """Learns the definitions in `source`, and returns it without them."""
        kept, end = [], 0
        while found := _DEFINITION.search(source, end):
            kept.append(source[end : found.start()])
            body, end = argument(source, found.end())
            name = found["name"] or found["plain"]
            if found["environment"]:
                end = argument(source, end)[1]
            elif name in ("title", "abstract") and "#" not in body and "\\" not in body[:1]:
                kept.append(f"\\{name}{{{body}}}")
            elif "@" not in name + body and (
                found["kind"] != "providecommand" or name not in self._own
            ):
                count = int(found["count"] or 0) or len(found["marks"] or "") // 2
                self._own[name] = Macro(count, body, found["default"])
        return "".join(kept) + source[end:]

    def silent(self) -> str:
        """A pattern for the commands that swallow their argument, as `\\ignore{...}` often does."""
        names = [name for name, own in self._own.items() if own.arity == 1 and not own.body.strip()]
        return "|".join(["comment", *names[:100]])

    def text(self, source: str) -> str:
        source = _KERN.sub("", _BREAK.sub(" ", self._expanded(source[: 2 * MAX_TEXT])))
        if re.search(r"[\\{$~`]|--|''", source):
            source = _converted(source)
        return _STRAY.sub("", " ".join(source.split()))

    def _macro(self, name: str) -> Macro | None:
        """The document's own `\\todo{...}` is still a note, but its own `\\st` may be any word."""
        own = self._own.get(name)
        usual = Macro(1, "") if "cite" in name.lower() else _USUAL.get(name)
        return usual if usual and (not own or own.arity == usual.arity > 0) else own

    def _expanded(self, source: str) -> str:
        place = steps = 0
        while found := _COMMAND.search(source, place):
            name, place = found[1] or "", found.end()
            if not (macro := self._macro(name)):
                continue
            values = []
            if macro.arity or name == "footnotemark":
                options, place = place, after_options(source, place)
                if macro.default is not None:
                    values.append(source[options:place].strip()[1:-1] or macro.default)
            while len(values) < macro.arity:
                value, place = argument(source, place)
                values.append(value)
            pieces = re.split(r"#(\d)", macro.body)
            body = "".join(
                "".join(values[int(p) - 1 : int(p)]) if i % 2 else p
                for i, p in enumerate(pieces[:200])
            )
            if re.search(r"\\[a-zA-Z]+\Z", source[max(found.start() - 30, 0) : found.start()]):
                body = f"{{}}{body}"
            source, place = source[: found.start()] + body + source[place:], found.start()
            steps, self._expansions = steps + 1, self._expansions + 1
            if (
                steps > _MOST_EXPANSIONS
                or self._expansions > 50 * _MOST_EXPANSIONS
                or len(source) > 5 * MAX_TEXT
            ):
                raise UserError(
                    f"has a macro, \\{name}, that expands without end: give its PDF instead."
                )
        return source


def _converted(source: str) -> str:
    try:
        return str(_converter().latex_to_text(re.sub(r"(?<!\\)([%&])", r"\\\1", source)))
    except (AttributeError, LookupError, TypeError):  # how it meets a command with no argument
        return re.sub(r"\\[a-zA-Z]*|[{}$]", "", source)


@cache
def _converter() -> Any:
    from pylatexenc.latex2text import LatexNodes2Text

    logging.getLogger("pylatexenc").setLevel(logging.CRITICAL)
    return LatexNodes2Text(math_mode="text")
