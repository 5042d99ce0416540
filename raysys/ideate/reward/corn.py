"""CORN (Shi, Cao and Raschka, 2023): logit k is for a class above k, given at least k."""

import torch
from torch import Tensor
from torch.nn import functional


def loss_sum(logits: Tensor, labels: Tensor) -> Tensor:
    """Over every task that each example takes part in. Divide by `task_count` for equation 9."""
    levels = torch.arange(logits.shape[1], device=logits.device)
    above, reached = labels[:, None] > levels, labels[:, None] >= levels
    losses = functional.binary_cross_entropy_with_logits(logits, above.float(), reduction="none")
    return (losses * reached).sum()


def task_count(labels: Tensor, classes: int) -> int:
    return int((labels + 1).clamp(max=classes - 1).sum())


def prior_logits(labels: Tensor, classes: int) -> Tensor:
    """The best logits for a model that reads no text. Half an example is added to each class."""
    counts = labels.bincount(minlength=classes) + 0.5
    return ((counts.sum() - counts.cumsum(0)) / counts)[:-1].log()
