"""Generation by transformers. Equal prompts are read once, and finished rows leave the batch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raysys.llm.generation.adapter import Adapter
from raysys.llm.generation.cpu_attention import use_cpu_attention
from raysys.llm.generation.engine import Completion, EngineSpec, GpuBudget, Request
from raysys.runtime.models import load_causal_lm, loading, precision
from raysys.runtime.private_apis import pack_for_cpu

_JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_LEAST_CONTEXT = 512


class TransformersEngine:
    def __init__(self, spec: EngineSpec) -> None:
        self._spec, self._adapted, self._budget = spec, False, None
        options: dict[str, Any] = {"device_map": "auto"} if spec.gpus > 1 else {}
        if spec.device == "cuda":
            if precision("cuda") == torch.float32 and not spec.lora_rank:
                options["dtype"] = "auto"  # with no learner to agree with, half the memory
            width = 2 if "dtype" in options else precision("cuda").itemsize
            self._budget = GpuBudget.of(spec, width)
        self.context = spec.context
        while self.context > _LEAST_CONTEXT and not self._fits(1, self.context):
            self.context = math.floor(0.9 * self.context)
        if self._budget and not self._fits(1, self.context):
            raise self._budget.shortfall(spec.model)
        self._model = load_causal_lm(spec.model, spec.device, spec.flag, **options)
        if spec.adapter_folder:
            with loading(spec.adapter_folder, "llm.adapter"):
                self._model.load_adapter(spec.adapter_folder)
        if spec.device == "cpu":
            pack_for_cpu(self._model)
            use_cpu_attention(self._model)

    def use(self, adapter: Adapter | None) -> None:
        if adapter:
            self._model = (adapter.copy_to if self._adapted else adapter.attach)(self._model)
        elif self._adapted:
            self._model = self._model.unload()
        self._adapted = adapter is not None

    def step(self, arrived: Mapping[str, Request]) -> dict[str, Completion]:
        """Finishes every request. The first one's seed serves them all."""
        requests, draw = list(arrived.values()), torch.Generator(self._model.device)
        draw.manual_seed(draw.seed() if requests[0].seed is None else requests[0].seed)
        batches = [self._decode(batch, draw) for batch in self._batches(requests)]
        return dict(zip(arrived, chain(*batches), strict=True))

    def close(self) -> None:
        del self._model

    def _batches(self, requests: Sequence[Request]) -> Iterator[list[Request]]:
        batch: list[Request] = []
        for request in requests:
            longest = max(len(r.prompt) + r.max_tokens for r in (*batch, request))
            is_full = len(batch) == self._spec.batch_size or not self._fits(len(batch) + 1, longest)
            if batch and is_full:
                yield batch
                batch = []
            batch.append(request)
        yield batch

    def _fits(self, rows: int, length: int) -> bool:
        """Whether the GPU holds so many padded rows: their cache, activations and mask."""
        if self._budget is None:
            return True
        footprint = self._budget.footprint
        each = footprint.cached_token + footprint.passing_token + (footprint.width + 1) * length
        return rows * length * each <= self._budget.spare

    @torch.no_grad()
    def _decode(self, requests: list[Request], draw: torch.Generator) -> list[Completion]:
        prompts, device = list(dict.fromkeys(tuple(r.prompt) for r in requests)), draw.device
        exact = [torch.tensor(prompt, device=device) for prompt in prompts]
        ids = pad_sequence(exact, batch_first=True, padding_side="left")
        mask = pad_sequence([*map(torch.ones_like, exact)], batch_first=True, padding_side="left")
        logits, cache = self._next_logits(ids, mask, None)
        seen = torch.zeros_like(logits, dtype=torch.bool)
        for place, prompt in enumerate(exact):
            seen[place, prompt] = True
        owners = ids.new_tensor([prompts.index(tuple(request.prompt)) for request in requests])
        cache.reorder_cache(owners)
        logits, mask, seen = logits[owners], mask[owners], seen[owners]

        rows = active = [_Row(request, self._matcher(request)) for request in requests]
        while True:
            allowed = torch.stack([row.allowed(x) for row, x in zip(active, logits, strict=True)])
            ids = draw_tokens(allowed, seen, [row.request for row in active], draw)
            drawn = zip(ids.tolist(), logits.log_softmax(-1).gather(1, ids).tolist(), strict=True)
            going_on = [n for n, ([t], [p]) in enumerate(drawn) if active[n].extend(t, p)]
            if not going_on:
                return [row.completion for row in rows]
            if len(going_on) < len(active):
                cache.reorder_cache(owners.new_tensor(going_on))
                active = [active[n] for n in going_on]
                ids, mask, seen = ids[going_on], mask[going_on], seen[going_on]
            seen.scatter_(1, ids, True)
            mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
            logits, cache = self._next_logits(ids, mask, cache)

    def _next_logits(self, ids: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
        """`ids` are those that the cache lacks, and `mask` covers both."""
        output = self._model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        return output.logits[:, -1].float().to(ids.device), output.past_key_values

    def _matcher(self, request: Request) -> Any:
        if request.schema is None:
            return None
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_json_schema(request.schema, _JSON_STYLE)
        return LLMatcher(self._vocabulary, grammar, log_level=0)

    @cached_property
    def _vocabulary(self) -> Any:
        import llguidance.hf

        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(self._spec.model)
        size = self._model.get_output_embeddings().weight.shape[0]
        return llguidance.hf.from_tokenizer(tokenizer, max(size, len(tokenizer)))


class _Row:
    """One request being decoded, with its grammar if it has a schema."""

    def __init__(self, request: Request, matcher: Any) -> None:
        self.request, self._matcher, self.completion = request, matcher, Completion()

    def allowed(self, logits: Tensor) -> Tensor:
        if self._matcher is None:
            return logits
        barred = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)] == 0
        return logits.masked_fill(torch.from_numpy(barred).to(logits.device), -torch.inf)

    def extend(self, token: int, log_prob: float) -> bool:
        """Adds a token, and says whether more are to come."""
        self.completion.tokens.append(token)
        self.completion.log_probs.append(log_prob)
        if self._matcher:
            self._matcher.consume_token(token)
        if token in self.request.stops or (self._matcher and self._matcher.is_stopped()):
            return False
        self.completion.cut_off = len(self.completion.tokens) == self.request.max_tokens
        return not self.completion.cut_off


def draw_tokens(
    logits: Tensor, seen: Tensor, requests: Sequence[Request], draw: torch.Generator
) -> Tensor:
    """A token for each row. One outside the nucleus is drawn again, which saves a sort."""
    settings = [(r.temperature, r.top_p, r.repetition_penalty) for r in requests]
    temperature, top_p, penalty = logits.new_tensor(settings).split(1, dim=1)
    logits = torch.where(seen, torch.minimum(logits * penalty, logits / penalty), logits)
    tokens, rows = logits.argmax(-1, keepdim=True), temperature.flatten().nonzero().flatten()
    while len(rows):
        chances = (logits[rows] / temperature[rows]).softmax(-1)
        cumulative = chances.cumsum(-1)
        point = torch.rand(len(rows), 1, generator=draw, device=rows.device) * cumulative[:, -1:]
        drawn = torch.searchsorted(cumulative, point).clamp(max=chances.shape[1] - 1)
        tokens[rows], chance = drawn, chances.gather(1, drawn)
        likelier = (chances * (chances > chance)).sum(-1, keepdim=True)
        rows = rows[((likelier >= top_p[rows]) | (chance == 0)).flatten()]
    return tokens
