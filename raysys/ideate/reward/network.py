"""A language model with LoRA and a CORN head, and its folder on disk."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peft
import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from raysys.config.ideation import RewardSettings
from raysys.ideate.data.labels import CLASSES
from raysys.ideate.reward.files import DETAILS, require_files
from raysys.ideate.reward.inputs import PairEncoder, micro_batches
from raysys.runtime.models import loading, prepare_device
from raysys.stats import Floats
from raysys.workspace.folder import Folder

HEAD, ADAPTER = "head.safetensors", "adapter_model.safetensors"
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class RewardNetwork(nn.Module):
    def __init__(self, backbone: Any, encoder: PairEncoder, precision: torch.dtype) -> None:
        super().__init__()
        self.backbone, self.encoder, self.precision = backbone, encoder, precision
        config = backbone.config
        # Only a decoder's last token has seen the whole pair.
        is_encoder = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        self.pooling = "mean" if is_encoder and not getattr(config, "is_decoder", False) else "last"
        self.head = nn.Linear(config.get_text_config().hidden_size, len(CLASSES) - 1)

    @classmethod
    def new(cls, settings: RewardSettings, prior: Tensor, device: str) -> "RewardNetwork":
        """A new network starts at the `prior` logits, or a short run would learn only those."""
        base, encoder, precision = _base(settings, settings.model, device)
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
        network = cls(peft.get_peft_model(base, lora), encoder, precision)
        nn.init.zeros_(network.head.weight)
        with torch.no_grad():
            network.head.bias.copy_(prior)
        return network.to(device)

    @classmethod
    def load(cls, folder: Path, device: str) -> "RewardNetwork":
        require_files(Folder.at(folder), DETAILS, "adapter_config.json", ADAPTER, HEAD)
        stored = json.loads((folder / DETAILS).read_bytes())["settings"]
        settings = RewardSettings.model_validate(stored | {"precision": "auto"})
        base, encoder, precision = _base(settings, str(folder), device)
        network = cls(peft.PeftModel.from_pretrained(base, folder), encoder, precision)
        network.head.load_state_dict(safetensors.torch.load_file(folder / HEAD))
        return network.to(device).eval()

    def save(self, folder: Path, details: dict[str, Any]) -> None:
        self.backbone.save_pretrained(str(folder), save_embedding_layers=False)
        self.encoder.tokenizer.save_pretrained(folder)
        safetensors.torch.save_file(self.head.state_dict(), folder / HEAD)
        described = {"format": 1, "classes": CLASSES, "pooling": self.pooling} | details
        (folder / DETAILS).write_text(json.dumps(described, indent=2))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Logits of shape (pairs, 4). Only `mask` says what is padding, on either side."""
        to_the_right = torch.argsort(1 - mask, dim=1, stable=True)
        ids, mask = ids.gather(1, to_the_right), mask.gather(1, to_the_right)
        with torch.autocast(ids.device.type, self.precision, self.precision != torch.float32):
            states = self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state
        lengths = mask.sum(dim=1)
        if self.pooling == "mean":
            pooled = (states.float() * mask[..., None]).sum(dim=1) / lengths[:, None]
        else:
            pooled = states[torch.arange(len(ids)), lengths - 1].float()
        logits: Tensor = self.head(nn.functional.layer_norm(pooled, pooled.shape[1:]))
        return logits

    def passes(
        self, goals: Sequence[str], ideas: Sequence[str], most_tokens: int
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Forward passes over pairs of like length: their places, and their logits."""
        encoded, device = self.encoder.encode(goals, ideas)[0], self.head.weight.device
        for places in micro_batches(list(map(len, encoded)), most_tokens):
            rows = [torch.tensor(encoded[place]) for place in places]
            ids = nn.utils.rnn.pad_sequence(rows, True, self.encoder.tokenizer.pad_token_id or 0)
            mask = nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True)
            yield places, self(ids.to(device), mask.to(device))

    @torch.no_grad()
    def logits(self, goals: Sequence[str], ideas: Sequence[str], most_tokens: int) -> Floats:
        self.eval()
        found = np.zeros((len(goals), len(CLASSES) - 1))
        for places, logits in self.passes(goals, ideas, most_tokens):
            found[places] = logits.cpu().numpy()
        return found


def _base(
    settings: RewardSettings, tokenizer: str, device: str
) -> tuple[Any, PairEncoder, torch.dtype]:
    prepare_device(device)
    precision = _DTYPES.get(settings.precision, torch.float32)
    if settings.precision == "auto" and device != "cpu":
        precision = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    encoder = PairEncoder(settings, tokenizer)
    transformers.logging.set_verbosity_error()  # a checkpoint's language-model head is not wanted
    with loading(settings.model, "--reward-model"):
        weights = torch.float32 if device == "cpu" else precision
        base = transformers.AutoModel.from_pretrained(settings.model, dtype=weights)
    base.config.use_cache = False
    return base, encoder, precision
