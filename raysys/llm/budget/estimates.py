"""What calls will take, before they are made."""

from dataclasses import dataclass

from raysys.errors import Abandoned
from raysys.llm.budget.spending import dollars


class DryRun(Abandoned):
    """Ends a dry run where its first calls would be made. Its arguments are their estimates."""

    def __str__(self) -> str:
        return " ".join([*map(str, self.args), "No call was made."])


@dataclass(frozen=True)
class Estimate:
    stage: str
    model: str
    rows: int
    calls: int
    input_tokens: int
    max_output_tokens: int
    cost: float
    """If every answer is as long as it may be, and none is asked for twice."""

    def __str__(self) -> str:
        price = f"up to about {dollars(self.cost)}"
        return (
            f"{self.stage}: {self.calls:,} calls to {self.model} for {self.rows:,} rows, about "
            f"{self.input_tokens:,} tokens in and at most {self.max_output_tokens:,} out, {price}."
        )


def cap_reached(spent: float, cap: float) -> str:
    return (
        f"The next call could pass the cap of {dollars(cap)}, of which up to {dollars(spent)} is "
        "used: every answer is kept, so run it again with a higher --max-cost."
    )
