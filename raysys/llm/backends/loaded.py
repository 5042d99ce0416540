"""A `local:` or `vllm:` model in the worker, answering the waiting calls together."""

import asyncio
import gc
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers

from raysys.errors import UserError
from raysys.llm.attempts import Call, Failure, Reply, RequestSpec
from raysys.llm.generation import open_engine, require_vllm
from raysys.llm.generation.adapter import CONFIG
from raysys.llm.generation.engine import Completion, EngineSpec, Request
from raysys.llm.prompts import Messages
from raysys.llm.specs import Llm
from raysys.runtime.models import loading
from raysys.workspace.manifest import digest

_DEFAULT_CONTEXT = 32_768
_GATHER_SECONDS = 0.05
_THREAD = ThreadPoolExecutor(1)
"""Models are loaded and run on this one."""


class _Weights:
    """A tokenizer and an engine. An engine holds its memory until it is shut down."""

    _loaded: ClassVar[dict[str, "_Weights"]] = {}

    @classmethod
    def of(cls, llm: Llm, device: str, slots: int) -> "_Weights":
        """A process keeps its last model for the next question, and never holds two."""
        settings = [llm.model, llm.context_tokens, llm.gpus, llm.vllm, device, slots]
        key = digest([*settings, llm.identity["weights"]])
        if key not in cls._loaded:
            cls.release()
            cls._loaded[key] = cls(llm, device, slots)
        return cls._loaded[key]

    @classmethod
    def release(cls) -> None:
        if cls._loaded:
            cls._loaded.popitem()[1].engine.close()
            gc.collect()
            torch.cuda.empty_cache()

    def __init__(self, llm: Llm, device: str, slots: int) -> None:
        if llm.backend == "vllm":
            require_vllm("local:MODEL")
        with loading(llm.name, "--llm"):
            config = transformers.AutoConfig.from_pretrained(llm.name).get_text_config()
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(llm.name)
        if not self.tokenizer.chat_template:
            raise UserError(f"{llm.name} has no chat template: choose an instruction-tuned model.")
        longest = getattr(config, "max_position_embeddings", _DEFAULT_CONTEXT)
        context = min(longest, llm.context_tokens or _DEFAULT_CONTEXT)
        rank = json.loads(Path(llm.adapter, CONFIG).read_bytes())["r"] if llm.adapter else 0
        gpus = llm.gpus if device == "cuda" else 1
        spec = EngineSpec(llm.name, device, "--llm", context, slots, rank, llm.adapter, gpus)
        self.engine = open_engine(llm.backend, replace(spec, vllm=llm.vllm))
        room = self.engine.context
        if llm.context_tokens and room < context and "max_model_len" not in llm.vllm:
            self.engine.close()
            raise UserError(
                f"The GPU has room for a context of {room:,} tokens beside {llm.name}: "
                "lower llm.context_tokens, or raise llm.gpus."
            )


class LoadedModel:
    """Answers one question."""

    @classmethod
    async def open(cls, spec: RequestSpec, device: str, slots: int) -> "LoadedModel":
        weights = await asyncio.wrap_future(_THREAD.submit(_Weights.of, spec.llm, device, slots))
        return cls(weights, spec.question.schema)

    def __init__(self, weights: _Weights, schema: dict[str, Any]) -> None:
        self._tokenizer, self._engine, self._schema = weights.tokenizer, weights.engine, schema
        self.context: int | None = self._engine.context
        self._arrived: dict[str, Request] = {}
        self._waiting: dict[str, asyncio.Future[Completion]] = {}
        self._stepping: asyncio.Task[None] | None = None
        self._has_failed = False

    def count(self, messages: Messages) -> int:
        return len(self._encode(messages))

    async def complete(self, call: Call) -> Reply:
        name, prompt = uuid.uuid4().hex, self._encode(call.messages)
        request = Request(prompt, call.answer_tokens, call.temperature, schema=self._schema)
        self._arrived[name] = request
        self._waiting[name] = future = asyncio.get_running_loop().create_future()
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._run())
        done = await future
        text = self._tokenizer.decode(done.tokens, True, clean_up_tokenization_spaces=False)
        failure = Failure.CUT_OFF if done.cut_off else None
        return Reply(text, failure, (len(prompt), len(done.tokens)))

    async def close(self) -> None:
        """An engine that has failed, or is still at cancelled work, is of no use to the next."""
        if self._stepping:
            self._stepping.cancel()
        if self._waiting or self._has_failed:
            _THREAD.submit(_Weights.release)

    async def _run(self) -> None:
        try:
            while self._waiting:
                if len(self._arrived) == len(self._waiting):  # idle, so let a batch gather
                    await asyncio.sleep(_GATHER_SECONDS)
                arrived, self._arrived = self._arrived, {}
                finished = await asyncio.wrap_future(_THREAD.submit(self._engine.step, arrived))
                for name, completion in finished.items():
                    self._waiting.pop(name).set_result(completion)
        except Exception as error:
            self._arrived, self._has_failed = {}, True
            while self._waiting:
                self._waiting.popitem()[1].set_exception(error)

    def _encode(self, messages: Messages) -> list[int]:
        """Models that think aloud by default, such as Qwen3, are told not to."""
        ids = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, return_dict=False
        )
        return list(ids)
