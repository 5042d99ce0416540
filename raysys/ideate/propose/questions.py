"""What a language model is asked: to propose an idea from some papers, and to revise one.

No prompt holds a score, a warning or a word that a scorer favours.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from raysys.ideate.propose.literature import Source
from raysys.llm.prompts import Answer, Prompt, Question

LONGEST_TITLE, LONGEST_METHOD = 150, 2000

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


def as_row(goal: str, sources: Sequence[Source], sample: int, draft: str = "") -> dict[str, Any]:
    """The first sources go last, beside the goal, where a model heeds them most."""
    papers = [[own.role.value, f"id: {own.id}\n{own.shown}"] for own in reversed(sources)]
    return {"goal": goal, "draft": draft, "papers": papers, "sample": sample}


def _propose(row: dict[str, Any]) -> Prompt:
    return Prompt(_PROPOSE, [*map(tuple, row["papers"]), ("goal", row["goal"])], row["sample"])


def _revise(row: dict[str, Any]) -> Prompt:
    data = [*map(tuple, row["papers"]), ("goal", row["goal"]), ("draft", row["draft"])]
    return Prompt(_REVISE, data, row["sample"])


PROPOSE = Question("proposal", _propose, Proposal, 800)
REVISE = Question("revision", _revise, Revised, 1000)
