"""The results that belong to no stage."""

from collections.abc import Sequence
from typing import Self

from raysys.ideate.propose.results import Proposals
from raysys.llm.budget.estimates import Estimate
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stage import Result


class PlannedStage(Record):
    name: str
    build: bool
    why: str | None


class DryRunResult(Result):
    dry_run: bool
    calls: int
    input_tokens: int
    max_output_tokens: int
    cost: float | None
    stages: list[Estimate]
    plan: list[PlannedStage]

    @classmethod
    def of_calls(
        cls,
        estimates: list[Estimate],
        notices: Sequence[Notice] = (),
        plan: Sequence[PlannedStage] = (),
    ) -> Self:
        later = "Calls that rest on these answers, if any, are priced once they exist."
        notices = [*notices, Notice(Kind.SKIPPED, later)] if estimates else notices
        costs = [estimate.cost for estimate in estimates]
        return cls(
            dry_run=True,
            calls=sum(estimate.calls for estimate in estimates),
            input_tokens=sum(estimate.input_tokens for estimate in estimates),
            max_output_tokens=sum(estimate.max_output_tokens for estimate in estimates),
            cost=None if None in costs else sum(filter(None, costs)),
            stages=estimates,
            plan=list(plan),
            notices=list(dict.fromkeys(notices)),
        )


class IdeateResult(Proposals, Result):
    pass
