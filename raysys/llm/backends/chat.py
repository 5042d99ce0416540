"""A model's own tokenizer and chat template, for the back ends that load it."""

from typing import Any

import transformers

from raysys.errors import UserError
from raysys.llm.prompts import Messages
from raysys.llm.specs import Llm
from raysys.runtime.models import loading

_DEFAULT_CONTEXT = 32_768


class ChatModel:
    def __init__(self, llm: Llm) -> None:
        with loading(llm.name, "--llm"):
            config = transformers.AutoConfig.from_pretrained(llm.name).get_text_config()
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(llm.name)
        if not self.tokenizer.chat_template:
            raise UserError(f"{llm.name} has no chat template: choose an instruction-tuned model.")
        own = getattr(config, "max_position_embeddings", _DEFAULT_CONTEXT)
        self.context: int | None = min(own, llm.context_tokens or _DEFAULT_CONTEXT)

    def encode(self, messages: Messages) -> list[int]:
        """Models that think aloud by default, such as Qwen3, are told not to."""
        ids = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, return_dict=False
        )
        return list(ids)

    def count(self, messages: Messages) -> int:
        return len(self.encode(messages))
