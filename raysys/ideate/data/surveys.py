"""Finding surveys: by keyword, and then by asking a language model."""

import re
from typing import Any

from pydantic import Field

from raysys.corpus.clean.text import paper_text
from raysys.llm.prompts import Answer, Prompt, Question

_SAYS_SO = re.compile(
    r"\b(?:this|our) (?:\w+ )?(?:survey|review|tutorial)(?:,| paper| article| \w+s\b| we\b)"
    r"|\b(?:we|this (?:paper|article)) (?:\w+ly )?surveys?\b"
    r"|\b(?:present|provide|give|offer)s? an? (?:[\w-]+ ){0,2}(?:survey|review) of\b",
    re.IGNORECASE,
)
_KEYWORD = re.compile(r"\b(?:survey|review|overview|tutorial|meta-analys[ie])s?\b", re.IGNORECASE)

_INSTRUCTIONS = """\
Decide whether this paper is a survey: one whose main purpose is to summarise, organise or teach \
work that others have published. A paper that brings a method, theory, data set or experiment of \
its own is not a survey, even if it reviews related work, or studies surveys or reviews. Give your \
reason in one sentence, then the verdict."""


class SurveyVerdict(Answer):
    reason: str = Field(json_schema_extra={"maxLength": 250})
    is_survey: bool


def says_it_is_survey(abstract: str) -> bool:
    return bool(_SAYS_SO.search(abstract))


def may_be_survey(title: str, abstract: str) -> bool:
    """Loose, since a language model then decides."""
    return bool(_KEYWORD.search(f"{title} {abstract}"))


def _prompt(paper: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("paper", paper_text(paper["title"], paper["abstract"]))])


IS_SURVEY = Question("survey", _prompt, SurveyVerdict, answer_tokens=120)
