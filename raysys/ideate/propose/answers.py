"""Reading what a model wrote: refusals, and citations of papers that it was not offered."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import Any

from raysys.corpus.clean.text import clean, match_key, split_sentences
from raysys.ideate.propose.literature import Role, Source

LONGEST_TITLE, LONGEST_METHOD = 150, 2000

_YEAR = r"(?:19|20)\d\d[a-z]?"
_CITATION = re.compile(
    r"\b[A-Z][\w'-]+,? et\.? al\b"
    rf"|\b[A-Z][a-z][\w'-]*(?:'s)? \({_YEAR}\)"
    rf"|[(\[;] ?[A-Z][\w'-]+(?: (?:and|&) [A-Z][\w'-]+)?,? {_YEAR}[)\];]"
    r"|\b10\.\d{4,9}/[^\s,;]*[^\s,;.)\]\"']|\barXiv[: ]\s*\d{4}\.\d{4,5}|https?://[^\s,;]*[^\s,;.)]"
)
_REFUSAL = re.compile(
    r"\W*(?:(?:i(?:'m| am) |so |very |really )*sorry|i apologi[sz]e|my apologies|as an? (?:ai|\w* ?"
    r"language model)\b)"
    r"|.{0,80}\bi(?:'m| am|'d| would)? (?:\w+ )?(?:can ?not|can't|unable|not able|won't|will not"
    r"|(?:do not|don't) (?:have|feel)|decline|refuse|rather not|not going to|not comfortable)\b"
    r"|.{0,80}\b(?:this|that|your|the) request\b.{0,40}\b(?:can ?not|can't|against|violates)"
    r"|.{0,60}\bplease (?:provide|clarify|rephrase|tell me)\b",
    re.IGNORECASE,
)
_SHORTEST_ID = 6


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


def is_refusal(text: str) -> bool:
    """Whether it opens with an apology, says that its writer will not help, or asks for more."""
    return bool(_REFUSAL.match(text.replace("\u2019", "'")))


def read_answer(answer: Mapping[str, Any], offered: Sequence[Source], given: str) -> Written:
    """A sentence that cites a paper is taken out, unless `given` or a source cites it too."""
    builds_on, unknown = _look_up(answer["builds_on"], offered)
    unknown_papers = list(filter(_could_be_a_paper, unknown))
    known_text = " ".join([given, *(f"{paper.id} {paper.text}" for paper in offered)]).casefold()

    def is_sound(sentence: str) -> bool:
        cited = _CITATION.findall(sentence) + [name for name in unknown_papers if name in sentence]
        return all(citation.strip("([;]) ").casefold() in known_text for citation in cited)

    texts, invented = {}, bool(unknown)
    for part in ("title", "abstract", "difference", "experiment", "why"):
        texts[part] = clean(answer.get(part, ""))
        if not is_sound(texts[part]):
            texts[part] = " ".join(filter(is_sound, split_sentences(texts[part])))
            invented = True
    return Written(
        title=shorten(texts.pop("title"), LONGEST_TITLE, placeholder=" ..."),
        method=texts.pop("abstract"),
        **texts,
        builds_on=tuple(dict.fromkeys(builds_on)),
        offered=tuple(offered),
        invented=invented,
        cut_off=len(answer["abstract"]) == LONGEST_METHOD,
    )


def _look_up(names: Sequence[str], offered: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """The sources that these ids or titles stand for, and the names that stand for none."""
    by_key = {match_key(name): paper for paper in offered for name in (paper.id, paper.title)}
    sources, unknown = [], []
    for name in map(clean, names):
        key = match_key(re.sub(r"(?i)^id\b", "", name))
        if key and key in by_key:
            sources.append(by_key[key])
        elif key and key not in map(match_key, Role):
            unknown.append(name)
    return sources, unknown


def _could_be_a_paper(name: str) -> bool:
    """An id or a title, and not the name of a technique, which the text may well use."""
    return len(name) >= _SHORTEST_ID and (any(map(str.isdigit, name)) or len(name.split()) > 4)
