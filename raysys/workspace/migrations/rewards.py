"""Reads a reward model's `reward.json` in any released format."""

from typing import Any

from raysys.errors import UserError

REWARD_FORMAT = 5
REMOVED_SETTINGS = ("method", "members", "encoded_pairs", "altered_pairs")
"""Those of the `reward` section that only ensembles had."""


def upgrade_details(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 was a LoRA network's, and format 2 an ensemble's, which it stored as one epoch."""
    if stored["format"] > REWARD_FORMAT:
        raise UserError("The reward model was written by a newer raysys: upgrade to use it.")
    details: dict[str, Any] = stored | {"format": REWARD_FORMAT}
    if stored["format"] == 1:
        details["settings"] = stored["settings"] | {"method": "lora"}
        details["validation"] = stored["epochs"][stored["best_epoch"] - 1]
    if stored["format"] == 2:
        [details["validation"]] = details.pop("epochs")
        del details["best_epoch"]
    if stored["format"] < 4:
        settings = details["settings"]
        details["method"] = settings["method"]
        details["settings"] = {key: settings[key] for key in settings.keys() - REMOVED_SETTINGS}
    return details
