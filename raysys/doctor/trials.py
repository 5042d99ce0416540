"""One tiny real step of each kind of work, on a model with random weights."""

import json
import math
import os
import shutil
import sysconfig
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from raysys.config.alignment import PolicySettings, RlSettings, SamplingSettings, SftSettings
from raysys.config.ideation import RewardSettings
from raysys.forecast.embeddings.encoder import load_encoder
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.running import Shared
from raysys.runtime.training import RunFolders, Workers
from raysys.workspace.folder import Folder

_RANK = 8
_MOST_MISMATCH = 0.1  # bf16 leaves a little, and the wrong adapter far more


def missing_build_tools() -> list[str]:
    """What Triton would look for on this machine, and not find."""
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    present = {
        "a C compiler": any(map(shutil.which, compilers)),
        "Python's headers": Path(sysconfig.get_path("include"), "Python.h").is_file(),
    }
    return [tool for tool, is_present in present.items() if not is_present]


def run_trial(name: str, device: str) -> str:
    """Says what was measured, or raises."""
    from raysys.ideate.random_models import write_model

    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:
        model = write_model(Path(scratch, "model"))
        return f"On {device}: {TRIALS[name](model, device, Path(scratch))}"


def _embedding(model: str, device: str, _: Path) -> str:
    vectors = load_encoder(model, "torch", device).encode(["w1 w2", "w3 w4 w5"])
    return f"two texts have cosine {_finite(float(np.dot(*vectors))):.2f}"


def _reward(model: str, device: str, _: Path) -> str:
    from raysys.ideate.data.pairs import goals_and_ideas
    from raysys.ideate.data.spare import by_class
    from raysys.ideate.reward.examples import training_set
    from raysys.ideate.reward.learner import Learner
    from raysys.ideate.reward.vectors import pair_vectors

    pairs = pa.Table.from_pylist([{"goal": "w9", "idea": f"w{n}", "label": n} for n in range(5)])
    options = RewardSettings(model=model, goal_encoder=model, epochs=1)
    vectors = pair_vectors(*goals_and_ideas(pairs), model, device)
    train = training_set(by_class(pairs), options, vectors)
    [step] = Learner(options, train, pairs, device).steps()
    return f"loss {_finite(step['train/loss']):.2f}"


def _sft(model: str, device: str, scratch: Path) -> str:
    from raysys.ideate.sft.worker import LOSSES, run_worker

    examples = pa.table({"input_ids": [[7, 8, 9, 0]] * 2, "completion_mask": [[0, 1, 1, 1]] * 2})
    folders = RunFolders(*(Folder.at(scratch / name) for name in ("scratch", "board", "out")))
    given = Shared((examples, examples))
    run_worker(PolicySettings(model=model), SftSettings(), given, Workers(1, device, {}), folders)
    losses = json.loads(folders.out.read(LOSSES))
    return f"loss {losses['base']:.2f} to {_finite(losses['sft']):.2f}"


def _rl(engine: str, model: str, device: str, scratch: Path) -> str:
    from raysys.ideate.random_models import random_adapter
    from raysys.ideate.rl.learner import Learner

    sampling = SamplingSettings(engine=engine, batch_size=4, vllm={"enforce_eager": True})
    sampler = Sampler(SamplerSpec(PolicySettings(model=model), sampling, 8, _RANK, device))
    adapter = random_adapter(model, _RANK, scratch, 0.1)
    learner = Learner(model, adapter, RlSettings(mask_cut_off=False), 0.9, device)
    [group] = sampler.sample(learner.adapter(), ["w1 w2"], 4, 0)
    gap = learner.update([Scored(group, {}, [0.0, 1.0, 2.0, 3.0], 0)])["mismatch"]
    if not gap < _MOST_MISMATCH:
        raise ArithmeticError(f"{engine} and the learner differ by {gap:.2f} in log-probability")
    return f"{engine} and the learner differ by {gap:.1e} in log-probability"


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ArithmeticError(f"the result is {value}")
    return value


TRIALS: dict[str, Callable[[str, str, Path], str]] = {
    "embedding": _embedding,
    "reward": _reward,
    "sft": _sft,
    "rl": partial(_rl, "transformers"),
    "vllm": partial(_rl, "vllm"),
}
