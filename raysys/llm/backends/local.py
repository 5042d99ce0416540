"""A transformers model, generating for the waiting calls as one batch."""

import asyncio
from concurrent.futures import Executor
from typing import Any

import llguidance.hf
import numpy as np
import torch
import transformers
from llguidance import LLMatcher

from raysys.llm.attempts import Call, Failure, Reply, RequestSpec
from raysys.llm.backends.chat import ChatModel
from raysys.llm.batching import MicroBatcher
from raysys.llm.decoding import left_padded, next_logits
from raysys.runtime.models import loading, require_device

_JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_GATHER_SECONDS = 0.05


class LoadedModel(ChatModel):
    def __init__(self, spec: RequestSpec, device: str, thread: Executor) -> None:
        llm = spec.llm
        require_device(device)
        super().__init__(llm)
        on_gpu = device == "cuda"
        with loading(llm.name, "--llm"):
            self._model: Any = transformers.AutoModelForCausalLM.from_pretrained(
                llm.name,
                dtype="auto" if on_gpu else torch.float32,
                device_map="auto" if on_gpu else None,
            )
            if llm.adapter:
                self._model.load_adapter(llm.adapter)
        size = self._model.get_output_embeddings().weight.shape[0]
        self._vocabulary = llguidance.hf.from_tokenizer(
            self.tokenizer, max(size, len(self.tokenizer))
        )
        self._grammar = LLMatcher.grammar_from_json_schema(spec.question.schema, _JSON_STYLE)
        self._batches: MicroBatcher[tuple[Call, list[int]], Reply] = MicroBatcher(
            lambda batch: asyncio.wrap_future(thread.submit(self._generate, batch)), _GATHER_SECONDS
        )

    async def complete(self, call: Call) -> Reply:
        return await self._batches.submit((call, self.encode(call.messages)))

    @torch.inference_mode()
    def _generate(self, batch: list[tuple[Call, list[int]]]) -> list[Reply]:
        """A finished answer leaves the batch, which `generate` would carry to the end."""
        rows = [
            _Row(call, LLMatcher(self._vocabulary, self._grammar, log_level=0)) for call, _ in batch
        ]
        ids, mask = left_padded([prompt for _, prompt in batch], self._model.device)
        active, cache = rows, None
        while True:
            logits, cache = next_logits(self._model, ids, mask, cache)
            going_on = [place for place, row in enumerate(active) if row.extend(logits[place])]
            if not going_on:
                break
            if len(going_on) < len(active):
                cache.reorder_cache(mask.new_tensor(going_on))
            active = [active[place] for place in going_on]
            ids = mask.new_tensor([row.tokens[-1:] for row in active])
            mask = torch.cat([mask[going_on], torch.ones_like(ids)], dim=1)
        return [
            Reply(
                self._vocabulary.decode_str(row.tokens),
                None if row.matcher.is_stopped() else Failure.CUT_OFF,
                (len(prompt), len(row.tokens)),
            )
            for row, (_, prompt) in zip(rows, batch, strict=True)
        ]


class _Row:
    """One answer being decoded, with its own grammar, temperature and length."""

    def __init__(self, call: Call, matcher: LLMatcher) -> None:
        self.call, self.matcher = call, matcher
        self.tokens: list[int] = []

    def extend(self, logits: torch.Tensor) -> bool:
        """Adds a token that the grammar allows, and says whether more are to come."""
        allowed = np.frombuffer(self.matcher.compute_logit_bias(), np.uint8)[: len(logits)] > 0
        logits = logits.masked_fill(torch.from_numpy(~allowed).to(logits.device), -torch.inf)
        if self.call.temperature:
            token = int(torch.multinomial((logits / self.call.temperature).softmax(-1), 1))
        else:
            token = int(logits.argmax())
        self.matcher.consume_token(token)
        self.tokens.append(token)
        return not self.matcher.is_stopped() and len(self.tokens) < self.call.answer_tokens
