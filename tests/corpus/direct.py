"""Runs the whole of ingest with its steps called in turn, so that a test needs no Ray."""

import json
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from raysys.config.load import SettingsOverrides
from raysys.corpus.ingest import papers as stage
from raysys.corpus.schema import DROPPED, PAPERS, PapersSummary, read_parts
from raysys.workspace.store import Workspace
from tests.support import ensure


@dataclass
class Ingested:
    papers: dict[str, dict]
    dropped: list[dict]
    summary: PapersSummary
    notices: str

    def column(self, name):
        return [paper[name] for paper in self.papers.values()]

    @property
    def dates(self):
        length = {"year": 4, "month": 7, "day": 10}
        return [str(p["published"])[: length[p["precision"]]] for p in self.papers.values()]

    @property
    def reasons(self):
        return [(row["reason"], row["detail"]) for row in self.dropped]


def _run_steps(steps, work, label):
    return [dict(step.work(work / step.key)) for step in steps]


def _each_part(plan, count, build, work, label):
    return list(filter(None, (work(plan, number, build) for number in range(count))))


@contextmanager
def without_ray():
    """Gives the stand-in for `connect`, which shows whether Ray would have been started."""
    direct = {"run_steps": _run_steps, "_each_part": _each_part, "Shared": lambda plan: plan}
    with mock.patch.multiple(stage, **direct), mock.patch.object(stage, "connect") as connect:
        yield connect


def ingested(*sources, home=None, add=False, **overrides):
    dotted = {name.replace("__", "."): value for name, value in overrides.items()}
    with tempfile.TemporaryDirectory() as scratch, without_ray():
        workspace = Workspace(home or Path(scratch))
        with workspace.writing():
            settings = SettingsOverrides(overrides=dotted).resolve()
            made = ensure("ingested", workspace, settings, sources, add)
        folder = workspace.folder(made)
        papers = read_parts(folder / "papers", PAPERS).sort_by("id").to_pylist()
        dropped = read_parts(folder / "dropped", DROPPED).sort_by("row").to_pylist()
    by_id = {paper["id"]: paper for paper in papers}
    assert len(by_id) == len(papers) == made.rows.kept
    return Ingested(by_id, dropped, PapersSummary.of(made), " ".join(made.notices))


def saved(path, content):
    """Writes text, bytes, or rows as JSON Lines."""
    if isinstance(content, list):
        content = "\n".join(map(json.dumps, content))
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
