"""Reading what a workspace holds, without changing it."""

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
    "sweep": "sweep",
    "study": "study",
    "sample": "sample",
    "pairs": "extract",
    "baselines": "train-reward",
    "reward": "train-reward",
    "evaluation": "train-reward",
    "sft": "sft",
    "rl": "rl",
    "ideas": "judge",
    "judge": "judge",
}
STUDIES = ("sweep", "study")
IDEATION = ("sample", "pairs", "baselines", "reward", "evaluation")
ALIGNMENT = ("sft", "rl", "ideas", "judge")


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


def notices_of(*manifests: Manifest) -> list[str]:
    return [notice for manifest in manifests for notice in manifest.notices]
