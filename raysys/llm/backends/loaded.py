"""A `local:` or `vllm:` model in the worker, answering the waiting calls together."""

import asyncio
import json
import uuid
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import transformers

from raysys.errors import UserError
from raysys.llm.attempts import Call, Failure, Reply, RequestSpec
from raysys.llm.generation import open_engine, require_vllm
from raysys.llm.generation.adapter import CONFIG
from raysys.llm.generation.engine import Completion, EngineSpec, Request
from raysys.llm.prompts import Messages
from raysys.runtime.models import loading

_DEFAULT_CONTEXT = 32_768
_GATHER_SECONDS = 0.05


class LoadedModel:
    def __init__(self, spec: RequestSpec, device: str, slots: int, thread: Executor) -> None:
        llm, self._schema, self._thread = spec.llm, spec.question.schema, thread
        if llm.backend == "vllm":
            require_vllm("local:MODEL")
        with loading(llm.name, "--llm"):
            config = transformers.AutoConfig.from_pretrained(llm.name).get_text_config()
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(llm.name)
        if not self._tokenizer.chat_template:
            raise UserError(f"{llm.name} has no chat template: choose an instruction-tuned model.")
        own = getattr(config, "max_position_embeddings", _DEFAULT_CONTEXT)
        context = min(own, llm.context_tokens or _DEFAULT_CONTEXT)
        rank = json.loads(Path(llm.adapter, CONFIG).read_bytes())["r"] if llm.adapter else 0
        gpus = llm.gpus if device == "cuda" else 1
        self._engine = open_engine(
            llm.backend,
            EngineSpec(
                llm.name, device, "--llm", context, slots, rank, llm.adapter, gpus, 0, llm.vllm
            ),
        )
        self.context: int | None = self._engine.context
        if llm.context_tokens and self.context < context and "max_model_len" not in llm.vllm:
            raise UserError(
                f"The GPU has room for a context of {self.context:,} tokens beside {llm.name}: "
                "lower llm.context_tokens, or raise llm.gpus."
            )
        self._arrived: dict[str, Request] = {}
        self._waiting: dict[str, asyncio.Future[Completion]] = {}
        self._stepping: asyncio.Task[None] | None = None

    def count(self, messages: Messages) -> int:
        return len(self._encode(messages))

    async def complete(self, call: Call) -> Reply:
        name, prompt = uuid.uuid4().hex, self._encode(call.messages)
        self._arrived[name] = Request(
            prompt, call.answer_tokens, call.temperature, schema=self._schema
        )
        self._waiting[name] = future = asyncio.get_running_loop().create_future()
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._run())
        done = await future
        text = self._tokenizer.decode(done.tokens, True, clean_up_tokenization_spaces=False)
        return Reply(
            text, Failure.CUT_OFF if done.cut_off else None, (len(prompt), len(done.tokens))
        )

    async def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _run(self) -> None:
        try:
            while self._waiting:
                if len(self._arrived) == len(self._waiting):  # idle, so let a batch gather
                    await asyncio.sleep(_GATHER_SECONDS)
                arrived, self._arrived = self._arrived, {}
                finished = await asyncio.wrap_future(
                    self._thread.submit(self._engine.step, arrived)
                )
                for name, completion in finished.items():
                    self._waiting.pop(name).set_result(completion)
        except Exception as error:
            self._arrived = {}
            while self._waiting:
                self._waiting.popitem()[1].set_exception(error)

    def _encode(self, messages: Messages) -> list[int]:
        """Models that think aloud by default, such as Qwen3, are told not to."""
        ids = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, return_dict=False
        )
        return list(ids)
