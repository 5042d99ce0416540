"""Holds the prompts that turn a paper into a goal and an idea."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import field_validator

from raysys.config.ideation import ExtractSettings
from raysys.errors import UserError
from raysys.llm.prompts import Answer, Prompt, Question

_NO_OUTCOMES = """\
Leave out everything that was learnt by carrying the work out: results, figures, comparisons with \
other methods, claims of novelty or advantage, limitations and future work. Do not name the paper, \
its authors or its venue. Say nothing that the paper does not support."""

SHIPPED = {
    "brief": f"""\
State this paper's research goal in one or two sentences, and the idea that it proposes in one \
paragraph. {_NO_OUTCOMES}""",
    "mechanism": f"""\
Recover two things from this paper.
research_goal: in two to four sentences, the problem and its setting: what is given, what is \
wanted, and why, if the paper says. A reader should not be able to guess the method from it.
idea_description: in one paragraph of 8 to 12 sentences, how the proposed method works from \
input to output: what it represents, its parts and what passes between them, what it optimises \
or assumes, and how it is trained and used. Write fewer sentences if the paper gives little.
{_NO_OUTCOMES}""",
    "proposal": f"""\
Write the proposal that this paper's authors could have written on the day before they began. \
research_goal is the problem as a funder would pose it to any team, with no hint of a solution. \
idea_description is their plan in the present tense, as one paragraph of technical prose that a \
colleague could start to build from. {_NO_OUTCOMES}""",
    "checklist": f"""\
Read the paper for these points, and use those that it states.
For research_goal, as two or three sentences: the task; its inputs; its outputs; the obstacle.
For idea_description, as one paragraph without lists: the central insight; the representation; \
each component in order of use; the objective or theorem; the assumptions; the procedure.
No point may appear in both. {_NO_OUTCOMES}""",
    "insight": f"""\
research_goal: the open question that this paper takes on, put so that a rival group could take it \
on too. idea_description: one paragraph that opens with the single insight on which the paper \
rests, then follows it through to the concrete design or argument, with the paper's own technical \
terms. {_NO_OUTCOMES}""",
}


class Extraction(Answer):
    research_goal: str
    idea_description: str

    @field_validator("research_goal", "idea_description")
    @classmethod
    def _not_blank(cls, text: str) -> str:
        if not any(map(str.isalnum, text)):
            raise ValueError("is empty")
        return " ".join(text.split())


def instructions_for(name: str, settings: ExtractSettings) -> str:
    known = SHIPPED | settings.prompts
    if name not in known:
        raise UserError(f"There is no prompt '{name}': choose {', '.join(known)}.")
    return known[name]


def extraction(instructions: Mapping[str, str], full_text: bool) -> Question:
    """Builds the question. With several instructions, each row names its own under `prompt`."""
    prompt = partial(_prompt, instructions=instructions, full_text=full_text)
    return Question("extraction", prompt, Extraction, answer_tokens=700)


def source_of(paper: Mapping[str, Any], full_text: bool) -> list[tuple[str, str]]:
    body = paper["body"] if full_text or not paper["abstract"] else None
    pieces = {"title": paper["title"], "abstract": paper["abstract"], "full_text": body}
    return [(tag, text) for tag, text in pieces.items() if text]


def _prompt(paper: dict[str, Any], instructions: Mapping[str, str], full_text: bool) -> Prompt:
    name = paper.get("prompt", next(iter(instructions)))
    return Prompt(instructions[name], source_of(paper, full_text))
