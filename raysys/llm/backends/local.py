"""A transformers model, generating for the waiting calls as one batch."""

import asyncio
from concurrent.futures import Executor
from typing import Any

import llguidance.hf
import numpy as np
import torch
import transformers
from llguidance import LLMatcher

from raysys.llm.attempts import Asking, Call, Failure, Reply
from raysys.llm.backends.chat import ChatModel
from raysys.llm.grouping import Grouper
from raysys.runtime.models import loading, require_device

_JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_GATHER_SECONDS = 0.05


class LoadedModel(ChatModel):
    def __init__(self, asking: Asking, device: str, thread: Executor) -> None:
        llm = asking.llm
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
        self._grammar = LLMatcher.grammar_from_json_schema(asking.question.schema, _JSON_STYLE)
        self._batches: Grouper[tuple[Call, list[int]], Reply] = Grouper(
            lambda batch: asyncio.wrap_future(thread.submit(self._generate, batch)), _GATHER_SECONDS
        )

    async def complete(self, call: Call) -> Reply:
        return await self._batches.submit((call, self.encode(call.messages)))

    def _generate(self, batch: list[tuple[Call, list[int]]]) -> list[Reply]:
        calls, prompts = zip(*batch, strict=True)
        end, width = self._vocabulary.eos_token, max(map(len, prompts))
        ids = [[end] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        rows = [
            _Row(call, LLMatcher(self._vocabulary, self._grammar, log_level=0)) for call in calls
        ]

        def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            chosen = [row.choose(own, end) for row, own in zip(rows, logits, strict=True)]
            tokens = torch.tensor(chosen, device=logits.device)[:, None]
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens, 0)

        self._model.generate(
            input_ids=torch.tensor(ids, device=self._model.device),
            attention_mask=torch.tensor(mask, device=self._model.device),
            logits_processor=[choose],
            max_new_tokens=max(call.answer_tokens for call in calls),
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=end,
            pad_token_id=end,
        )
        return [
            Reply(
                self._vocabulary.decode_str(row.tokens),
                None if row.matcher.is_stopped() else Failure.CUT_OFF,
                (len(prompt), len(row.tokens)),
            )
            for row, prompt in zip(rows, prompts, strict=True)
        ]


class _Row:
    """One answer being decoded, with its own grammar, temperature and length."""

    def __init__(self, call: Call, matcher: LLMatcher) -> None:
        self.call, self.matcher = call, matcher
        self.tokens: list[int] = []

    def choose(self, logits: torch.Tensor, end: int) -> int:
        if self.matcher.is_stopped() or len(self.tokens) == self.call.answer_tokens:
            return end
        allowed = np.frombuffer(self.matcher.compute_logit_bias(), np.uint8)[: len(logits)] > 0
        logits = logits.masked_fill(torch.from_numpy(~allowed).to(logits.device), -torch.inf)
        if self.call.temperature:
            token = int(torch.multinomial((logits / self.call.temperature).softmax(-1), 1))
        else:
            token = int(logits.argmax())
        self.matcher.consume_token(token)
        self.tokens.append(token)
        return token
