"""The state of each stage in a workspace. It changes nothing."""

from datetime import datetime

from raysys.notices import Kind, Notice
from raysys.pipeline.catalogue import STAGES
from raysys.records import Record
from raysys.workspace.attempts import STOPPED, BuildAttempt, read_attempt
from raysys.workspace.lease import holders
from raysys.workspace.manifest import Manifest, Rows
from raysys.workspace.store import Workspace

_MOST_BYTES_CHECKED = 2**28
"""Of each artefact, so that `status` stays quick. A command checks all that it uses."""


class ArtefactStatus(Record):
    state: str
    command: str
    created: datetime | None = None
    seconds: float | None = None
    rows: Rows | None = None
    started: str | None = None
    error: str | None = None


class Writer(Record):
    host: str
    pid: int


class StatusResult(Record):
    workspace: str
    artefacts: dict[str, ArtefactStatus]
    writer: Writer | None


def status(workspace: Workspace) -> StatusResult:
    attempts = {name: _latest_attempt(workspace, name) for name in _listed()}
    writers = holders(workspace.root)  # after the attempts, so that a new one has its lease here
    begun = {STAGES[name].group for name in attempts if workspace.has(name) or attempts[name]}
    artefacts = {}
    for name, attempt in attempts.items():
        entry, manifest = STAGES[name], workspace.manifest(name)
        if entry.group and entry.group not in begun:
            continue
        shown = ArtefactStatus(state=_state_of(workspace, name, manifest), command=entry.command)
        if manifest:
            shown.created, shown.seconds = manifest.created, manifest.seconds
            shown.rows = manifest.rows
        if attempt and attempt.lease in writers and not attempt.error:
            shown.state, shown.started = "running", attempt.started.isoformat()
        elif attempt:
            shown.error = attempt.error or STOPPED
            shown.state = "done" if shown.state == "done" else "failed"
        artefacts[name] = shown
    writer = next((Writer(host=holder.host, pid=holder.pid) for holder in writers.values()), None)
    return StatusResult(workspace=str(workspace.root), artefacts=artefacts, writer=writer)


def _listed() -> list[str]:
    return [name for name, entry in STAGES.items() if not entry.part_of]


def _state_of(workspace: Workspace, name: str, manifest: Manifest | None) -> str:
    if manifest is None:
        return "damaged" if workspace.has(name) else "missing"
    if not workspace.is_whole(manifest, _MOST_BYTES_CHECKED):
        return "damaged"
    return "stale" if workspace.is_stale(manifest) else "done"


def current_artefacts(workspace: Workspace) -> tuple[dict[str, Manifest], list[Notice]]:
    """The listed artefacts that are up to date, and a notice for each that is not."""
    current, notices = {}, []
    for name in _listed():
        manifest = workspace.manifest(name)
        state = _state_of(workspace, name, manifest)
        if manifest and state == "done":
            current[name] = manifest
        elif state != "missing":
            message = f"Left out as {state}: {name}. Run `raysys {STAGES[name].command}`."
            notices.append(Notice(Kind.STALE, message))
    return current, notices


def _latest_attempt(workspace: Workspace, name: str) -> BuildAttempt | None:
    parts = [part for part, entry in STAGES.items() if entry.part_of == name]
    attempts = (read_attempt(workspace.root / artefact) for artefact in (name, *parts))
    return max(filter(None, attempts), key=lambda attempt: attempt.started, default=None)
