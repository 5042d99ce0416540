"""One worker's part in training a network. It uses torch's process group, if there is one."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, distributed

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.optimising import checkpoint, notes_of, restore, sum_over_workers, trained
from raysys.ideate.reward import corn
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.examples import Example, TrainingSet
from raysys.ideate.reward.network import Encoded, RewardNetwork
from raysys.runtime.training import CHECKPOINT, RunFolders, TrainingLogger
from raysys.stats import Indices
from raysys.workspace.folder import Tensors

_WARM_UP = 0.06
_MOST_GRADIENT_NORM = 1.0
_BATCHES_SORTED_TOGETHER = 16
_FILLER_WEIGHT = 4  # beside features, the classes are mostly noise, which would drown the filler


@dataclass
class History:
    step: int = 0
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_validation: list[list[float]] = field(default_factory=list)
    """The logits of the validation pairs at the best epoch."""


def epoch_batches(lengths: Indices, size: int, seed: int, epoch: int) -> list[Indices]:
    """Makes random batches of like length. They do not depend on the number of workers."""
    draw = np.random.default_rng([seed, epoch])
    order, span = draw.permutation(len(lengths)), size * _BATCHES_SORTED_TOGETHER
    pools = (order[start : start + span] for start in range(0, len(order), span))
    ranked = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
    return [ranked[start : start + size] for start in draw.permutation(range(0, len(order), size))]


class Learner:
    def __init__(
        self, settings: RewardSettings, train: TrainingSet, validation: pa.Table, device: str
    ) -> None:
        self._settings, self._device = settings, device
        self._train, self._validation = train, validation
        self._rank, self._workers = 0, 1
        if distributed.is_initialized():
            self._rank, self._workers = distributed.get_rank(), distributed.get_world_size()
        self._labels = torch.tensor(train.pairs["label"].to_numpy(), dtype=torch.int64)
        prior = corn.prior_logits(self._labels, len(CLASSES))
        scores = torch.tensor(train.pairs["feature_score"].to_numpy()).float()
        self._shifts = settings.word_weight * scores
        prior -= self._shifts.mean()
        self._filler_weight = _FILLER_WEIGHT if settings.word_weight else 1
        self.network = RewardNetwork.new(settings, prior, train.features, device)
        self.history, self._weights = History(), trained(self.network)
        self._best = self._copy_of_weights()

        rate, head_rate = settings.learning_rate, settings.head_learning_rate
        self._peak_rates = (rate, rate if head_rate is None else head_rate, rate)
        parts = (self.network.backbone, self.network.head, self.network.filler_head)
        groups = [{"params": list(trained(part).values())} for part in parts]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)
        self._scaler = torch.GradScaler(device, enabled=self.network.precision == torch.float16)

    def run(self, folders: RunFolders) -> None:
        """Trains from the last checkpoint to the end. The first worker saves the best epoch."""
        if folders.scratch.exists(CHECKPOINT):
            self.restore(folders.scratch.read_tensors(CHECKPOINT))
        history, logger = self.history, TrainingLogger(folders, self._settings.checkpoint_seconds)
        for metrics in self.steps():
            if self._rank == 0:
                logger.add(history.step, metrics, self.state, save="validation/loss" in metrics)
        if self._rank == 0:
            self.network.load_state_dict(self._best, strict=False)
            self.network.save(folders.out)
            RewardDetails.measure(
                self._settings,
                np.array(history.best_validation),
                self._validation["label"].to_numpy(),
                shaping=self.network.shaping,
                pooling=self.network.pooling,
                epochs=history.epochs,
                best_epoch=history.best_epoch,
            ).write(folders.out)

    def steps(self) -> Iterator[dict[str, float]]:
        """Trains from where `history` stands, and yields the metrics of each step."""
        settings, train = self._settings, self._train.pairs
        lengths = pc.add(pc.utf8_length(train["goal"]), pc.utf8_length(train["idea"])).to_numpy()
        for epoch in range(len(self.history.epochs), settings.passes(len(train))):
            batches = epoch_batches(lengths, settings.batch_size, settings.seed, epoch)
            for rows in batches[self.history.step - epoch * len(batches) :]:
                metrics = self._backward(rows, epoch) | self._update()
                self.history.step += 1
                yield metrics | (self._validate() if rows is batches[-1] else {})

    def state(self) -> Tensors:
        notes = [asdict(self.history), self._scaler.state_dict()]
        best = {f"best/{name}": weight.numpy() for name, weight in self._best.items()}
        return checkpoint(self._weights, self._optimiser, notes) | best

    def restore(self, state: Tensors) -> None:
        history, scaler = notes_of(state)
        self.history = History(**history)
        if scaler:
            self._scaler.load_state_dict(scaler)
        restore(self._weights, self._optimiser, state)
        self._best = {name: torch.tensor(state[f"best/{name}"]) for name in self._weights}

    def _backward(self, rows: Indices, epoch: int) -> dict[str, float]:
        """Returns a batch's losses. Each worker has a share of it, so gradients are summed."""
        # Dropout is the same on resuming.
        torch.manual_seed(hash((self._settings.seed, self.history.step, self._rank)))
        tasks = corn.task_count(self._labels[rows], len(CLASSES))
        share = rows[self._rank :: self._workers]
        examples = [self._train.example(row, epoch, self._settings) for row in share.tolist()]
        encoded = [self.network.encode(example.goal, example.idea) for example in examples]
        losses, gradients = torch.zeros(2, device=self._device), []
        for weight in self._weights.values():  # a worker with no rows still has gradients to add
            weight.grad = torch.zeros_like(weight)
            gradients.append(weight.grad)
        self._scaler.scale(losses)
        for places, logits, filler in self.network.train().passes(encoded):
            logits = logits + self._shifts[share[places], None].to(self._device)
            # A label of -1 takes part in none of CORN's tasks.
            labels = torch.tensor([examples[place].label for place in places], device=self._device)
            of_class, of_filler = corn.loss_sum(logits, labels) / tasks, logits.new_zeros(())
            if self._settings.altered_share:
                for place, tokens in zip(places, filler, strict=True):
                    of_filler = of_filler + _filler_loss(tokens, examples[place], encoded[place])
            both = torch.stack([of_class, of_filler / len(rows)])
            self._scaler.scale(both[0] + self._filler_weight * both[1]).backward()
            losses += both.detach()
        sum_over_workers([losses, *gradients])
        return dict(zip(("train/loss", "train/filler_loss"), losses.tolist(), strict=True))

    def _update(self) -> dict[str, float]:
        """Takes a step, at a rate that rises to its peak and then falls to zero."""
        step, total = self.history.step, self._settings.steps(len(self._labels))
        warm_up = max(round(_WARM_UP * total), 1)
        height = min((step + 1) / warm_up, (total - step) / max(total - warm_up, 1))
        for group, peak in zip(self._optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * height
        self._scaler.unscale_(self._optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), _MOST_GRADIENT_NORM)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        rate = self._settings.learning_rate * height
        return {"train/gradient_norm": float(norm), "train/learning_rate": rate}

    def _validate(self) -> dict[str, float]:
        """The best epoch ranks the validation pairs best. Beside features, it is the last.

        The features rank as well from the start, and an early epoch has not learnt what filler is.
        """
        rows = np.arange(self._rank, len(self._validation), self._workers)
        share, _ = self.network.predict(*goals_and_ideas(self._validation.take(rows)))
        gathered = torch.zeros(len(self._validation), len(CLASSES) - 1, device=self._device)
        gathered[rows] = torch.tensor(share).to(gathered)
        sum_over_workers([gathered])
        if not gathered.isfinite().all():
            raise UserError("Training diverged: lower reward.learning_rate.")

        logits, truth = gathered.cpu().numpy(), self._validation["label"].to_numpy()
        metrics = RewardDetails.measure(self._settings, logits, truth).validation
        earlier = [epoch["spearman_of_scores"] for epoch in self.history.epochs]
        self.history.epochs.append(metrics)
        is_best = metrics["spearman_of_scores"] > max(earlier, default=-np.inf)
        if is_best or (self._settings.word_weight and self._settings.altered_share):
            self.history.best_epoch = len(self.history.epochs)
            self.history.best_validation, self._best = logits.tolist(), self._copy_of_weights()
        return {f"validation/{name}": value for name, value in metrics.items()}

    def _copy_of_weights(self) -> dict[str, torch.Tensor]:
        return {name: weight.detach().cpu().clone() for name, weight in self._weights.items()}


def _filler_loss(logits: Tensor, example: Example, encoded: Encoded) -> Tensor:
    """The mean over an idea's tokens."""
    truth = logits.new_tensor([example.is_filler[place] for place in encoded.places if place >= 0])
    weights = 1 + truth  # filler is rare
    total = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, truth, weights, reduction="sum"
    )
    return total / max(len(truth), 1)
