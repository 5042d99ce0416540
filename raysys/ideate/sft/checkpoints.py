"""Checkpoints of TRL's trainer as safetensors in the workspace, since its own are pickles."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import transformers

from raysys.ideate.optimising import checkpoint, notes_of, restore, trained
from raysys.runtime.training import CHECKPOINT, RunFolders, TrainingLogger
from raysys.workspace.folder import Tensors

_CURVES = {"loss": "loss", "grad_norm": "gradient_norm", "learning_rate": "learning_rate"}


class CheckpointCallback(transformers.TrainerCallback):
    def __init__(self, trainer: Any, folders: RunFolders, checkpoint_seconds: float) -> None:
        self._trainer, self._recorder = trainer, TrainingLogger(folders, checkpoint_seconds)
        resumes = folders.scratch.exists(CHECKPOINT)
        self._stored = folders.scratch.read_tensors(CHECKPOINT) if resumes else None
        trainer.add_callback(self)

    def start(self, local: Path) -> str | None:
        """The folder from which the trainer learns its place in the data, if it is resuming."""
        if self._stored is None:
            return None
        self._trainer.model.save_pretrained(str(local), save_embedding_layers=False)
        place = transformers.TrainerState(**notes_of(self._stored)["trainer"])
        place.save_to_json(str(local / "trainer_state.json"))
        return str(local)

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if self._stored is not None:
            optimiser, schedule = self._trainer.optimizer, self._trainer.lr_scheduler
            restore(trained(self._trainer.model), optimiser, self._stored)
            schedule.load_state_dict(notes_of(self._stored)["schedule"])
            for group, rate in zip(optimiser.param_groups, schedule.get_last_lr(), strict=True):
                group["lr"] = rate

    def on_step_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """So that dropout is the same on resuming."""
        torch.manual_seed(hash((args.seed, state.global_step, args.process_index)))

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if state.is_world_process_zero and "loss" in (logs := given["logs"]):
            measured = {f"train/{ours}": logs[name] for name, ours in _CURVES.items()}
            last = state.global_step == state.max_steps
            self._recorder.add(state.global_step, measured, self._state, save=last)

    def _state(self) -> Tensors:
        notes = {
            "trainer": asdict(self._trainer.state) | {"log_history": []},
            "schedule": self._trainer.lr_scheduler.state_dict(),
        }
        return checkpoint(trained(self._trainer.model), self._trainer.optimizer, notes)
