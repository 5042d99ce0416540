"""The file of the `context` artefact: the earlier papers that a policy reads with each goal."""

from raysys.workspace.folder import Folder

CONTEXTS = "contexts.parquet"


def read_contexts(folder: Folder) -> dict[str, str]:
    """Each goal's context."""
    table = folder.read_table(CONTEXTS, ["goal", "context"]).to_pydict()
    return dict(zip(table["goal"], table["context"], strict=True))
