"""What a workspace stores of the user's wishes: a preset's name, and the values set by hand."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from raysys.config.load import flattened, preset_values
from raysys.config.presets import PRESETS
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.workspace.store import Workspace

FILE = "settings.json"


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    preset: str | None = None
    """The last that was named."""
    chosen: dict[str, Any] = {}
    """Values from flags and files, by dotted name."""

    @classmethod
    def read(cls, workspace: Workspace) -> "Choices | None":
        if not workspace.root.exists(FILE):
            return None
        try:
            return cls.model_validate_json(workspace.root.read(FILE))
        except ValidationError:
            raise UserError(
                f"{workspace.root}/{FILE} is damaged: mend it, or delete it to go on with the "
                "settings that each stage was built with."
            ) from None

    def write(self, workspace: Workspace) -> None:
        workspace.root.write(FILE, self.model_dump_json(indent=2).encode())


def likely_chosen(built_with: Mapping[str, Any]) -> dict[str, Any]:
    """For an artefact with no choices on record: the values that only look like a preset's.

    It is taken to have been built with the preset that it agrees with most.
    """
    defaults = flattened(Settings().to_json())

    def agreement(preset: str) -> int:
        departures = {k: v for k, v in flattened(PRESETS[preset]).items() if v != defaults[k]}
        return sum(
            1 if built_with[k] == departures[k] else -1 for k in departures.keys() & built_with
        )

    unchosen, of_presets = (
        defaults | flattened(PRESETS[max(PRESETS, key=agreement)]),
        preset_values(),
    )
    return {
        key: value
        for key, value in built_with.items()
        if (key, value) in of_presets and value != unchosen[key]
    }
