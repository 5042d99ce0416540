"""A tiny policy, trained through the real actors."""

import threading
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from raysys import UserError
from raysys.config.alignment import RlSettings
from raysys.ideate.policy.adapters import read_adapter
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.rl.held_out import HeldOut, best_of
from raysys.ideate.rl.learner import Learner
from raysys.ideate.rl.loop import goal_numbers
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER
from raysys.llm.generation.adapter import WEIGHTS
from raysys.workspace.folder import Folder
from tests.ideate.tiny import tiny_adapter
from tests.ideate.toy_rl import GOALS, StartWell, dying, run_toy, scored, setup_for


@pytest.fixture
def toy(cluster, chat, tmp_path):
    tiny_adapter(chat, tmp_path / "sft")
    return lambda name, *given, **settings: run_toy(
        setup_for(chat), tmp_path / "sft", tmp_path / name, *given, **settings
    )


def rise(steps):
    rewards = [step["reward/total"] for step in steps]
    return np.mean(rewards[-5:]) - np.mean(rewards[:3])


def weights(folder):
    return safetensors.numpy.load_file(folder / "out" / WEIGHTS)


def test_it_learns_in_step_and_logs_each_one(toy, tmp_path):
    steps = toy("run", steps=30, staleness=0, learning_rate=0.003)
    assert rise(steps) > 0.4
    assert max(step["staleness"] + step.get("mismatch", 0) for step in steps) < 1e-4
    timed = {f"seconds/{phase}" for phase in ("generating", "scoring", "learning", "waiting")}
    logged = {"reward/model", "kl", "entropy", "length", "diversity", "tied", "mismatch", *timed}
    assert steps[0].keys() >= logged
    board = EventAccumulator(str(tmp_path / "run/board")).Reload().Scalars("reward/total")
    assert [p.value for p in board] == pytest.approx([step["reward/total"] for step in steps])
    assert read_adapter(Folder.at(tmp_path / "run/out")).version == 30


def test_it_learns_overlapped_though_its_rollout_actor_dies(toy, chat, tmp_path):
    mortal = dying(Sampler, "sample", lambda _, a, *__: a.version == 9, tmp_path / "died")
    builders = {SAMPLER: partial(mortal, setup_for(chat))}
    steps = toy("run", builders, steps=30, staleness=2, learning_rate=0.003)
    assert (tmp_path / "died").exists()
    assert rise(steps) > 0.4
    rollouts = pq.read_table(tmp_path / "run/out/rollouts").group_by("step")
    oldest = rollouts.aggregate([("version", "min")]).sort_by("step")["version_min"]
    assert oldest.to_pylist()[:8] == [0, 0, *range(6)]
    assert max(step["staleness"] for step in steps) == 2
    assert max(step.get("clipped", 0) for step in steps) > 0


def test_it_does_not_learn_at_a_zero_rate_and_ties_end_in_few_refills(toy, tmp_path):
    class TiedAtFirst(StartWell):
        calls = 0

        def score(self, groups, max_tokens):
            self.calls += 1
            if self.calls > 3:
                return super().score(groups, max_tokens)
            return [scored(group, [1.0 + 4 * n] * 16) for n, group in enumerate(groups)]

    tied, *steps = toy("run", {SCORER: TiedAtFirst}, steps=13, staleness=0, learning_rate=0)
    assert (tied["tied"], tied["completions"], "loss" in tied) == (1, 3 * 32, False)
    assert abs(rise(steps)) < 0.1
    assert sum("loss" in step for step in steps) > 9
    start = safetensors.numpy.load_file(tmp_path / "sft" / WEIGHTS)
    np.testing.assert_equal(weights(tmp_path / "run"), start)


@pytest.mark.slow
@pytest.mark.parametrize("learners", [1, 2])
def test_a_run_that_loses_a_learner_resumes_as_if_it_had_not(toy, chat, tmp_path, learners):
    """One learner in this process gives what the actors must: same data, same optimiser."""
    settings = {"steps": 8, "staleness": 0, "learning_rate": 1e-3, "refills": 0}
    start, options = read_adapter(Folder.at(tmp_path / "sft")), RlSettings(**settings)
    mortal = dying(Learner, "update", lambda self, *_: self.version == 4, tmp_path / "died")
    builders = {LEARNER: partial(mortal, chat, start, options, 0.9, "cpu")}
    steps = toy("run", builders, learners=learners, checkpoint_seconds=0, **settings)
    assert (tmp_path / "died").exists()
    assert [step["step"] for step in steps] == list(range(1, 9))

    alone, sampler = Learner(chat, start, options, 0.9, "cpu"), Sampler(setup_for(chat))
    for step in range(8):
        goals = [GOALS[n] for n in goal_numbers(len(GOALS), options, step, 0)]
        draw, each = np.random.default_rng([0, step, 0]), 2 // learners
        groups = [
            group
            for at in range(0, 2, each)
            for group in sampler.sample(
                alone.adapter(), goals[at : at + each], 16, int(draw.integers(2**31))
            )
        ]
        alone.update([group for group in StartWell().score(groups, 6) if group.used(True)])
    for name, weight in alone.adapter().arrays.items():
        assert weights(tmp_path / "run")[name] == pytest.approx(weight, abs=2e-5)


def test_a_run_that_learns_nothing_stops_and_sends_no_new_adapter(toy, tmp_path):
    class Tied:
        def score(self, groups, max_tokens):
            return [scored(group, [1.0] * len(group.rollouts)) for group in groups]

    threads = set(threading.enumerate())
    with pytest.raises(UserError, match=r"stopped at step 5.* tied in 100% of their groups"):
        toy("run", {SCORER: Tied}, steps=500, mask_cut_off=False, min_useful_share=0.05)
    assert all(thread.daemon for thread in set(threading.enumerate()) - threads)
    logged = pq.read_table(next((tmp_path / "run/scratch/log").glob("*.parquet")))
    assert (len(logged), set(logged["version"].to_pylist())) == (5 * 3 * 32, {0})


def test_a_gamed_run_stops_itself_keeps_its_best_policy_and_stays_stopped(toy, tmp_path):
    class PaysForOneWord:
        def score(self, groups, max_tokens):
            return [
                scored(g, [r.idea.split().count("w1") * 1.0 for r in g.rollouts]) for g in groups
            ]

    held_out = HeldOut(pa.table({"goal": GOALS * 6}), None)
    settings = {"staleness": 0, "mask_cut_off": False, "check_every": 3, "learning_rate": 0.005}
    steps, checks = toy("run", {SCORER: PaysForOneWord}, held_out, steps=90, **settings)
    best = best_of(checks)
    assert best.step < len(steps) == checks[-1].step < 90
    assert checks[-1].reward > best.reward and "less varied" in str(checks[-1].faults)
    assert read_adapter(Folder.at(tmp_path / "run/out")).version == best.step
    assert toy("run", {SCORER: PaysForOneWord}, held_out, steps=200, **settings) == (steps, checks)
