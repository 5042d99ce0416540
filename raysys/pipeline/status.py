"""The state of each stage in a workspace. It changes nothing."""

from datetime import datetime

from raysys.notices import Kind, Notice
from raysys.pipeline.graph import STAGES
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
    listed = [stage for stage in STAGES.values() if not stage.part_of]
    attempts = {stage.name: _latest_attempt(workspace, stage.name) for stage in listed}
    writers = holders(workspace.root)  # after the attempts, so that a new one has its lease here
    begun = {None} | {s.group for s in listed if workspace.has(s.name) or attempts[s.name]}
    artefacts = {}
    for stage in (stage for stage in listed if stage.group in begun):
        made, attempt = workspace.manifest(stage.name), attempts[stage.name]
        shown = ArtefactStatus(state=_state_of(workspace, stage.name, made), command=stage.command)
        if made:
            shown.created, shown.seconds, shown.rows = made.created, made.seconds, made.rows
        if attempt and attempt.lease in writers and not attempt.error:
            shown.state, shown.started = "running", attempt.started.isoformat()
        elif attempt:
            shown.error = attempt.error or STOPPED
            shown.state = "done" if shown.state == "done" else "failed"
        artefacts[stage.name] = shown
    writer = next((Writer(host=own.host, pid=own.pid) for own in writers.values()), None)
    return StatusResult(workspace=str(workspace.root), artefacts=artefacts, writer=writer)


def _state_of(workspace: Workspace, name: str, manifest: Manifest | None) -> str:
    if manifest is None:
        return "damaged" if workspace.has(name) else "missing"
    if not workspace.is_whole(manifest, _MOST_BYTES_CHECKED):
        return "damaged"
    return "stale" if workspace.is_stale(manifest) else "done"


def current_artefacts(workspace: Workspace) -> tuple[dict[str, Manifest], list[Notice]]:
    """The listed artefacts that are up to date, and a notice for each that is not."""
    current, notices = {}, []
    for name, stage in STAGES.items():
        if stage.part_of:
            continue
        manifest = workspace.manifest(name)
        state = _state_of(workspace, name, manifest)
        if manifest and state == "done":
            current[name] = manifest
        elif state != "missing":
            message = f"Left out as {state}: {name}. Run `raysys {stage.command}`."
            notices.append(Notice(Kind.STALE, message))
    return current, notices


def _latest_attempt(workspace: Workspace, name: str) -> BuildAttempt | None:
    """A stage's parts are other stages, or artefacts that its own build makes on the way."""
    parts = [own.name for own in STAGES.values() if own.part_of == name]
    found = (read_attempt(workspace.root / n) for n in (name, *parts, *STAGES[name].also_makes))
    return max(filter(None, found), key=lambda attempt: attempt.started, default=None)
