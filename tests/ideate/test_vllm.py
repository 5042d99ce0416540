"""RL on real vLLM, wherever it can be imported."""

from importlib.util import find_spec

import pytest

from raysys.config.alignment import RlSettings
from raysys.ideate.policy.adapters import read_adapter
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.rl.learner import Learner
from raysys.ideate.rl.placement import SCORER
from raysys.workspace.folder import Folder
from tests.ideate.tiny import tiny_adapter
from tests.ideate.toy_rl import run_toy, scored, setup_for

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed"),
]


class ByPlace:
    """No group ties, so every step moves the policy."""

    def score(self, groups, max_tokens):
        return [scored(group, [float(n) for n in range(len(group.rollouts))]) for group in groups]


def test_each_new_adapter_is_the_one_that_vllm_samples_from(cluster, tmp_path):
    """vLLM's log-probabilities are the learner's at every step, unless it is a version behind."""
    start, setup = tiny_adapter(SMOL, tmp_path / "sft", 0.01), setup_for(SMOL, 8, engine="vllm")
    settings = {
        "steps": 4,
        "goals": 1,
        "group_size": 4,
        "learning_rate": 1e-3,
        "mask_cut_off": False,
    }
    gaps = {}
    for lag in (0, 1):
        folder = tmp_path / f"lag-{lag}"
        steps = run_toy(
            setup, tmp_path / "sft", folder, {SCORER: ByPlace}, staleness=lag, **settings
        )
        gaps[lag] = [step["mismatch"] for step in steps]
    print(gaps)
    assert max(*gaps[0], gaps[1][0]) < 1e-3
    assert min(gaps[1][1:]) > 2e-2

    trained = read_adapter(Folder.at(tmp_path / "lag-0/out"))
    learner, sampler = (
        Learner(SMOL, start, RlSettings(mask_cut_off=False), 0.9, "cpu"),
        Sampler(setup),
    )
    trained.copy_to(learner.model)
    own, base = (
        learner.gradients(ByPlace().score(sampler.sample(a, ["w1"], 4, 0), 8), 0, 1)["mismatch"]
        for a in (trained, None)
    )
    assert own < 1e-3 < 2e-2 < base
