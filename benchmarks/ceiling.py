"""The most that RL can learn: whether the best of 16 samples by reward beats a random one.

    python -m benchmarks.ceiling WORKSPACE [--goals N] [--split test]

The workspace needs `raysys rl` or `raysys judge` to have run, with a split by time. The SFT policy
writes the samples, and `later_work` tests them, all at one length.
"""

import argparse

import numpy as np

from raysys.config.load import SettingsOverrides
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.judge.comparison import estimate
from raysys.ideate.later.later_work import LaterWork, PublishedSummary, cut_to, equal_lengths
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.pipeline.settings import settings_for
from raysys.report.figures import with_interval
from raysys.runtime.models import best_device
from raysys.workspace.store import Workspace

SAMPLES = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Workspace)
    parser.add_argument("--goals", type=int, default=100)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    given = parser.parse_args()
    workspace, settings = given.workspace, settings_for(given.workspace, SettingsOverrides())
    pairs, sft, reward, published = (
        workspace.require(name, "rl") for name in ("pairs", "sft", "reward", "published")
    )
    goals = shuffled(read_pairs(workspace, pairs, "generator", given.split), 0)[: given.goals]
    policy, tokens = workspace.folder(sft), settings.rl.max_tokens
    spec = SamplerSpec(
        read_policy(policy), settings.sampling, tokens, settings.sft.lora_rank, best_device()
    )
    groups = Sampler(spec).sample(read_adapter(policy), goals["goal"].to_pylist(), SAMPLES, 0)
    rewards = RewardFunction(RewardSpec(workspace.root, settings.rl.rewards, reward))
    scored = rewards.score(groups, tokens)

    ideas = {str(n): [group.rollouts[n].idea for group in groups] for n in range(SAMPLES)}
    test = LaterWork(workspace.folder(published), PublishedSummary.of(published), given.split)
    words = np.array([[len(idea.split()) for idea in texts] for texts in ideas.values()])
    lengths = np.maximum(equal_lengths(ideas), np.quantile(words, 0.25, axis=0).astype(int))
    points = np.array(list(test.scores(goals, cut_to(ideas, lengths)).values())).T
    print(f"{len(goals)} goals; a random sample gets {points.mean():.2f} points")
    choosers = {"weighted reward": [group.total for group in scored], "length": words.T}
    choosers |= {name: [group.parts[name] for group in scored] for name in ("model", "off_goal")}
    for name, values in choosers.items():
        gain = points[range(len(goals)), np.argmax(values, axis=1)] - points.mean(axis=1)
        print(f"Best of {SAMPLES} by {name}: {with_interval(estimate(gain), '+.2f')}")


if __name__ == "__main__":
    main()
