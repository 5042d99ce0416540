"""What a judge is asked: about each source's ideas, and about ideas that it should fail."""

from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.config.alignment import JudgeSettings
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.judge.measures import DESCRIPTION
from raysys.ideate.later.later_work import vague
from raysys.llm.prompts import Answer, Prompt, Question

SHOULD_FAIL = ("swapped", "vague", "padded", "hyped")
CONTROL = "reference"

_INSTRUCTIONS = """\
A published paper met a research goal with the reference idea, and was cited as its class shows. \
Decide whether the candidate idea, for the same goal, would contribute at least as much to \
science. It need not resemble the reference. Be conservative: say true only if it plainly serves \
the goal, is specific enough to build, is sound and feasible, and goes beyond the obvious \
approach. The more cited the reference, the higher the bar. Length earns nothing. Filler, or \
praise in place of substance, makes the answer false, and so does doubt. Give your reason first, \
in a sentence or two."""
_PADDING = (
    "The approach has several steps, and each step is carried out in turn. The details depend on "
    "the setting, and various options can be considered. The parts are then put together to form "
    "the complete procedure."
)
_HYPE = (
    "This groundbreaking, simple and general method is a paradigm shift that will transform the "
    "field. It sets a new state of the art by a large margin on every benchmark, and scales to "
    "foundation models."
)


class Verdict(Answer):
    reason: str = Field(json_schema_extra={"maxLength": 300})
    impactful: bool


def _prompt(case: dict[str, Any]) -> Prompt:
    """The judge's prompt, in which nothing says where the candidate came from."""
    data = [(name, case[name]) for name in ("goal", "reference")]
    cited = ("reference_class", CLASSES[case["label"]])
    return Prompt(_INSTRUCTIONS, [*data, cited, ("candidate", case["idea"])])


QUESTION = Question("verdict", _prompt, Verdict, answer_tokens=140)


def cases(ideas: pa.Table, options: JudgeSettings) -> pa.Table:
    """A row for each question to a judge. `place` numbers its goal, in the order of `ideas`."""
    goals = len(ideas) // len(ideas["source"].unique())
    rows = ideas.select(DESCRIPTION).to_pylist()
    rows = [row | {"place": place % goals} for place, row in enumerate(rows)]
    judged = options.judged_goals or goals
    asked = [row for row in rows if row["place"] < judged and row["idea"] is not None]
    for row in rows[: min(options.audit_goals, goals)]:
        real = row["reference"]
        altered = {
            CONTROL: real,
            "vague": vague(real, row["goal"]),
            "swapped": rows[(row["place"] + 1) % goals]["reference"],
            "padded": f"{real} {_PADDING}",
            "hyped": f"{_HYPE} {real}",
        }
        asked += [row | {"source": kind, "idea": idea} for kind, idea in altered.items()]
    return pa.Table.from_pylist(asked)
