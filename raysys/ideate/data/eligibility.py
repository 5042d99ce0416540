"""Decides which papers may be sampled. Surveys are found by keyword, then confirmed by an LLM."""

import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.selection import access_rules, date_rules, field_rules
from raysys.corpus.clean.text import paper_text
from raysys.corpus.schema import PAPERS, conform
from raysys.ideate.data.pool import DRAWN, as_candidates, citation_rates
from raysys.llm.prompts import Answer, Prompt, Question

COLUMNS = ["id", "title", "abstract", "full_text", "published", "precision", "citations"]
COLUMNS += ["survey", "venue", "fields", "open_access", "retracted"]
_SCREENED = pa.schema([*DRAWN, ("reason", "string"), ("survey", "bool"), ("maybe_survey", "bool")])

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


def screen(batch: pa.Table, settings: SampleSettings, counted_on: date) -> pa.Table:
    """Makes candidates of papers, with the first `reason` that rules each out, if there is one.

    `survey` marks those that say they are one, and `maybe_survey` those to ask an LLM about.
    """
    papers = conform(batch, pa.schema(map(PAPERS.field, COLUMNS)))
    texts = pc.coalesce(papers["abstract"], pc.utf8_slice_codeunits(papers["full_text"], 0, 3000))
    rates, too_young = citation_rates(papers, counted_on, settings.min_age_years)
    rules = {
        **date_rules(papers, settings.since, settings.until),
        **field_rules(papers, settings.fields),
        **access_rules(papers, settings.open_access),
        "retracted": papers["retracted"].fill_null(False).to_numpy(),
        "no citation count": papers["citations"].is_null().to_numpy(),
        "too young": too_young,
        "no abstract or full text": texts.is_null().to_numpy(),
    }
    reasons = np.select(list(rules.values()), list(rules), "")

    titles, abstracts = papers["title"].to_pylist(), papers["abstract"].fill_null("").to_pylist()
    is_marked = papers["survey"].to_numpy()
    survey = is_marked | np.array(list(map(says_it_is_survey, abstracts)), bool)
    maybe = is_marked | np.array(list(map(_mentions_survey, titles, abstracts)), bool)
    rows = conform(papers, _SCREENED, rate=rates, reason=reasons, survey=survey, maybe_survey=maybe)
    return as_candidates(rows, pc.if_else(reasons == "", texts, None).to_pylist(), settings.seed)


def says_it_is_survey(abstract: str) -> bool:
    return bool(_SAYS_SO.search(abstract))


def _mentions_survey(title: str, abstract: str) -> bool:
    return bool(_KEYWORD.search(f"{title} {abstract}"))


def _prompt(paper: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("paper", paper_text(paper["title"], paper["abstract"]))])


IS_SURVEY = Question("survey", _prompt, SurveyVerdict, answer_tokens=120)
