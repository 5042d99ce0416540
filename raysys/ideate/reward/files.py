"""What every reward model's folder has, whichever method trained it."""

from raysys.errors import UserError
from raysys.workspace.folder import Folder

DETAILS = "reward.json"


def require_files(model: Folder, *names: str) -> None:
    for name in (name for name in names if not model.exists(name)):
        raise UserError(
            f"{model} has no {name}, so is not a whole reward model: "
            "copy all of its folder, or run `raysys train-reward`."
        )
