"""Asking a language model to propose an idea, with or without papers, and to revise one.

No prompt holds a score, a warning or a word that a scorer favours.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.config.settings import Settings
from raysys.ideate.propose.answers import LONGEST_METHOD, LONGEST_TITLE, Written, read_answer
from raysys.ideate.propose.literature import Source
from raysys.llm.client import LlmClient
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.notices import Notice
from raysys.runtime.running import dataset_of

NEARLY_ALL = 0.99
"""The share of a goal's samples that may fail."""

_PARTS = """\
- title: a new title, about the goal.
- abstract: {method}
- difference: one sentence on what it does that the closest work does not.
- experiment: one sentence on a first experiment that could show it to be wrong.
- builds_on: the ids of the papers that it really draws on.
Write plainly, in your own words. Do not praise the idea, make up results, or mention any paper \
that you were not given."""

_PROPOSE = f"""\
Propose one new method for a research goal. You are given some published papers, each tagged with \
why it is there, and then the goal. What the papers describe has been done, so do not describe it \
again: combine or change their techniques to meet the goal where they fall short. Start from the \
researcher's own work, if there is any.

{_PARTS.format(method="the method, in three to five sentences on what would be done and how.")}"""

_REVISE = f"""\
Improve a draft idea for a research goal. You are given some published papers, the goal and the \
draft. Find where the draft repeats those papers, is vague, or would not meet the goal, and \
rewrite it so that it does not. Keep what is sound, and keep any findings exactly as the draft \
reports them.

{_PARTS.format(method="the whole revised draft, at about its present length.")}
Last, under why, say in one sentence what you changed and for what reason."""


def _text(longest: int) -> Any:
    return Field(json_schema_extra={"maxLength": longest})


class Proposal(Answer):
    title: str = _text(LONGEST_TITLE)
    abstract: str = _text(LONGEST_METHOD)  # the method; under that name, small models only name it
    difference: str = _text(400)
    experiment: str = _text(400)
    builds_on: list[str] = Field(json_schema_extra={"maxItems": 4})


class Revised(Proposal):
    why: str = _text(400)


class PlainIdea(Answer):
    idea: str = _text(2400)


@dataclass(frozen=True)
class Request:
    """What one idea is written from. Requests that differ in `sample` get separate answers."""

    goal: str
    sample: int
    offered: Sequence[Source] = ()
    draft: str | None = None

    def as_row(self, place: int) -> dict[str, Any]:
        """The first sources go last, beside the goal, where a model heeds them most."""
        pieces = [[str(paper.role), f"id: {paper.id}\n{paper.shown}"] for paper in self.offered]
        pieces = [*reversed(pieces), ["goal", self.goal]]
        if self.draft is not None:
            pieces.append(["draft", self.draft])
        return {"place": place, "pieces": pieces, "sample": self.sample}


def _prompt(instructions: str, row: dict[str, Any]) -> Prompt:
    return Prompt(instructions, list(map(tuple, row["pieces"])), row["sample"])


PROPOSE = Question("proposal", partial(_prompt, _PROPOSE), Proposal, 800)
REVISE = Question("revision", partial(_prompt, _REVISE), Revised, 1000)


def plain_question(instructions: str) -> Question:
    return Question("idea", partial(_prompt, instructions), PlainIdea, 700)


def for_sampling(llm: Llm, settings: Settings) -> Llm:
    """A model that writes ideas must not give the same one every time."""
    return llm.model_copy(update={"temperature": llm.temperature or settings.sampling.temperature})


def ask_for_ideas(
    client: LlmClient,
    llm: Llm,
    question: Question,
    requests: Sequence[Request],
    max_failed: float | None = None,
    on_ray: bool = False,
) -> tuple[list[Written | None], list[Notice]]:
    """An idea for each request, or None where its call failed."""
    if not requests:
        return [], []
    rows = pa.Table.from_pylist([request.as_row(place) for place, request in enumerate(requests)])
    answers = client.ask(llm, question, dataset_of(rows) if on_ray else rows, ["place"], max_failed)
    ideas: list[Written | None] = []
    for request, answer in zip(requests, answers.table().sort_by("place").to_pylist(), strict=True):
        if answer["failure"]:
            ideas.append(None)
        elif question.answer is PlainIdea:
            ideas.append(Written("", answer["idea"].strip()))
        else:
            given = f"{request.goal} {request.draft or ''}"
            ideas.append(read_answer(answer, request.offered, given))
    return ideas, answers.notices()
