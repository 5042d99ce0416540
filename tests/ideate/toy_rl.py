"""A reward that a tiny policy can learn, and a run of the real actors on it."""

import os
from functools import partial

from raysys.config.alignment import PolicySettings, RlSettings, SamplingSettings
from raysys.config.settings import Settings
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.rl import training
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, lay_out
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.scaling import cluster_nodes
from raysys.runtime.training import RunFolders
from raysys.workspace.folder import Folder

GOALS = [f"w{n} w{n + 1}" + " w9" * (n % 3) for n in range(7)]


def setup_for(model, max_tokens=6, **sampling):
    policy = PolicySettings(model=model, instructions="w1")
    return SamplerSpec(policy, SamplingSettings(**sampling), max_tokens, 8, "cpu")


def scored(group, total):
    return Scored(group, {"model": total}, total, 0.0)


class StartWell:
    """1 for starting with any of many words, so that no seed misses them; a little for ending."""

    def score(self, groups, max_tokens):
        return [
            scored(g, [r.idea.startswith(("w1", "w2")) + 0.3 * (not r.cut_off) for r in g.rollouts])
            for g in groups
        ]


def dying(kind, method, when, mark):
    """The class, but its process ends the first time that `when` holds for a call."""

    def call(self, *arguments):
        if when(self, *arguments) and not mark.exists():
            mark.touch()
            os._exit(1)
        return getattr(kind, method)(self, *arguments)

    return type(kind.__name__, (kind,), {method: call})


def run_toy(setup, start, folder, builders=None, held_out=None, **settings):
    """`start` is the SFT policy's folder."""
    usual = {"goals": 2, "group_size": 16, "max_tokens": setup.max_tokens, "learning_rate": 0.01}
    usual["min_useful_share"] = 0  # at first nearly every idea is cut off
    options, root = RlSettings(**usual | settings), Folder.at(folder)
    usual = {
        LEARNER: partial(training.learner, Folder.at(start), options, setup),
        SAMPLER: partial(Sampler, setup),
        SCORER: StartWell,
    }
    folders = RunFolders(root / "scratch", root / "board", root / "out")
    settings = Settings(rl=options, policy=setup.policy, sampling=setup.sampling)
    layout = lay_out(settings, cluster_nodes())
    builders = usual | (builders or {})
    steps, checks = training.train(lambda: layout, builders, GOALS, settings, folders, (), held_out)
    return (steps, checks) if held_out else steps
