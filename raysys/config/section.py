"""What every group of settings shares."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    added: ClassVar[tuple[str, ...]] = ()
    """Fields that stored recipes may lack. At their defaults they are not recorded."""

    def recorded(self) -> dict[str, Any]:
        fields = type(self).model_fields
        unused = {name for name in self.added if getattr(self, name) == fields[name].default}
        return self.model_dump(mode="json", exclude=unused)
