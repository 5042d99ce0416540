"""A reward model of an earlier release stays, since the policies were trained against it."""

from raysys.config.load import flattened
from raysys.stage import Context
from raysys.workspace.manifest import Manifest

REVISION = 3
HOW_TO_REPLACE = "`raysys train-reward --set reward.seed=1` trains today's kind"


def earlier_model(context: Context) -> Manifest | None:
    """The stored one, unless it is stale or the command asks for settings that it did not have."""
    workspace, stored = context.workspace, context.stored.get("reward")
    if not stored or stored.revision == REVISION:
        return None
    then, now = flattened(stored.settings), flattened(context.settings.sections("reward"))
    asked = (context.overrides.named & then.keys()) | flattened(context.overrides.by_hand).keys()
    if any(then.get(key) != now[key] for key in asked & now.keys()):
        return None
    return stored if workspace.is_whole(stored) and not workspace.is_stale(stored) else None
