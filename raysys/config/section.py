"""What every group of settings shares."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

Period = Annotated[str, Field(pattern=r"^\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?$")]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    placement: ClassVar[set[str]] = set()
    """Fields that decide how a stage runs, and not what it makes. They are never recorded."""

    def recorded(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=self.placement)
