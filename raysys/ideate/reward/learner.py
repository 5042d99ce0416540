"""One worker's part in training. It needs torch's process group, if there is one, and no Ray."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import distributed

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.optimising import checkpoint, notes_of, restore, sum_over_workers, trained
from raysys.ideate.reward import corn, ordinal
from raysys.ideate.reward.inputs import epoch_batches
from raysys.ideate.reward.network import RewardNetwork
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

_WARM_UP = 0.06
_MOST_GRADIENT_NORM = 1.0


@dataclass
class TrainerState:
    step: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_validation: list[list[float]] = field(default_factory=list)
    """The logits of the validation pairs at the best epoch."""


def validation_metrics(logits: Floats, truth: Indices, cuts: ordinal.Cuts) -> dict[str, float]:
    above, labels = ordinal.chance_above(logits), torch.tensor(truth, dtype=torch.int64)
    classes, expected = ordinal.predicted_class(above, cuts), ordinal.expected_class(above)
    metrics = ordinal.class_metrics(classes, truth, expected)
    loss = corn.loss_sum(torch.tensor(logits).float(), labels)
    found = {name: value for name, value in metrics if isinstance(value, float)}
    return found | {"loss": float(loss) / corn.task_count(labels, len(CLASSES))}


class Learner:
    def __init__(
        self, settings: RewardSettings, train: pa.Table, validation: pa.Table, device: str
    ) -> None:
        self._settings, self._train, self._validation = settings, train, validation
        grouped = distributed.is_initialized()
        self.rank, self._workers = (
            (distributed.get_rank(), distributed.get_world_size()) if grouped else (0, 1)
        )
        labels = torch.tensor(train["label"].to_numpy(), dtype=torch.int64)
        self.network = RewardNetwork.new(settings, corn.prior_logits(labels, len(CLASSES)), device)
        self._weights = trained(self.network)
        self._best = {name: weight.detach().cpu().clone() for name, weight in self._weights.items()}
        head = (
            settings.learning_rate
            if settings.head_learning_rate is None
            else settings.head_learning_rate
        )
        self._peaks = (settings.learning_rate, head)
        adapter = [w for name, w in self._weights.items() if not name.startswith("head.")]
        groups = [{"params": adapter}, {"params": list(self.network.head.parameters())}]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)
        self._scaler = torch.GradScaler(device, enabled=self.network.precision == torch.float16)
        self.trainer_state = TrainerState()

    def steps(self) -> Iterator[dict[str, float]]:
        """Trains from where `trainer_state` stands, and yields the metrics of each step."""
        settings, train = self._settings, self._train
        lengths = pc.add(pc.utf8_length(train["goal"]), pc.utf8_length(train["idea"])).to_numpy()
        for epoch in range(len(self.trainer_state.epochs), settings.epochs):
            batches = epoch_batches(lengths, settings.batch_size, settings.seed, epoch)
            for rows in batches[self.trainer_state.step - epoch * len(batches) :]:
                measured = self._step(rows)
                self.trainer_state.step += 1
                yield measured | (self._validate() if rows is batches[-1] else {})

    def cuts(self, validation_above: Floats) -> ordinal.Cuts:
        truth = self._validation["label"].to_numpy()
        return ordinal.cuts_by(self._settings.class_rule, validation_above, truth)

    def use_best(self) -> None:
        self.network.load_state_dict(self._best, strict=False)

    def state(self) -> Tensors:
        notes = [asdict(self.trainer_state), self._scaler.state_dict()]
        best = {f"best/{name}": weight.numpy() for name, weight in self._best.items()}
        return checkpoint(self._weights, self._optimiser, notes) | best

    def restore(self, state: Tensors) -> None:
        trainer_state, scaler = notes_of(state)
        self.trainer_state = TrainerState(**trainer_state)
        if scaler:
            self._scaler.load_state_dict(scaler)
        restore(self._weights, self._optimiser, state)
        self._best = {name: torch.tensor(state[f"best/{name}"]) for name in self._weights}

    def _step(self, rows: Indices) -> dict[str, float]:
        """Each worker's loss is its share of the whole batch's, so gradients are summed."""
        settings, step, device = (
            self._settings,
            self.trainer_state.step,
            self.network.head.weight.device,
        )
        torch.manual_seed(hash((settings.seed, step, self.rank)))  # dropout is the same on resuming
        labels = torch.tensor(self._train["label"].take(rows).to_numpy(), dtype=torch.int64)
        tasks, own = corn.task_count(labels, len(CLASSES)), slice(self.rank, None, self._workers)
        pairs, loss = self._train.take(rows[own]).to_pydict(), torch.zeros(1, device=device)
        self.network.train()
        for weight in self._weights.values():  # a worker with no rows still has gradients to add
            weight.grad = torch.zeros_like(weight)
        self._scaler.scale(loss)
        for places, logits in self.network.passes(
            pairs["goal"], pairs["idea"], settings.micro_batch_tokens
        ):
            share = corn.loss_sum(logits, labels[own][places].to(device)) / tasks
            self._scaler.scale(share).backward()
            loss += share.detach()
        sum_over_workers([loss, *(w.grad for w in self._weights.values() if w.grad is not None)])

        total = settings.steps(len(self._train))
        warm_up = max(round(_WARM_UP * total), 1)
        height = min((step + 1) / warm_up, (total - step) / max(total - warm_up, 1))
        for group, peak in zip(self._optimiser.param_groups, self._peaks, strict=True):
            group["lr"] = peak * height
        self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), _MOST_GRADIENT_NORM)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        rate = settings.learning_rate * height
        return {
            "train/loss": float(loss),
            "train/gradient_norm": float(norm),
            "train/learning_rate": rate,
        }

    def _validate(self) -> dict[str, float]:
        """The best epoch is the one whose expected class ranks the validation pairs best."""
        logits, truth = self._validation_logits(), self._validation["label"].to_numpy()
        if not np.isfinite(logits).all():
            raise UserError("Training diverged: lower reward.learning_rate.")
        found = validation_metrics(logits, truth, self.cuts(ordinal.chance_above(logits)))
        trainer_state = self.trainer_state
        if all(found["spearman_of_scores"] > e["spearman_of_scores"] for e in trainer_state.epochs):
            trainer_state.best_epoch, trainer_state.best_validation = (
                len(trainer_state.epochs) + 1,
                logits.tolist(),
            )
            self._best = {name: w.detach().cpu().clone() for name, w in self._weights.items()}
        trainer_state.epochs.append(found)
        return {f"validation/{name}": value for name, value in found.items()}

    def _validation_logits(self) -> Floats:
        rows = np.arange(self.rank, len(self._validation), self._workers)
        pairs, device = self._validation.take(rows).to_pydict(), self.network.head.weight.device
        logits = torch.zeros(len(self._validation), len(CLASSES) - 1, device=device)
        own = self.network.logits(pairs["goal"], pairs["idea"], self._settings.micro_batch_tokens)
        logits[rows] = torch.tensor(own, dtype=torch.float32, device=device)
        sum_over_workers([logits])
        return np.asarray(logits.cpu().numpy())
