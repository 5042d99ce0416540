"""Runs a stored reward model in Ray tasks, for its audit and its evaluation."""

import math
from collections.abc import Sequence

import numpy as np

from raysys.config.ideation import RewardSettings
from raysys.corpus.clean.text import first_words
from raysys.corpus.schema import read_parts
from raysys.ideate.data.pairs import goals_and_ideas, read_pairs, shuffled
from raysys.ideate.data.sample import SAMPLED
from raysys.ideate.reward.audit import RewardAudit, audit
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.scorer import TrainedReward
from raysys.runtime.memory import PROCESS, Footprint
from raysys.runtime.scaling import capacity, cluster_nodes
from raysys.runtime.tasks import gather
from raysys.stage import Context
from raysys.stats import Floats
from raysys.workspace.folder import Folder

_FAMOUS, _WORDS_OF_A_NAME = 20, 10
_LEAST_FOR_A_TASK = 128


def predict(
    model: Folder, goals: Sequence[str], ideas: Sequence[str], most_tokens: int
) -> tuple[Floats, Floats]:
    """Returns what `TrainedReward.chances` does, with the pairs shared out among GPUs or cores."""
    import ray

    gpus, cores = sum(capacity("GPU")), 0
    if not gpus:
        cores = _cores_for_a_copy(RewardDetails.read(model).settings, most_tokens)
    size = max(-(-len(goals) // (gpus or sum(capacity("CPU")) // cores)), _LEAST_FOR_A_TASK)
    task = ray.remote(num_cpus=cores, num_gpus=min(gpus, 1))(_chances)
    shares = (slice(start, start + size) for start in range(0, len(goals), size))
    tasks = [task.remote(model, cores, most_tokens, goals[rows], ideas[rows]) for rows in shares]
    above, cut_to = zip(*gather(tasks, "Testing the reward model"), strict=True)
    return np.concatenate(above), np.concatenate(cut_to)


def audit_on_test_pairs(context: Context, model: Folder) -> RewardAudit:
    test = read_pairs(context.workspace, context["pairs"], "reward", "test")
    details, settings = RewardDetails.read(model), context.settings

    def rewards(goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        return details.rewards(predict(model, goals, ideas, settings.reward.micro_batch_tokens)[0])

    goals, ideas = goals_and_ideas(shuffled(test, 0))
    return audit(rewards, goals, ideas, _famous(context), settings.evaluation.probe_pairs)


def _cores_for_a_copy(options: RewardSettings, most_tokens: int) -> int:
    """Copies beat threads, so each core gets one, if they fit in half of a node's memory."""
    nodes = [node for node in cluster_nodes() if node.cpus]
    need = PROCESS + Footprint.on(nodes, options.model, "--reward-model").scorer(0, most_tokens)
    cores = max(math.ceil(2 * need * node.cpus / node.memory) for node in nodes)
    return int(np.clip(cores, 1, min(node.cpus for node in nodes)))


def _chances(
    model: Folder, cores: int, most_tokens: int, goals: Sequence[str], ideas: Sequence[str]
) -> tuple[Floats, list[int]]:
    """With no cores, it has a GPU."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(cores, 1))
    try:
        return TrainedReward(model, "cpu" if cores else "cuda", most_tokens).chances(goals, ideas)
    finally:
        torch.set_num_threads(before)  # the worker goes on to other tasks


def _famous(context: Context) -> list[str]:
    """Returns the titles of the most cited papers. A user's own pairs are named by their goals."""
    if "sample" in context["pairs"].inputs:
        papers = read_parts(context.folder("sample"), SAMPLED, ["id", "rate", "title"])
        best = papers.sort_by([("rate", "descending"), ("id", "ascending")])
        return list(best["title"][:_FAMOUS].to_pylist())
    train = read_pairs(context.workspace, context["pairs"], "reward", "train")
    goals = train.sort_by([("label", "descending")])["goal"][:_FAMOUS].to_pylist()
    return [first_words(goal, _WORDS_OF_A_NAME) for goal in goals]
