"""The one prompt of training, rollouts and evaluation, in a model's own tokens."""

from typing import Any

import transformers

from raysys.config.alignment import PolicySettings
from raysys.errors import UserError
from raysys.runtime.models import loading

_MARK = "RAYSYSMARK"
_PAPERS = "\n\nEarlier papers:\n"


class PolicyPrompt:
    """Goals and ideas are encoded apart from the template, so they cannot spell its tokens."""

    def __init__(self, settings: PolicySettings) -> None:
        with loading(settings.model, "--policy-model"):
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(settings.model)
        if not self.tokenizer.chat_template:
            raise UserError(
                f"{settings.model} has no chat template: choose an instruction-tuned model."
            )
        self._goal_tokens, self._context_tokens = settings.goal_tokens, settings.context_tokens
        asked = [
            {"role": "system", "content": settings.instructions},
            {"role": "user", "content": _MARK},
        ]
        before, _, after = self._render(asked, answering=True).rpartition(_MARK)
        self._before, self._after = self._ids(before, False), self._ids(after, False)
        answered = self._render([*asked, {"role": "assistant", "content": _MARK}], answering=False)
        closing = self._ids(answered.rpartition(_MARK)[2], False)
        added = self.tokenizer.added_tokens_decoder
        self._end: int = next((t for t in closing if t in added), self.tokenizer.eos_token_id)
        self.stops = sorted({self._end, self.tokenizer.eos_token_id} - {None})

    @property
    def longest(self) -> int:
        return len(self._before) + self._goal_tokens + self._context_tokens + len(self._after)

    def of(self, goal: str, context: str = "") -> list[int]:
        """`context` is a line for each earlier paper."""
        papers = self._ids(_PAPERS + context, True)[: self._context_tokens] if context else []
        return [*self._before, *self._ids(goal, True)[: self._goal_tokens], *papers, *self._after]

    def cuts(self, goal: str) -> bool:
        return len(self._ids(goal, True)) > self._goal_tokens

    def answer(self, idea: str) -> list[int]:
        """The idea's tokens, and then the one that ends the assistant's turn."""
        return [*self._ids(idea, True), self._end]

    def text(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def _render(self, messages: list[dict[str, str]], answering: bool) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=answering, enable_thinking=False
            )
        )

    def _ids(self, text: str, as_text: bool) -> list[int]:
        encoded = self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=as_text, verbose=False
        )
        return list(encoded["input_ids"])
