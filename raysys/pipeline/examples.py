"""What a first forecast of the synthetic field ranks, and what it leaves to try next."""

from collections.abc import Sequence
from pathlib import Path

from raysys.config.settings import IngestSettings
from raysys.corpus import demo
from raysys.corpus.demo.examples import DRAFTS, manuscript
from raysys.corpus.drafts import Draft, read_drafts
from raysys.corpus.schema import PapersSummary
from raysys.records import Record
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.demo import is_earlier_demo
from raysys.workspace.store import Workspace


class Examples(Record):
    workspace: str
    drafts: str
    manuscript: str


def example_drafts(workspace: Workspace, sources: Sequence[str | Path]) -> list[Draft]:
    """There are none for any other field."""
    is_demo = any(str(source).partition(":")[0] == "demo" for source in sources)
    stored = workspace.manifest("papers")
    if not is_demo or (stored and is_earlier_demo(stored)):
        return []
    return read_drafts(DRAFTS, IngestSettings())


def write_examples(workspace: Workspace, papers: Manifest) -> Examples | None:
    """A file that is already there may have been edited, so it stays."""
    if not PapersSummary.of(papers).synthetic or is_earlier_demo(papers):
        return None
    folder, size = workspace.root / "examples", papers.rows.read
    name = "manuscript.md" if size == demo.DEFAULT_SIZE else f"manuscript-{size}.md"
    contents = {DRAFTS.name: DRAFTS.read_bytes(), name: manuscript(size)[0].encode()}
    for file, content in contents.items():
        if not folder.exists(file):
            folder.write(file, content)
    return Examples(
        workspace=str(workspace.root),
        drafts=f"{folder}/{DRAFTS.name}",
        manuscript=f"{folder}/{name}",
    )
