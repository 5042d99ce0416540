"""What a GPU makes of the training steps, in under 10 minutes, with no network and no vLLM.

python -m benchmarks.gpu [--device cpu] [--out FOLDER] [PART...]

Qwen3 is built from its description at its true sizes, with random weights. Each part runs in a
process of its own and writes PART.json, so that one crash loses nothing else. On a CPU, every model
is a toy, which shows only that the parts run.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.runtime.memory import GIB, PRESET_SHAPES
from raysys.runtime.scaling import Card, Node

SECONDS = 570
SIZES = {"1.7B": ("Qwen/Qwen3-1.7B", "gpu"), "8B": ("Qwen/Qwen3-8B", "paper")}
TOY = {
    "policy.goal_tokens": 16,
    "sft.idea_tokens": 24,
    "rl.max_tokens": 16,
    "reward.max_tokens": 32,
}
Figures = dict[str, Any]


def settings_for(size: str, device: str, scratch: Path) -> Settings:
    """The preset that uses this size. From here on, loading a model builds it with one seed."""
    import torch
    import transformers

    from raysys.ideate.random_models import TINY, write_model

    def build(kind: Any, name: str, dtype: torch.dtype, **_: Any) -> Any:
        torch.manual_seed(0)
        with torch.device(device):
            return kind.from_config(transformers.AutoConfig.from_pretrained(name), dtype=dtype)

    for kind in (transformers.AutoModel, transformers.AutoModelForCausalLM):
        patch.object(kind, "from_pretrained", partial(build, kind)).start()
    name, preset = SIZES[size]
    model = write_model(scratch, TINY if device == "cpu" else PRESET_SHAPES[name], weights=False)
    own = {"policy.model": model, "reward.model": model} | (TOY if device == "cpu" else {})
    return SettingsOverrides(preset, None, own).resolve()


def measured(device: str, seconds: float, assumed: float, **more: Any) -> Figures:
    import torch

    if device == "cpu":
        peak = {"peak_rss_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}
    else:
        peak = {
            "card": torch.cuda.get_device_name(),
            "peak_gib": torch.cuda.max_memory_allocated() / GIB,
            "reserved_gib": torch.cuda.max_memory_reserved() / GIB,
        }
    return peak | {"assumed_gib": assumed / GIB, "step_seconds": seconds} | more


def second_call(step: Callable[[], Any]) -> float:
    """Seconds. The first call warms up; each ends by reading its loss, so the device is done."""
    step()
    started = time.monotonic()
    step()
    return time.monotonic() - started


def nodes(device: str) -> list[Node]:
    return [Node(1, np.inf, (Card("GPU", np.inf),) if device == "cuda" else ())]


def reward(size: str, device: str, scratch: Path) -> Figures:
    """A step is one full micro-batch of pairs at the longest length, with both heads' losses."""
    from raysys.ideate.data.spare import by_class
    from raysys.ideate.reward.examples import training_set
    from raysys.ideate.reward.learner import Learner
    from raysys.ideate.reward.training import reward_memory

    options = settings_for(size, device, scratch).reward
    count = min(options.batch_size, options.micro_batch_tokens // options.max_tokens)
    pairs = [{"goal": "w1", "idea": "w2 " * options.max_tokens, "label": 2}] * (3 * count)
    table = pa.Table.from_pylist(pairs)
    plain = options.model_copy(
        update=dict.fromkeys(("word_weight", "altered_share", "same_goal_share"), 0)
    )
    train = replace(training_set(by_class(table), plain), terms=["w3"])  # it needs no encoder
    options = options.model_copy(update={"batch_size": count, "altered_share": 0.01})
    steps = Learner(options, train, table, device).steps()
    seconds, assumed = second_call(steps.__next__), reward_memory(options, nodes(device), 1)
    return measured(device, seconds, assumed, tokens=count * options.max_tokens)


def sft(size: str, device: str, scratch: Path) -> Figures:
    """A step is one micro-batch of the longest goals and ideas, through TRL's trainer."""
    from types import SimpleNamespace

    from raysys.ideate.sft.training import sft_memory
    from raysys.ideate.sft.worker import run_worker
    from raysys.runtime.training import RunFolders, TrainingLogger, Workers
    from raysys.workspace.folder import Folder

    settings = settings_for(size, device, scratch)
    rows = settings.sft.micro_batch_size
    prompt = settings.policy.prompt_tokens
    idea = settings.sft.idea_tokens
    options = settings.sft.model_copy(update={"batch_size": rows, "epochs": 1})
    example = {"input_ids": [7] * (prompt + idea), "completion_mask": [0] * prompt + [1] * idea}
    table, ends = pa.Table.from_pylist([example] * 3 * rows), []
    folders = RunFolders(*(Folder.at(scratch / name) for name in ("scratch", "board", "out")))
    examples = SimpleNamespace(value=(table, table.slice(0, 1)))
    with patch.object(TrainingLogger, "add", lambda *_, **__: ends.append(time.monotonic())):
        run_worker(settings.policy, options, examples, Workers(1, device, {}), folders)
    assumed = sft_memory(settings, nodes(device), 1)
    return measured(device, ends[-1] - ends[-2], assumed, tokens=rows * (prompt + idea))


def rl(size: str, device: str, scratch: Path) -> Figures:
    """A step is one group of the longest ideas."""
    from raysys.ideate.policy.sampler import Group, Rollout
    from raysys.ideate.random_models import random_adapter
    from raysys.ideate.rl.learner import Learner
    from raysys.ideate.rl.placement import LEARNER, memory_by_role
    from raysys.ideate.rl.rewards import Scored

    settings = settings_for(size, device, scratch)
    model, options = settings.policy.model, settings.rl
    start = random_adapter(model, settings.sft.lora_rank, scratch / "adapter")
    learner = Learner(model, start, options, settings.sampling.temperature, device)
    idea = Rollout("", [7] * options.max_tokens, [-10.0] * options.max_tokens, False)
    group = Group("", [8] * settings.policy.prompt_tokens, [idea] * options.group_size, 0, 0)
    seconds = second_call(
        partial(learner.update, [Scored(group, {}, list(np.arange(options.group_size) * 1.0), 0)])
    )
    assumed = memory_by_role(settings, nodes(device))[LEARNER]
    copying = second_call(learner.adapter)
    tokens = options.group_size * options.max_tokens
    return measured(device, seconds, assumed, tokens=tokens, adapter_seconds=copying)


def agreement(device: str, scratch: Path) -> Figures:
    """Packed against unpacked gradients, and the sampler against the learner, at 1.7B."""
    import torch

    from raysys.ideate.policy.sampler import Sampler, SamplerSpec
    from raysys.ideate.random_models import random_adapter
    from raysys.ideate.rl.learner import Learner
    from raysys.ideate.rl.rewards import Scored
    from raysys.runtime.models import precision

    settings = settings_for("1.7B", device, scratch)
    model, rank = settings.policy.model, settings.sft.lora_rank
    start = random_adapter(model, rank, scratch / "adapter")
    sampling = settings.sampling.model_copy(update={"engine": "transformers"})
    sampler = Sampler(SamplerSpec(settings.policy, sampling, 48, rank, device))
    found, gradients, groups = {"dtype": str(precision(device))}, [], []
    for tokens in (2048, 16):  # with the second, no two ideas share a pass
        own = {"micro_batch_tokens": tokens, "mask_cut_off": False}
        learner = Learner(
            model, start, settings.rl.model_copy(update=own), sampling.temperature, device
        )
        groups = groups or sampler.sample(learner.adapter(), ["w1 w2 w3"], 4, 0)
        mismatch = learner.gradients([Scored(groups[0], {}, [0.0, 1, 2, 3], 0)], 0, 1)["mismatch"]
        found[f"sampler_mismatch_{'packed' if tokens > 16 else 'unpacked'}"] = mismatch
        gradients.append(torch.cat([w.grad.flatten() for w in learner.weights.values()]).double())
    packed, unpacked = gradients
    return found | {
        "gradient_cosine": float(torch.cosine_similarity(packed, unpacked, 0)),
        "gradient_relative_error": float((packed - unpacked).norm() / unpacked.norm()),
    }


def stages(device: str, scratch: Path) -> Figures:
    """Each stage that uses a GPU, through Ray and the real commands, with a tiny model."""
    from raysys.ideate.random_models import WORDS, write_model
    from raysys.pipeline import commands
    from raysys.workspace.store import Workspace

    model, draw, found = write_model(scratch / "model"), np.random.default_rng(0), {}
    texts = [" ".join(draw.choice(WORDS, 6)) for _ in range(400)]
    pairs = {"goal": texts[:200], "idea": texts[200:], "label": np.arange(200) % 5}
    pairs["published"] = [str(2000 + row // 10) for row in range(200)]  # for a split by time
    pq.write_table(pa.table(pairs), scratch / "pairs.parquet")
    own = dict.fromkeys(
        ("embed.model", "reward.model", "reward.goal_encoder", "policy.model"), model
    ) | {
        "judge.encoder": write_model(scratch / "another"),
        "extract.pairs": str(scratch / "pairs.parquet"),
        "sampling.engine": "transformers",
        "evaluation.probe_pairs": 4,
        "rl": {"steps": 3, "max_tokens": 12, "mask_cut_off": False, "check_goals": 4},
        "rl.rewards": {"forecaster": 0},
        "judge": {"goals": 4, "max_tokens": 12},
    }
    given = Workspace(scratch / "workspace"), SettingsOverrides("laptop", None, own)
    commands.build(*given, "ingested", ["demo:150"])
    for name in ("embeddings", "evaluation", "sft", "rl", "judge"):
        started = time.monotonic()
        try:
            result = commands.build(*given, name)
            found[name] = {"seconds": time.monotonic() - started}
        except Exception as error:
            found[name] = {"error": f"{type(error).__name__}: {error}"}
        else:
            if name == "rl":
                found[name] |= {"device": result.device, "mismatch": result.first["mismatch"]}
    return found


PARTS: dict[str, Callable[[str, Path], Figures]] = {
    "agreement": agreement,
    **{f"{f.__name__}-{size}": partial(f, size) for size in SIZES for f in (rl, reward, sft)},
    "stages": stages,
}


def run_apart(name: str, device: str, out: Path, seconds: float) -> Figures:
    file, started = out / f"{name}.json", time.monotonic()
    file.unlink(missing_ok=True)
    command = [
        sys.executable,
        "-m",
        "benchmarks.gpu",
        "--here",
        "--device",
        device,
        "--out",
        out,
        name,
    ]
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    environment = os.environ | hidden | {"HF_HUB_OFFLINE": "1"}
    with (out / f"{name}.log").open("w") as log:
        try:
            subprocess.run(
                command, env=environment, stdout=log, stderr=log, timeout=seconds, check=True
            )
        except subprocess.SubprocessError as error:
            file.write_text(json.dumps({"error": f"{type(error).__name__}: see {log.name}"}))
    print(
        f"{name} ({time.monotonic() - started:.0f} s): {json.dumps(json.loads(file.read_text()))}"
    )
    return json.loads(file.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Default: {' '.join(PARTS)}")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--here", action="store_true", help="Run one part in this process.")
    given = parser.parse_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    if given.device == "cuda" and not shutil.which("nvidia-smi"):
        parser.error("there is no NVIDIA driver here: --device cpu runs the parts at toy size")
    given.out.mkdir(parents=True, exist_ok=True)
    if given.here:
        with tempfile.TemporaryDirectory() as local:
            figures = PARTS[given.parts[0]](given.device, Path(local))
        (given.out / f"{given.parts[0]}.json").write_text(json.dumps(figures, indent=2))
        sys.exit()
    deadline = time.monotonic() + SECONDS
    results = [
        run_apart(name, given.device, given.out, max(deadline - time.monotonic(), 1))
        for name in given.parts or PARTS
    ]
    sys.exit('"error"' in json.dumps(results))
