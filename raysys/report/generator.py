"""What the page shows of a generator: its training curves, and its ideas side by side."""

import json
from typing import Any

import pyarrow.compute as pc

from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.judge.judging import VERDICTS
from raysys.ideate.rl.logger import STEPS
from raysys.report.plots import training_plot
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_EXAMPLES = 8


def curves(workspace: Workspace, rl: Manifest) -> str:
    return training_plot(json.loads(workspace.folder(rl).read(STEPS)))


def examples(workspace: Workspace, ideas: Manifest, judge: Manifest) -> list[list[dict[str, Any]]]:
    """Each policy's row for the first goals, which are in random order."""
    table, goals = workspace.folder(ideas).read_table(IDEAS), ideas.summary["goals"]
    verdicts = []
    if judge.summary["judges"]:
        given = workspace.folder(judge).read_table(VERDICTS)
        verdicts = given.filter(pc.field("place") < _EXAMPLES).to_pylist()
    return [
        [
            row
            | {
                "verdicts": [
                    v for v in verdicts if (v["place"], v["source"]) == (place, row["source"])
                ]
            }
            for row in table.take(list(range(place, len(table), goals))).to_pylist()
        ]
        for place in range(min(goals, _EXAMPLES))
    ]
