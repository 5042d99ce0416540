"""Turns a short piece of TeX into plain text: a BibTeX field, a formula or a command."""

import logging
import re
from functools import cache, lru_cache
from typing import Any

from pylatexenc import latex2text, latexwalker, macrospec

from raysys.corpus.clean.text import MAX_TEXT

NOTES = (  # noqa: SIM905
    "thanks footnote footnotetext tnoteref thanksref titlenote subtitlenote label ref eqref cref"
    " Cref autoref vspace hspace index color todo marginpar deleted sout st DIFdel noopsort"
    " keywords Keywords keyword includegraphics support pacs natexlab BibitemShut input include"
    " author address affil affiliation institute email date pagestyle thispagestyle"
    " selectlanguage bibliographystyle linespread cite citep citet nocite phantom"
).split()
"""Commands whose argument is no part of the sentence."""
_COMMANDS = {  # the arguments of each, and its text
    **dict.fromkeys(NOTES, ("*[[{", "")),
    **dict.fromkeys(("fontsize", "setlength", "setcounter", "rule"), ("[{{", "")),
    **dict.fromkeys(
        ("textcolor", "href", "colorbox", "bibinfo", "bibfield", "scalebox", "raisebox"),
        ("[{{", "%(3)s"),
    ),
    **dict.fromkeys(("texorpdfstring", "replaced"), ("[{{", "%(2)s")),
    **dict.fromkeys(("url", "added"), ("[{", "%(2)s")),
    **dict.fromkeys(("frac", "nicefrac", "sfrac", "dfrac", "tfrac"), ("{{", "%(1)s/%(2)s")),
    **dict.fromkeys(("SI", "qty", "ion"), ("{{", "%(1)s %(2)s")),
    **dict.fromkeys(("SIrange", "qtyrange"), ("{{{", "%(1)s to %(2)s %(3)s")),
    **dict.fromkeys(("newline", "newblock", "par", "item", "linebreak", "and"), ("", " ")),
    **dict.fromkeys(("maketitle", "today", "footnotemark"), ("[", "")),
    **dict.fromkeys(("makebox", "framebox"), ("[[{", "%(3)s")),
    "addcontentsline": ("{{{", ""),
    "parttitle": ("{", " %(1)s: "),
    "enquote": ("{", '"%(1)s"'),
    "doi": ("{", " doi:%(1)s"),
    **{"eg": ("", "e.g. "), "ie": ("", "i.e. "), "etal": ("", "et al. "), "percent": ("", "%")},
    **{"textless": ("", "<"), "textgreater": ("", ">"), "textbar": ("", "|")},
}
_LAYOUT = re.compile(
    r"\W|@|(?:em|it|bf|rm|sc|sf|sl|tt|cal|[bB]igg?[lrm]?|left|right|middle|else|fi|if\w+)$"
    r"|(?i:small|large|huge|tiny|relax|string|protect|sloppy|null|strut|limits|nonumber|notag)$"
    r"|[a-z]*(?:size|skip|indent|style|font|shape|series|family|break|page|ragged|center|flush"
    r"|fil|spac|math|group|column|numbers|print|justify|maketitle|[hv]rule|[hv]line)"
)
_LENGTH = re.compile(r"\\(?:kern|lower|raise|[hv]skip) *-?[\d.]+ ?[a-z]{2}|\\penalty *-?\d+")
_POWER = re.compile(r"(?<=\d)\\textsuperscript(?![a-z])")


class _Converter(latex2text.LatexNodes2Text):  # type: ignore[misc]
    """The library drops a command that it has no text for, and often its argument too."""

    def __init__(self, names: bool) -> None:
        super().__init__(math_mode="text")
        self._names = names

    def macro_node_to_text(self, node: Any) -> str:
        name, arguments = node.macroname, node.nodeargd.argnlist if node.nodeargd else []
        if name in _COMMANDS:
            text = _COMMANDS[name][1]
            return str(self.apply_simplify_repl(node, text, name)) if "%(" in text else text
        known = self.latex_context.get_macro_spec(name)
        if known and known.simplify_repl:
            return str(super().macro_node_to_text(node))
        if arguments:
            return str(self.nodelist_to_text(arguments[-1:]))
        has_argument = re.match(r"\{[^}]|\[", node.parsing_state.s[node.pos + node.len :][:2])
        if has_argument or _LAYOUT.match(name) or not self._names:
            return ""
        return f"{name}{node.macro_post_space}"


_converter = cache(_Converter)


@lru_cache(maxsize=4096)
def tex_to_text(source: str, names: bool = True) -> str:
    """With `names`, an undefined command such as `\\apj` stands for its name."""
    source = _POWER.sub("^", _LENGTH.sub("", source[:MAX_TEXT]))
    escaped = re.sub(r"(?<!\\)([%&])", r"\\\1", source)
    try:
        return str(_converter(names).latex_to_text(escaped, latex_context=_syntax()))
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return re.sub(r"\\[a-zA-Z]*|[{}$]", "", source)  # a command lacks its argument


@cache
def _syntax() -> Any:
    logging.getLogger("pylatexenc").setLevel(logging.CRITICAL)
    syntax = latexwalker.get_default_latex_context_db()
    commands = [macrospec.MacroSpec(name, arguments) for name, (arguments, _) in _COMMANDS.items()]
    syntax.add_context_category("commands", macros=commands, prepend=True)
    return syntax
