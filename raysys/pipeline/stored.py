"""Reading what a workspace holds, without changing it."""

from typing import Any

from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

# Each artefact, in order, and the command that builds it.
COMMANDS = {
    "papers": "ingest SOURCE",
    "embeddings": "embed",
    "graph": "graph",
    "backtest": "backtest",
    "model": "fit",
    "scores": "report --score FILE",
}


def state_of(workspace: Workspace, manifest: Manifest | None) -> str:
    if manifest is None:
        return "missing"
    if not workspace.is_whole(manifest):
        return "damaged"
    return "stale" if workspace.is_stale(manifest) else "done"


def current_artefacts(workspace: Workspace) -> tuple[dict[str, Manifest], list[str]]:
    """Those that are up to date, and a notice for each that is not."""
    current, notices = {}, []
    for name, command in COMMANDS.items():
        if manifest := workspace.manifest(name):
            state = state_of(workspace, manifest)
            if state == "done":
                current[name] = manifest
            else:
                notices.append(f"Left out as {state}: {name}. Run `raysys {command}`.")
    return current, notices


def status(workspace: Workspace) -> dict[str, Any]:
    artefacts = {}
    for name, command in COMMANDS.items():
        manifest = workspace.manifest(name)
        shown = {"created", "seconds", "rows"}
        details = manifest.model_dump(mode="json", include=shown) if manifest else {}
        artefacts[name] = {"state": state_of(workspace, manifest), "command": command, **details}
    return {"workspace": str(workspace.root), "artefacts": artefacts}
