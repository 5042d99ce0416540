"""Decides which papers may be sampled. Surveys are found by keyword, then confirmed by an LLM."""

import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.selection import access_rules, date_rules, field_rules
from raysys.corpus.clean.text import paper_text
from raysys.corpus.schema import conform
from raysys.forecast.data.field import day_number
from raysys.ideate.data.labels import DAYS_A_YEAR
from raysys.ideate.data.minhash import HASHES, signature
from raysys.ideate.data.stratify import CANDIDATES
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.stats import Floats
from raysys.workspace.manifest import content_key

COLUMNS = ["id", "title", "abstract", "full_text", "published", "precision", "citations", "survey"]
LATER_COLUMNS = {"venue", "fields", "open_access", "retracted"}
"""The columns that `screen` also reads, if the corpus was stored with them."""
_RETRACTED = pa.schema({"retracted": pa.bool_()})
_SCREENED = pa.schema(
    [*CANDIDATES, ("reason", "string"), ("survey", "bool"), ("maybe_survey", "bool")]
)


def screen(batch: pa.Table, settings: SampleSettings, counted_on: date) -> pa.Table:
    """Makes `CANDIDATES`, with the first `reason` that rules a paper out and signs of a survey."""
    titles, abstracts = batch["title"].to_pylist(), batch["abstract"].fill_null("").to_pylist()
    texts = pc.coalesce(batch["abstract"], pc.utf8_slice_codeunits(batch["full_text"], 0, 3000))
    age = age_in_years(batch, counted_on)
    rules = {
        **date_rules(batch, settings.since, settings.until),
        **field_rules(batch, settings.fields),
        **access_rules(batch, settings.open_access),
        "retracted": conform(batch, _RETRACTED)["retracted"].fill_null(False).to_numpy(),
        "no citation count": batch["citations"].is_null().to_numpy(),
        "too young": age < settings.min_age_years,
        "no abstract or full text": texts.is_null().to_numpy(),
    }
    reasons = np.select(list(rules.values()), list(rules), "")
    kept = [None if why else text for why, text in zip(reasons, texts.to_pylist(), strict=True)]
    rates = batch["citations"].to_numpy() / np.maximum(age, settings.min_age_years)
    table = candidates(batch, kept, rates, pa.nulls(len(batch)), settings.seed)
    marked = batch["survey"].to_numpy()
    survey = marked | np.array(list(map(says_it_is_survey, abstracts)), bool)
    maybe = marked | np.array(list(map(may_be_survey, titles, abstracts)), bool)
    return conform(table, _SCREENED, reason=reasons, survey=survey, maybe_survey=maybe)


def candidates(
    rows: pa.Table, texts: list[str | None], rates: Floats, labels: pa.Array, seed: int
) -> pa.Table:
    signatures = [signature(text) if text else np.zeros(HASHES, np.uint32) for text in texts]
    luck = [content_key(f"{seed} {identifier}") for identifier in rows["id"].to_pylist()]
    rate = pa.array(rates, from_pandas=True)
    return conform(rows, CANDIDATES, rate=rate, label=labels, luck=luck, signature=signatures)


def age_in_years(rows: pa.Table, counted_on: date) -> Floats:
    """Returns each paper's age, from the middle of its year or month if the day is not known."""
    start, end = (days.astype(np.float64) for days in periods(rows))
    return np.asarray((day_number(counted_on) - (start + end) / 2) / DAYS_A_YEAR)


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
    """Tests for a survey loosely, since a language model then decides."""
    return bool(_KEYWORD.search(f"{title} {abstract}"))


def _prompt(paper: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("paper", paper_text(paper["title"], paper["abstract"]))])


IS_SURVEY = Question("survey", _prompt, SurveyVerdict, answer_tokens=120)
