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
- builds_on: the ids of the papers that the idea really draws on.
- title: as a paper would have it.
- method: {method}
- difference: one sentence on what it does that the closest work does not.
- experiment: one sentence on a first experiment that could show it to be wrong.
Write plainly, in your own words. Do not praise the idea, make up results, or mention any paper \
that you were not given."""

_PROPOSE = f"""\
You help a researcher find a new method for a goal. You are given the goal and some papers, each \
tagged with why it is there: the closest work, a foundation of that work, a method that is on the \
rise, a like problem in another topic, or the researcher's own work. Start from their own work, if \
there is any. What the papers describe has been done, so do not propose it again. Take what helps \
from one or two of them, and propose one method that meets the goal where they fall short.

{_PARTS.format(method="three to five sentences on what would be built or done, and how.")}"""

_REVISE = f"""\
You help a researcher improve a draft idea for a goal. You are given the goal, the draft, and some \
published papers, among them the closest work. Find where the draft repeats those papers, is \
vague, or would not meet the goal, and rewrite it so that it does not. Keep what is sound, and \
keep any findings exactly as the draft reports them.

{_PARTS.format(method="the whole revised draft, at about its present length.")}
Last, under why, say in one sentence what you changed and for what reason."""


def _text(longest: int) -> Any:
    return Field(json_schema_extra={"maxLength": longest})


class Proposal(Answer):
    builds_on: list[str] = Field(json_schema_extra={"maxItems": 4})
    title: str = _text(LONGEST_TITLE)
    method: str = _text(LONGEST_METHOD)
    difference: str = _text(400)
    experiment: str = _text(400)


class Revised(Proposal):
    why: str = _text(400)


def as_row(goal: str, sources: Sequence[Source], sample: int, draft: str = "") -> dict[str, Any]:
    papers = [[own.role.value, f"id: {own.id}\n{own.shown}"] for own in sources]
    return {"goal": goal, "draft": draft, "papers": papers, "sample": sample}


def _propose(row: dict[str, Any]) -> Prompt:
    return Prompt(_PROPOSE, [*map(tuple, row["papers"]), ("goal", row["goal"])], row["sample"])


def _revise(row: dict[str, Any]) -> Prompt:
    data = [*map(tuple, row["papers"]), ("goal", row["goal"]), ("draft", row["draft"])]
    return Prompt(_REVISE, data, row["sample"])


PROPOSE = Question("proposal", _propose, Proposal, 800)
REVISE = Question("revision", _revise, Revised, 1000)
