"""What each Ray Train worker runs."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.runtime.running import Shared
from raysys.runtime.training import CHECKPOINT, RunFolders, TrainingLogger


def run_worker(
    settings: RewardSettings,
    pairs: Shared[tuple[pa.Table, pa.Table]],
    device: str,
    folders: RunFolders,
) -> None:
    """`pairs` are those for training and for validation."""
    from raysys.ideate.reward import ordinal
    from raysys.ideate.reward.learner import Learner

    learner = Learner(settings, *pairs.value, device)
    if folders.scratch.exists(CHECKPOINT):
        learner.restore(folders.scratch.read_tensors(CHECKPOINT))
    trainer_state, recorder = (
        learner.trainer_state,
        TrainingLogger(folders, settings.checkpoint_seconds),
    )
    for measured in learner.steps():
        if learner.rank == 0:
            recorder.add(
                trainer_state.step, measured, learner.state, save="validation/loss" in measured
            )
    if learner.rank == 0:
        learner.use_best()
        above = ordinal.chance_above(np.array(trainer_state.best_validation))
        details = {
            "settings": settings.model_dump(mode="json"),
            "epochs": trainer_state.epochs,
            "best_epoch": trainer_state.best_epoch,
            "cuts": learner.cuts(above),
            "reference": ordinal.percentiles(above),
        }
        with tempfile.TemporaryDirectory() as local:
            learner.network.save(Path(local), details)
            folders.out.upload(Path(local))
