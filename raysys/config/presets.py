"""Named departures from the defaults."""

import os
import shutil
import subprocess
from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "laptop": {},
    "gpu": {"embed": {"batch_size": 256}, "reward": {"micro_batch_tokens": 16_384}},
    "paper": {
        "embed": {"model": "sentence-transformers/all-mpnet-base-v2", "runtime": "torch"},
        "graph": {"min_similarity": 0.6},
        "fame": {"learning_rate": 1e-4, "steps": 3000},
        "prompted": {"opponents": None},
        "fit": {"forecaster": "fame"},
        "backtest": {"window": "2m", "forecasters": ["fame", "svr"]},
        "sample": {"size": 100_000, "since": "2010", "until": "2024"},
        "reward": {
            "model": "Qwen/Qwen3-8B",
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
    },
}


def default_preset() -> str:
    """Asks the NVIDIA driver, since importing torch would take seconds."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return "laptop"
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False)
    return "gpu" if listing.stdout.startswith(b"GPU") else "laptop"
