"""Rollouts by vLLM, which takes each new adapter without loading the model again."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from raysys.ideate.policy.adapters import Adapter
from raysys.ideate.policy.sampler import Generated, SamplerSpec
from raysys.llm.backends.vllm_start import start_vllm
from raysys.runtime.models import require_device
from raysys.workspace.folder import Folder


class VllmEngine:
    def __init__(self, setup: SamplerSpec, stops: Sequence[int], longest_prompt: int) -> None:
        require_device(setup.device)
        # In this process, so that the engine's memory is freed when its actor is.
        os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
        options: dict[str, Any] = {
            "max_model_len": longest_prompt + setup.max_tokens + 1,
            "max_num_seqs": setup.sampling.batch_size,
            "logprobs_mode": "raw_logprobs",
        }
        if setup.device == "cuda":
            options["gpu_memory_utilization"] = setup.memory_share
        options |= setup.sampling.vllm
        flags = "--policy-model and sampling.vllm"
        self._llm = start_vllm(setup.policy.model, setup.device, setup.lora_rank, options, flags)
        self._setup, self._stops = setup, list(stops)
        self._files = tempfile.TemporaryDirectory(prefix="raysys-adapter-")
        self._request: Any = None
        self._loaded = 0

    def use(self, adapter: Adapter | None) -> None:
        """vLLM caches adapters by number and prefixes by name, so each gets new ones."""
        from vllm.lora.request import LoRARequest

        if self._request:
            self._llm.llm_engine.remove_lora(self._request.lora_int_id)
            self._request = None
        if adapter:
            adapter.write(Folder.at(self._files.name))
            self._loaded += 1
            self._request = LoRARequest(f"policy-{self._loaded}", self._loaded, self._files.name)

    def generate(self, prompts: Sequence[list[int]], count: int, seed: int) -> list[Generated]:
        from vllm.sampling_params import SamplingParams

        sampling = self._setup.sampling
        requests = [
            SamplingParams(
                n=count,
                seed=int(own_seed),
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                repetition_penalty=sampling.repetition_penalty,
                max_tokens=self._setup.max_tokens,
                stop_token_ids=self._stops,
                logprobs=0,
                detokenize=False,
            )
            for own_seed in np.random.default_rng(seed).integers(2**31, size=len(prompts))
        ]
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        results = self._llm.generate(inputs, requests, lora_request=self._request, use_tqdm=False)
        return [
            (
                list(output.token_ids),
                [at[t].logprob for t, at in zip(output.token_ids, output.logprobs, strict=True)],
            )
            for result in results
            for output in result.outputs
        ]
