"""Runs a stored reward model in Ray tasks, for its audit and its evaluation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from raysys.corpus.clean.text import first_words
from raysys.corpus.schema import read_parts
from raysys.ideate.data.pairs import goals_and_ideas, read_pairs, shuffled
from raysys.ideate.data.sample import SAMPLED
from raysys.ideate.reward.audit import RewardAudit, audit
from raysys.ideate.reward.scorer import TrainedReward
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather
from raysys.stage import Context
from raysys.stats import Floats
from raysys.workspace.folder import Folder

_FAMOUS, _WORDS_OF_A_NAME = 20, 10
_LEAST_FOR_A_GPU = 128


def predict(
    model: Folder, goals: Sequence[str], ideas: Sequence[str], most_tokens: int
) -> tuple[Floats, Floats]:
    """Returns what `TrainedReward.chances` does, with the pairs shared out among the GPUs."""
    size, tasks = max(-(-len(goals) // (sum(capacity("GPU")) or 1)), _LEAST_FOR_A_GPU), []
    for rows in (slice(start, start + size) for start in range(0, len(goals), size)):
        tasks.append(_submit(model, most_tokens, TrainedReward.chances, goals[rows], ideas[rows]))
    above, cut_to = zip(*gather(tasks, "Testing the reward model"), strict=True)
    return np.concatenate(above), np.concatenate(cut_to)


def audit_on_test_pairs(context: Context, model: Folder) -> RewardAudit:
    test = read_pairs(context.workspace, context["pairs"], "reward", "test")
    goals, ideas = goals_and_ideas(shuffled(test, 0))
    famous, count = _famous(context), context.settings.evaluation.probe_pairs

    def run(trained: TrainedReward) -> RewardAudit:
        return audit(trained.rewards, goals, ideas, famous, count)

    task = _submit(model, context.settings.reward.micro_batch_tokens, run)
    result: RewardAudit = gather([task], "Auditing the reward model")[0]
    return result


def _submit(model: Folder, most_tokens: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """Has a task load the model and call `work` with it, on a GPU or else on a node's cores."""
    import ray

    needs: dict[str, Any] = {"num_cpus": 1}
    device, threads = "cpu", 1
    if sum(capacity("GPU")):
        device, needs = "cuda", {"num_cpus": 0, "num_gpus": 1}
    else:
        threads = min(filter(None, capacity("CPU")))  # fits any node
        needs = {"num_cpus": threads, "max_calls": 1}  # no later task inherits the threads

    def with_reward_model(*given: Any) -> Any:
        import torch

        torch.set_num_threads(threads)
        return work(TrainedReward(model, device, most_tokens), *given)

    return ray.remote(**needs)(with_reward_model).remote(*arguments)


def _famous(context: Context) -> list[str]:
    """Returns the titles of the most cited papers. A user's own pairs are named by their goals."""
    if "sample" in context["pairs"].inputs:
        papers = read_parts(context.folder("sample"), SAMPLED, ["id", "rate", "title"])
        best = papers.sort_by([("rate", "descending"), ("id", "ascending")])
        return list(best["title"][:_FAMOUS].to_pylist())
    train = read_pairs(context.workspace, context["pairs"], "reward", "train")
    goals = train.sort_by([("label", "descending")])["goal"][:_FAMOUS].to_pylist()
    return [first_words(goal, _WORDS_OF_A_NAME) for goal in goals]
