"""Named departures from the defaults."""

import os
import shutil
import subprocess
from typing import Any

from raysys.config.forecasting import FAME_AS_PUBLISHED

_INSTRUCTIONS = (
    "The user gives a research goal. Propose one method for it, as a single paragraph of {} "
    "sentences of technical prose. Go from input to output: how the data is represented, what the "
    "parts are and what passes between them, what is optimised, and how it is trained and used. "
    "Let each sentence add something. Use no lists or headings, report no results, and make no "
    "claims or comparisons."
)
_GUARDS = ("repetition", "off_goal", "cut_off", "copying", "stock_words", "length")
_GPU: dict[str, Any] = {
    "embed": {"batch_size": 256},
    "reward": {"network_pairs": None, "epochs": 2, "micro_batch_tokens": 16_384},
    "policy": {
        "model": "Qwen/Qwen3-1.7B",
        "instructions": _INSTRUCTIONS.format("3 to 10"),
        "goal_tokens": 384,
    },
    "sampling": {"batch_size": 128},
    "sft": {
        "pairs": None,
        "idea_tokens": 320,
        "validation_pairs": 256,
        "learning_rate": 2e-4,
        "batch_size": 16,
        "micro_batch_size": 4,
    },
    "rl": {
        "steps": 300,
        "check_goals": 256,
        "goals": 8,
        "group_size": 8,
        "max_tokens": 400,
        "learning_rate": 2e-5,
        "learners": None,
        "micro_batch_tokens": 2048,
    },
    "judge": {"goals": 500, "max_tokens": 500},
    "ideate": {"max_tokens": 500},
}
_PAPER: dict[str, Any] = {
    "shards": {
        "funnel": {
            "since": "2010",
            "until": "2024",
            "open_access": True,
            "fields": ["Computer Science"],
        },
        "datasets": ["papers", "abstracts", "s2orc_v2"],
    },
    "embed": {"model": "sentence-transformers/all-mpnet-base-v2", "runtime": "torch"},
    "graph": {"min_similarity": 0.6},
    "fame": {
        **FAME_AS_PUBLISHED,
        "spine_weight": 1.0,
        "inspiration_weight": 0.1,
        "vanguard_weight": 1.0,
        "align_margin": 0.5,
        "time_dim": 64,
        "topic_dim": 128,
        "latent_dim": 128,
        "hidden_dim": 256,
        "learning_rate": 1e-4,
        "weight_decay": 0.0,
        "steps": 3000,
        "passes": 0.0,
        "batch_size": 256,
        "topics": 4,
        "dropout": 0.3,
        "half_life_years": None,
    },
    "prompted": {"opponents": None},
    "fit": {"forecaster": "fame"},
    "backtest": {"window": "2m", "forecasters": ["fame", "svr"]},
    "sample": {"size": 100_000, "since": "2010", "until": "2024", "split": "random"},
    "reward": {
        "model": "Qwen/Qwen3-8B",
        "data": "sample",
        "network_pairs": None,
        "word_weight": 0,
        "altered_share": 0,
        "same_goal_share": 0,
        "discrete": True,
        "class_rule": "corn",
        "lora_rank": 64,
        "lora_alpha": 128,
        "lora_dropout": 0.1,
        "learning_rate": 2e-5,
        "head_learning_rate": None,
        "epochs": 3,
        "batch_size": 32,
        "max_tokens": 4096,
        "micro_batch_tokens": 16_384,
        "checkpoint_seconds": 600,
    },
    "policy": {
        "model": "Qwen/Qwen3-8B",
        "instructions": _INSTRUCTIONS.format("8 to 12"),
        "goal_tokens": 512,
    },
    "sampling": {"batch_size": 128},
    "sft": {
        "pairs": None,
        "idea_tokens": 1408,
        "validation_pairs": 512,
        "lora_rank": 64,
        "lora_alpha": 128,
        "lora_dropout": 0.1,
        "learning_rate": 2e-5,
        "epochs": 3,
        "batch_size": 32,
        "micro_batch_size": 4,
        "seed": 42,
        "checkpoint_seconds": 600,
    },
    "rl": {
        "steps": None,
        "goals": 1,
        "group_size": 4,
        "max_tokens": 256,
        "mask_cut_off": False,
        "check_every": 0,
        "rewards": dict.fromkeys(("forecaster", *_GUARDS), 0),
        "learning_rate": 1e-6,
        "staleness": 0,
        "seed": 42,
        "micro_batch_tokens": 2048,
        "checkpoint_seconds": 600,
    },
    "judge": {"goals": None, "max_tokens": 500, "audit_goals": 100, "seed": 42},
    "ideate": {"max_tokens": 500},
}
_EIGHT = {"colocate": False, "learners": 4, "samplers": 3, "goals": 24, "staleness": 1}

PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "gpu": _GPU,
    "paper": _PAPER,
    "paper-8gpu": _PAPER | {"rl": _PAPER["rl"] | _EIGHT},
}
SYNTHETIC: dict[str, Any] = {
    "evaluation.probe_pairs": 30,
    "sft.pairs": 64,
    "sft.validation_pairs": 8,
    "rl.steps": 8,
    "rl.learning_rate": 1e-4,
    "rl.check_every": 8,
    "rl.check_goals": 16,
    "rl.rewards.forecaster": 0,
    "judge.goals": 32,
    "judge.max_tokens": 64,
}
"""On a laptop, the synthetic field trains at this size, so that a first try takes minutes."""


def default_preset() -> str:
    """Asks the NVIDIA driver, since importing torch would take seconds."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return "laptop"
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False)
    return "gpu" if listing.stdout.startswith(b"GPU") else "laptop"
