"""Keeping a model's answer to the papers that it was offered."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from raysys.corpus.clean.text import clean, match_key, split_sentences
from raysys.ideate.propose.literature import Role, Source
from raysys.ideate.propose.questions import LONGEST_METHOD, LONGEST_TITLE

_YEAR = r"(?:19|20)\d\d[a-z]?"
_CITATION = re.compile(
    r"\b[A-Z][\w'-]+,? et\.? al\b"
    rf"|\b[A-Z][a-z][\w'-]*(?:'s)? \({_YEAR}\)"
    rf"|[(\[;] ?[A-Z][\w'-]+(?: (?:and|&) [A-Z][\w'-]+)?,? {_YEAR}[)\];]"
    r"|\b10\.\d{4,9}/[^\s,;]*[^\s,;.)\]\"']|\barXiv[: ]\s*\d{4}\.\d{4,5}|https?://[^\s,;]*[^\s,;.)]"
)
_DISTINCT = 6


@dataclass(frozen=True)
class Written:
    """An idea as a model wrote it, less any paper that it was not offered."""

    title: str
    method: str
    difference: str = ""
    experiment: str = ""
    why: str = ""
    builds_on: tuple[Source, ...] = ()
    offered: tuple[Source, ...] = ()
    invented: bool = False
    """Whether it named a paper that it was not offered."""
    cut_off: bool = False


def read_answer(answer: Mapping[str, Any], offered: Sequence[Source], given: str) -> Written:
    """A sentence that cites a paper is taken out, unless `given` or a source cites it too."""
    names = {key: own for own in offered for key in _names(own) if key}
    named = [clean(name) for name in answer["builds_on"]]
    keys = [match_key(re.sub(r"(?i)^id\b", "", name)) for name in named]
    roles = {"", *map(match_key, Role)}
    unknown = [n for n, key in zip(named, keys, strict=True) if key not in names.keys() | roles]
    known = " ".join([given, *(f"{own.id} {own.text}" for own in offered)]).casefold()
    unknown_names = [name for name in unknown if _could_be_a_paper(name)]

    def is_sound(sentence: str) -> bool:
        cited = [*_CITATION.findall(sentence), *(n for n in unknown_names if n in sentence)]
        return all(own.strip("([;]) ").casefold() in known for own in cited)

    texts, invented = {}, bool(unknown)
    for part in ("title", "abstract", "difference", "experiment", "why"):
        texts[part] = text = clean(answer.get(part, ""))
        if not is_sound(text):
            texts[part], invented = " ".join(filter(is_sound, split_sentences(text))), True
    return Written(
        title=shorten(texts.pop("title"), LONGEST_TITLE, placeholder=" ..."),
        method=texts.pop("abstract"),
        **texts,
        builds_on=tuple(dict.fromkeys(names[key] for key in keys if key in names)),
        offered=tuple(offered),
        invented=invented,
        cut_off=len(answer["abstract"]) == LONGEST_METHOD,
    )


def _names(source: Source) -> tuple[str, str]:
    return match_key(source.id), match_key(source.title)


def _could_be_a_paper(name: str) -> bool:
    """An id or a title, and not the name of a technique, which the text may well use."""
    return len(name) >= _DISTINCT and (any(map(str.isdigit, name)) or len(name.split()) > 4)
