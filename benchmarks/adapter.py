"""Seconds to hand Qwen3-8B's rank-64 adapter from a learner's actor to an engine's.

python -m benchmarks.adapter

It needs no GPU and no network: the adapter is at its true size, on a base model that has no
weights. The engine's side stages the files, and loads them with vLLM's own loader if vLLM is
installed. Copies to and from a GPU are not in it.
"""

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from raysys.config.settings import RaySettings
from raysys.runtime.cluster import connect
from raysys.runtime.memory import PRESET_SHAPES
from raysys.workspace.folder import Folder

RANK, ROUNDS = 64, 7


class LearnerSide:
    def __init__(self, scratch: Path) -> None:
        import peft
        import torch
        import transformers

        from raysys.ideate.random_models import qwen3_config
        from raysys.ideate.rl.learner import Learner

        with torch.device("meta"):
            base = transformers.Qwen3ForCausalLM(qwen3_config(PRESET_SHAPES["Qwen/Qwen3-8B"]))
        lora = peft.LoraConfig(
            "CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"
        )
        model = peft.get_peft_model(base, lora)
        for name, layer in model.named_modules():
            if name.endswith(("lora_A.default", "lora_B.default")):
                layer.weight = torch.nn.Parameter(torch.randn(layer.weight.shape))
        lora.save_pretrained(scratch)
        self._learner = Learner.__new__(Learner)
        config = (scratch / "adapter_config.json").read_bytes()
        vars(self._learner).update(model=model, _config=config, version=0, _device="cpu")

    def adapter(self) -> Any:
        import torch

        return self._learner.adapter(torch.bfloat16)


class EngineSide:
    def use(self, adapter: Any) -> None:
        from raysys.llm.generation.vllm_engine import staged

        with staged(adapter) as folder:
            load(folder)


def load(folder: str) -> None:
    """Reads every weight in bf16, as vLLM does before it copies them to its GPU."""
    import safetensors.torch
    import torch

    if find_spec("vllm"):
        from vllm.lora.lora_model import LoRAModel
        from vllm.lora.peft_helper import PEFTHelper

        names = {f"{part}_proj" for part in ("q", "k", "v", "o", "gate", "up", "down")}
        helper = PEFTHelper.from_local_dir(folder, None)
        own = {"device": "cpu", "dtype": torch.bfloat16}
        layers = LoRAModel.from_local_checkpoint(folder, names, helper, **own).loras.values()
        tensors = [tensor for layer in layers for tensor in (layer.lora_a, layer.lora_b)]
    else:
        tensors = list(safetensors.torch.load_file(f"{folder}/adapter_model.safetensors").values())
    for tensor in tensors:
        tensor.to(torch.bfloat16, copy=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as local:
        connect(RaySettings(), Folder.at(local))
        import ray

        learner = ray.remote(LearnerSide).remote(Path(local))
        engine = ray.remote(EngineSide).remote()
        seconds = []
        for _ in range(1 + ROUNDS):
            started = time.monotonic()
            ray.get(engine.use.remote(learner.adapter.remote()))
            seconds.append(time.monotonic() - started)
    loader = "vLLM" if find_spec("vllm") else "safetensors"
    timed = ", ".join(f"{own:.2f}" for own in seconds[1:])
    print(f"Median {np.median(seconds[1:]):.2f} s, loaded by {loader} ({timed})")
