"""A vLLM engine in the worker. Calls join and leave its batch at every step."""

import asyncio
import json
import os
import uuid
from concurrent.futures import Executor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raysys.errors import UserError
from raysys.llm.attempts import Asking, Call, Failure, Reply
from raysys.llm.backends.chat import ChatModel
from raysys.runtime.models import loading, require_device

_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
_ON_CPU = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 2**30}
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class LoadedModel(ChatModel):
    def __init__(self, asking: Asking, device: str, thread: Executor) -> None:
        llm = asking.llm
        if not find_spec("vllm"):
            raise UserError("vLLM is not installed: install raysys[gpu], or use local:MODEL.")
        require_device(device)
        super().__init__(llm)
        for name, value in _PRIVATE.items():
            os.environ.setdefault(name, value)
        import vllm
        from vllm.lora.request import LoRARequest

        options: dict[str, Any] = {
            "max_model_len": self.context,
            "generation_config": "vllm",  # not the sampling defaults that the model ships with
            "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        }
        if device == "cpu":
            options |= _ON_CPU
        elif llm.gpus > 1:
            options |= {"tensor_parallel_size": llm.gpus, "distributed_executor_backend": "mp"}
        self._adapter = LoRARequest("adapter", 1, llm.adapter) if llm.adapter else None
        if llm.adapter:
            rank = json.loads(Path(llm.adapter, "adapter_config.json").read_bytes())["r"]
            most = next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
            options |= {"enable_lora": True, "max_lora_rank": most}
        with loading(llm.name, "--llm and llm.vllm"):
            self._engine = vllm.LLM(llm.name, **options | llm.vllm).llm_engine
        self._schema, self._thread = asking.question.schema, thread
        self._waiting: dict[str, asyncio.Future[Any]] = {}
        self._stepping: asyncio.Task[None] | None = None
        self._arrived: list[tuple[str, list[int], Call]] = []

    async def complete(self, call: Call) -> Reply:
        name, prompt = uuid.uuid4().hex, self.encode(call.messages)
        self._waiting[name] = future = asyncio.get_running_loop().create_future()
        self._arrived.append((name, prompt, call))
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._run())
        output = await future
        failure = Failure.CUT_OFF if output.finish_reason == "length" else None
        return Reply(output.text, failure, (len(prompt), len(output.token_ids)))

    async def _run(self) -> None:
        try:
            while self._waiting:
                arrived, self._arrived = self._arrived, []
                for result in await asyncio.wrap_future(self._thread.submit(self._step, arrived)):
                    if result.finished:
                        self._waiting.pop(result.request_id).set_result(result.outputs[0])
        except Exception as error:
            while self._waiting:
                self._waiting.popitem()[1].set_exception(error)

    def _step(self, arrived: list[tuple[str, list[int], Call]]) -> list[Any]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        for name, prompt, call in arrived:
            sampling = SamplingParams(
                temperature=call.temperature,
                max_tokens=call.answer_tokens,
                structured_outputs=StructuredOutputsParams(json=self._schema),
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            self._engine.add_request(
                name, {"prompt_token_ids": prompt}, sampling, lora_request=self._adapter
            )
        return list(self._engine.step())
