"""A vLLM engine in the worker. Calls join and leave its batch at every step."""

import asyncio
import json
import uuid
from concurrent.futures import Executor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from raysys.errors import UserError
from raysys.llm.attempts import Call, Failure, Reply, RequestSpec
from raysys.llm.backends.chat import ChatModel
from raysys.llm.backends.vllm_start import start_vllm
from raysys.runtime.models import require_device


class LoadedModel(ChatModel):
    def __init__(self, spec: RequestSpec, device: str, thread: Executor) -> None:
        llm = spec.llm
        if not find_spec("vllm"):
            raise UserError("vLLM is not installed: install raysys[gpu], or use local:MODEL.")
        require_device(device)
        super().__init__(llm)
        options: dict[str, Any] = {
            "max_model_len": self.context,
            "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        }
        if device == "cuda" and llm.gpus > 1:
            options |= {"tensor_parallel_size": llm.gpus, "distributed_executor_backend": "mp"}
        config = Path(llm.adapter, "adapter_config.json") if llm.adapter else None
        rank = json.loads(config.read_bytes())["r"] if config else None
        started = start_vllm(llm.name, device, rank, options | llm.vllm, "--llm and llm.vllm")
        from vllm.lora.request import LoRARequest

        self._engine = started.llm_engine
        self._adapter = LoRARequest("adapter", 1, llm.adapter) if llm.adapter else None
        self._schema, self._thread = spec.question.schema, thread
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
