"""The `status` command."""

from typing import Any

from raysys.pipeline.stored import ALIGNMENT, COMMANDS, IDEATION, STUDIES, state_of
from raysys.workspace.attempts import STOPPED, Attempt, read_attempt
from raysys.workspace.lease import holders
from raysys.workspace.store import Workspace

# Artefacts that are not listed, but whose building is a part of another's.
_PARTS = {"graph": ("verdicts",), "rl": ("guide", "phrases")}
_LISTED = COMMANDS | {"prompts": "pick-prompt"}
_OPTIONAL = (STUDIES, IDEATION, ALIGNMENT, ("prompts",))
"""Each group is listed only in a workspace that has begun one of them."""


def status(workspace: Workspace) -> dict[str, Any]:
    attempts = {name: _latest_attempt(workspace, name) for name in _LISTED}
    writers = holders(workspace.root)  # after the attempts, so that a new one has its lease here
    manifests = {name: workspace.manifest(name) for name in _LISTED}
    begun = {name for name in _LISTED if manifests[name] or attempts[name]}
    artefacts = {}
    for name, command in _LISTED.items():
        if any(name in group and begun.isdisjoint(group) for group in _OPTIONAL):
            continue
        manifest, attempt = manifests[name], attempts[name]
        shown: dict[str, Any] = {"state": state_of(workspace, manifest), "command": command}
        if manifest:
            shown |= manifest.model_dump(mode="json", include={"created", "seconds", "rows"})
        if attempt and attempt.lease in writers and not attempt.error:
            shown |= {"state": "running", "started": attempt.started.isoformat()}
        elif attempt:
            shown["error"] = attempt.error or STOPPED
            shown["state"] = "done" if shown["state"] == "done" else "failed"
        artefacts[name] = shown
    writer = next((holder.model_dump(include={"host", "pid"}) for holder in writers.values()), None)
    return {"workspace": str(workspace.root), "artefacts": artefacts, "writer": writer}


def _latest_attempt(workspace: Workspace, name: str) -> Attempt | None:
    found = (read_attempt(workspace.root / part) for part in (name, *_PARTS.get(name, ())))
    return max(filter(None, found), key=lambda attempt: attempt.started, default=None)
