"""What each Ray Train worker runs. Checkpoints are in the workspace, so they outlast the driver."""

import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.runtime.boards import Board
from raysys.runtime.running import Shared
from raysys.workspace.folder import Folder

CHECKPOINT, PROGRESS, ERROR = "checkpoint.safetensors", "progress.json", "error.txt"
_PROGRESS_SECONDS = 2


@dataclass(frozen=True)
class Assignment:
    settings: RewardSettings
    pairs: Shared[tuple[pa.Table, pa.Table]]
    """Training and validation."""
    device: str
    scratch: Folder
    board: Folder
    out: Folder


def run_worker(config: dict[str, Any]) -> None:
    """A mistake that every worker meets is left for the driver, so that Ray does not retry it."""
    assignment: Assignment = config["assignment"]
    try:
        _train(assignment)
    except UserError as error:
        assignment.scratch.write(ERROR, str(error).encode())


def _train(assignment: Assignment) -> None:
    from raysys.ideate.reward import ordinal
    from raysys.ideate.reward.learner import Learner

    settings, scratch = assignment.settings, assignment.scratch
    learner = Learner(settings, *assignment.pairs.value, assignment.device)
    if scratch.exists(CHECKPOINT):
        learner.restore(scratch.read_tensors(CHECKPOINT))
    course, board = learner.course, Board(assignment.board)
    saved = shown = time.monotonic()
    for measured in learner.steps():
        if learner.rank:
            continue
        board.add(course.step, measured)
        if time.monotonic() > shown + _PROGRESS_SECONDS or "validation/loss" in measured:
            scratch.write(PROGRESS, json.dumps([course.step, measured["train/loss"]]).encode())
            shown = time.monotonic()
        if time.monotonic() > saved + settings.checkpoint_seconds or "validation/loss" in measured:
            board.flush()
            scratch.write_tensors(CHECKPOINT, learner.state())
            saved = time.monotonic()
    if learner.rank == 0:
        learner.use_best()
        above = ordinal.chance_above(np.array(course.best_validation))
        details = {
            "settings": settings.model_dump(mode="json"),
            "epochs": course.epochs,
            "best_epoch": course.best_epoch,
            "cuts": learner.cuts(above),
            "reference": np.quantile(
                ordinal.expected_class(above), np.linspace(0, 1, 101)
            ).tolist(),
        }
        with tempfile.TemporaryDirectory() as local:
            learner.network.save(Path(local), details)
            assignment.out.upload(Path(local))
