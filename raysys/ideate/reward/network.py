"""A language model with LoRA and a CORN head, and its folder on disk."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import peft
import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward.details import RewardDetails, require_files
from raysys.runtime.models import loading, prepare_device
from raysys.stats import Floats
from raysys.workspace.folder import Folder

HEAD = "head.safetensors"
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_TOKENISING = threading.Lock()  # each call changes the tokenizer's settings


class RewardNetwork(nn.Module):
    def __init__(self, settings: RewardSettings, tokenizer: str, device: str) -> None:
        """Loads the pretrained model. `new` and `load` then give it an adapter."""
        super().__init__()
        prepare_device(device)
        self.precision = _DTYPES.get(settings.precision, torch.float32)
        if settings.precision == "auto" and device != "cpu":
            self.precision = _DTYPES["bf16" if torch.cuda.is_bf16_supported(False) else "fp16"]
        transformers.logging.set_verbosity_error()  # a language-model head is not wanted
        with loading(settings.model, "--reward-model"):
            config = transformers.AutoConfig.from_pretrained(settings.model)
            if config.is_encoder_decoder:
                raise UserError(
                    f"{settings.model} is an encoder-decoder: choose an encoder or a decoder."
                )
            # Text that spells a special token stays text.
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                tokenizer, split_special_tokens=True, truncation_side="right"
            )
            dtype = torch.float32 if device == "cpu" else self.precision
            self.backbone: Any = transformers.AutoModel.from_pretrained(settings.model, dtype=dtype)
        self.backbone.config.use_cache = False
        self.head = nn.Linear(config.get_text_config().hidden_size, len(CLASSES) - 1)

        positions = getattr(config.get_text_config(), "max_position_embeddings", np.inf)
        self._longest = int(min(settings.max_tokens, positions, self.tokenizer.model_max_length))
        self._tokens_a_pass = settings.micro_batch_tokens
        # Only a decoder's last token has seen the whole pair.
        is_encoder = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        self.pooling = "mean" if is_encoder and not getattr(config, "is_decoder", False) else "last"

    @classmethod
    def new(cls, settings: RewardSettings, prior: Tensor, device: str) -> Self:
        """A new network starts at the `prior` logits, or a short run would learn only those."""
        network = cls(settings, settings.model, device)
        base = network.backbone
        for module in base.modules():  # the frozen model's own dropout is noise, and slow on a CPU
            if isinstance(module, nn.Dropout):
                module.p = 0
        if device != "cpu" and base.supports_gradient_checkpointing:
            base.gradient_checkpointing_enable({"use_reentrant": False})
        torch.manual_seed(settings.seed)
        lora = peft.LoraConfig(
            r=settings.lora_rank,
            lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]
            lora_dropout=settings.lora_dropout,
            target_modules="all-linear",
            exclude_modules=r".*pooler.*" if getattr(base, "pooler", None) else None,
        )
        network.backbone = peft.get_peft_model(base, lora)
        nn.init.zeros_(network.head.weight)
        network.head.bias.data.copy_(prior)
        return network.to(device)

    @classmethod
    def load(cls, model: Folder, device: str, most_tokens: int) -> Self:
        require_files(model, "adapter_config.json", "adapter_model.safetensors", HEAD)
        here = {"precision": "auto", "micro_batch_tokens": most_tokens}
        settings = RewardDetails.read(model).settings.model_copy(update=here)
        with model.on_disk() as folder:
            network = cls(settings, str(folder), device)
            network.backbone = peft.PeftModel.from_pretrained(network.backbone, folder)
            network.head.load_state_dict(safetensors.torch.load_file(folder / HEAD))
        return network.to(device).eval()

    def save(self, model: Folder) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.backbone.save_pretrained(folder, save_embedding_layers=False)
            self.tokenizer.save_pretrained(folder)
            model.upload(Path(folder))
        model.write(HEAD, safetensors.torch.save(self.head.state_dict()))

    def forward(self, encoded: Sequence[list[int]]) -> Tensor:
        """Returns logits of shape (pairs, 4), from each pair's token ids."""
        device, rows = self.head.weight.device, list(map(torch.tensor, encoded))
        ids = nn.utils.rnn.pad_sequence(rows, True, self.tokenizer.pad_token_id or 0).to(device)
        lengths = torch.tensor(list(map(len, rows)), device=device)
        mask = (torch.arange(ids.shape[1], device=device) < lengths[:, None]).long()
        with torch.autocast(device.type, self.precision, self.precision != torch.float32):
            states = self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state
        if self.pooling == "mean":
            pooled = (states.float() * mask[..., None]).sum(dim=1) / lengths[:, None]
        else:
            pooled = states[torch.arange(len(ids)), lengths - 1].float()
        logits: Tensor = self.head(nn.functional.layer_norm(pooled, pooled.shape[1:]))
        return logits

    def passes(self, encoded: Sequence[list[int]]) -> Iterator[tuple[list[int], Tensor]]:
        """Makes forward passes over pairs of like length, and yields their places and logits."""
        groups: list[list[int]] = []
        for place in sorted(range(len(encoded)), key=lambda place: len(encoded[place])):
            if not groups or (len(groups[-1]) + 1) * len(encoded[place]) > self._tokens_a_pass:
                groups.append([])
            groups[-1].append(place)
        for places in groups:
            yield places, self([encoded[place] for place in places])

    @torch.no_grad()
    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> tuple[Floats, list[int]]:
        """Returns logits of shape (pairs, 1, 4), and the tokens each pair was cut to, or 0."""
        self.eval()
        encoded, cut_to = self.encode(goals, ideas)
        logits = np.zeros((len(goals), 1, len(CLASSES) - 1))
        for places, of_places in self.passes(encoded):
            logits[places, 0] = of_places.cpu().numpy()
        return logits, cut_to

    def encode(
        self, goals: Sequence[str], ideas: Sequence[str]
    ) -> tuple[list[list[int]], list[int]]:
        """Returns each pair's token ids, and the tokens it was cut to, or 0."""
        encoded, cut_to = [], []
        with _TOKENISING:
            for goal, idea in zip(goals, ideas, strict=True):
                ids = self._ids(goal, idea, self._longest + 1)
                is_cut = len(ids) > self._longest
                encoded.append(self._ids(self._short(goal), idea, self._longest) if is_cut else ids)
                cut_to.append(self._longest if is_cut else 0)
        return encoded, cut_to

    def _ids(self, goal: str, idea: str, most: int) -> list[int]:
        text = f"Goal: {goal}\nIdea: {idea}"
        return list(self.tokenizer(text, truncation=True, max_length=most)["input_ids"])

    def _short(self, goal: str) -> str:
        """Cuts a goal to a third of the room, so that it cannot crowd out the idea."""
        tokens = self.tokenizer(
            goal, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        spans, room = tokens["offset_mapping"], self._longest // 3
        return goal[: spans[room][0]] if len(spans) > room else goal
