"""Generation by vLLM. Requests join and leave its batch at every step."""

import os
import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from raysys.errors import UserError
from raysys.llm.generation.adapter import CONFIG, WEIGHTS, Adapter, vllm_rank
from raysys.llm.generation.engine import Completion, EngineSpec, GpuBudget, Request
from raysys.runtime.failures import is_out_of_memory
from raysys.runtime.models import prepare_device, require_model

SHARED_MEMORY = "/dev/shm"
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # In this process, so that its errors reach us and its memory is freed with the actor.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",  # its warm-up needs a CUDA compiler
    "VLLM_LOGGING_LEVEL": "ERROR",
}
_ON_CPU = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 2**30}
_SPARE_TOKENS = 64  # the cache is in blocks, and vLLM keeps one for itself
_LEAST_CONTEXT = 512


class VllmEngine:
    def __init__(self, spec: EngineSpec) -> None:
        prepare_device(spec.device)
        require_model(spec.model, spec.flag)
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import vllm
        from vllm.lora.request import LoRARequest

        options = vllm_options(spec)
        try:
            self._llm = vllm.LLM(spec.model, **options)
        except (TypeError, ValueError, OSError) as error:
            if is_out_of_memory(error):
                raise
            raise UserError(
                f"vLLM could not start {spec.model} ({' '.join(str(error).split())[:300]}): "
                f"check {spec.flag} and the `vllm` settings."
            ) from error
        self._engine, self._numbers = self._llm.llm_engine, count(1)
        self.context: int = self._engine.model_config.max_model_len
        folder = spec.adapter_folder
        self._lora = LoRARequest("adapter", next(self._numbers), folder) if folder else None

    def use(self, adapter: Adapter | None) -> None:
        """vLLM caches adapters by number and prefixes by name, so each gets new ones."""
        from vllm.lora.request import LoRARequest

        if self._lora:
            self._engine.remove_lora(self._lora.lora_int_id)
            self._lora = None
        if adapter:
            with staged(adapter) as folder:
                number = next(self._numbers)
                self._lora = LoRARequest(f"policy-{number}", number, folder)
                self._engine.add_lora(self._lora)

    def step(self, arrived: Mapping[str, Request]) -> dict[str, Completion]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        for name, request in arrived.items():
            sampling = SamplingParams(
                max_tokens=request.max_tokens,
                temperature=request.temperature,
                top_p=request.top_p,
                repetition_penalty=request.repetition_penalty,
                stop_token_ids=list(request.stops),
                structured_outputs=request.schema and StructuredOutputsParams(json=request.schema),
                seed=request.seed,
                logprobs=0,
                detokenize=False,
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            prompt = {"prompt_token_ids": request.prompt}
            self._engine.add_request(name, prompt, sampling, lora_request=self._lora)
        return {r.request_id: _completion(r.outputs[0]) for r in self._engine.step() if r.finished}

    def close(self) -> None:
        self._engine.engine_core.shutdown()
        del self._llm, self._engine


def staged(adapter: Adapter) -> "tempfile.TemporaryDirectory[str]":
    """The adapter as files in memory, since vLLM loads adapters only from a folder."""
    import safetensors.torch

    folder = tempfile.TemporaryDirectory(prefix="raysys-adapter-", dir=SHARED_MEMORY)
    Path(folder.name, CONFIG).write_bytes(adapter.config)
    safetensors.torch.save_file(adapter.tensors(), Path(folder.name, WEIGHTS))
    return folder


def vllm_options(spec: EngineSpec) -> dict[str, Any]:
    options: dict[str, Any] = {
        "generation_config": "vllm",  # not the model's own sampling defaults
        "use_tqdm_on_load": False,
        "logprobs_mode": "raw_logprobs",
        "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        "max_model_len": spec.context,
        "max_num_seqs": spec.batch_size,
    }
    if spec.lora_rank:
        options |= {"enable_lora": True, "max_lora_rank": vllm_rank(spec.lora_rank)}
    if spec.device == "cpu":
        options |= _ON_CPU
    elif not spec.vllm.keys() & {"gpu_memory_utilization", "kv_cache_memory_bytes", "quantization"}:
        options |= _memory_options(spec)
    if spec.device == "cuda" and spec.gpus > 1:
        options |= {"tensor_parallel_size": spec.gpus, "distributed_executor_backend": "mp"}
    return options | dict(spec.vllm)


def _memory_options(spec: EngineSpec) -> dict[str, Any]:
    """The cache's size is given, since vLLM's own measurement counts models that load beside it."""
    budget = GpuBudget.of(spec, 2)
    wanted = spec.batch_size * (spec.context + _SPARE_TOKENS)
    tokens = int(min(budget.spare / budget.footprint.cached_token, wanted))
    context = min(spec.context, tokens - _SPARE_TOKENS)
    if context < min(spec.context, _LEAST_CONTEXT):
        raise budget.shortfall(spec.model)
    cache = tokens * budget.footprint.cached_token
    return {
        "max_model_len": context,
        "max_num_batched_tokens": max(8192, spec.batch_size),
        "kv_cache_memory_bytes": cache // spec.gpus,
        "gpu_memory_utilization": (budget.fixed + cache) / budget.total,  # must be free at start
    }


def _completion(output: Any) -> Completion:
    tokens = list(output.token_ids)
    log_probs = [at[token].logprob for token, at in zip(tokens, output.logprobs, strict=True)]
    return Completion(tokens, log_probs, output.finish_reason == "length")
