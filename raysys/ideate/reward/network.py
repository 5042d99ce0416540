"""The reward model: a language model with LoRA and a CORN head, and its folder on disk.

A second head says which of the idea's tokens are filler. `shaping.py` joins the two heads with the
features.
"""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from raysys.ideate.reward.features import Features
from raysys.ideate.reward.shaping import Reading, Shaping
from raysys.ideate.reward.stuffing import CUES, cues, stuffing
from raysys.ideate.reward.vectors import pair_vectors
from raysys.runtime.models import attention_for_training, loading, precision, prepare_device
from raysys.runtime.private_apis import pack_for_cpu
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Folder

HEAD, FILLER_HEAD = "head.safetensors", "filler.safetensors"
_REPEATED = (3, 8)  # tokens in a phrase
_REPEAT_SIZE, _CUE_SIZE = 10.0, 6.0  # so that few inputs are learnt as fast as the model's many
_PADDING_STEP = 16  # a CPU compiles, and keeps, a bf16 kernel for each shape
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_TOKENISING = threading.Lock()  # each call changes the tokenizer's settings


@dataclass(frozen=True)
class Encoded:
    ids: list[int]
    places: list[int]
    """For each token, the place in the idea of its last character, or -1 if it has none."""
    goal: str
    idea: str
    """This and `goal` are as much as the tokens cover."""
    is_cut: bool


class RewardNetwork(nn.Module):
    def __init__(self, settings: RewardSettings, tokenizer: str, device: str) -> None:
        """Loads the pretrained model. `new` and `load` then give it an adapter."""
        super().__init__()
        prepare_device(device)
        self.precision = _DTYPES.get(settings.precision, torch.float32)
        if settings.precision == "auto":
            self.precision = precision(device)
            if device != "cpu" and self.precision == torch.float32:
                self.precision = torch.float16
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
            options = {"dtype": self.precision} | attention_for_training(device, self.precision)
            self.backbone: Any = transformers.AutoModel.from_pretrained(settings.model, **options)
        self.backbone.config.use_cache = False
        self.head = nn.Linear(config.get_text_config().hidden_size, len(CLASSES) - 1)
        self.filler_head = nn.Linear(self.head.in_features + len(_REPEATED), 1)
        self.filler_head.cues = nn.Parameter(torch.zeros(CUES))
        self.features: Features | None = None
        self.shaping: Shaping | None = None

        positions = getattr(config.get_text_config(), "max_position_embeddings", np.inf)
        self._longest = int(min(settings.max_tokens, positions, self.tokenizer.model_max_length))
        self._goal_model = settings.goal_encoder
        self._tokens_a_pass = settings.micro_batch_tokens
        # Only a decoder's last token has seen the whole pair.
        is_encoder = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        self.pooling = "mean" if is_encoder and not getattr(config, "is_decoder", False) else "last"

    @classmethod
    def new(cls, settings: RewardSettings, prior: Tensor, features: Features, device: str) -> Self:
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
        nn.init.zeros_(network.filler_head.weight)
        nn.init.constant_(network.filler_head.bias, -2)
        network.features, network.shaping = features, Shaping.of_settings(settings)
        return network.to(device)

    @classmethod
    def load(cls, model: Folder, device: str, most_tokens: int) -> Self:
        require_files(model, "adapter_config.json", "adapter_model.safetensors", HEAD)
        details = RewardDetails.read(model)
        # In fp32, a score does not depend on the other pairs of its batch.
        here = {
            "precision": "fp32" if device == "cpu" else "auto",
            "micro_batch_tokens": most_tokens,
        }
        with model.on_disk() as folder:
            network = cls(details.settings.model_copy(update=here), str(folder), device)
            network.backbone = peft.PeftModel.from_pretrained(network.backbone, folder)
        network.head.load_state_dict(safetensors.torch.load(model.read(HEAD)))
        if details.shaping:
            require_files(model, FILLER_HEAD)
            stored = safetensors.torch.load(model.read(FILLER_HEAD))
            network.filler_head.load_state_dict({"cues": torch.zeros(CUES)} | stored)
            network.features = Features.read(model, details.shaping.has_vectors)
            network.shaping = details.shaping
        if device == "cpu":  # a GPU's 16 bits would round the adapter away
            network.backbone = network.backbone.merge_and_unload()
            pack_for_cpu(network.backbone)
        return network.to(device).eval()

    def save(self, model: Folder) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.backbone.save_pretrained(folder, save_embedding_layers=False)
            self.tokenizer.save_pretrained(folder)
            model.upload(Path(folder))
        model.write(HEAD, safetensors.torch.save(self.head.state_dict()))
        model.write(FILLER_HEAD, safetensors.torch.save(self.filler_head.state_dict()))
        if self.features:
            self.features.write(model)

    def forward(self, encoded: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """From each pair's token ids to CORN's logits, and each token's logit of being filler."""
        device, rows = self.head.weight.device, list(map(torch.tensor, encoded))
        ids = nn.utils.rnn.pad_sequence(rows, True, self.tokenizer.pad_token_id or 0).to(device)
        if self.precision != torch.float32:
            more = min(-ids.shape[1] % _PADDING_STEP, self._longest - ids.shape[1])
            ids = nn.functional.pad(ids, (0, more), value=self.tokenizer.pad_token_id or 0)
        lengths = torch.tensor(list(map(len, rows)), device=device)
        mask = (torch.arange(ids.shape[1], device=device) < lengths[:, None]).long()
        with torch.autocast(device.type, self.precision, self.precision != torch.float32):
            states = self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        if self.pooling == "mean":
            pooled = (states * mask[..., None]).sum(dim=1) / lengths[:, None]
        else:
            pooled = states[torch.arange(len(ids)), lengths - 1]
        normalised = partial(nn.functional.layer_norm, normalized_shape=states.shape[2:])
        repeats = torch.zeros(*ids.shape, len(_REPEATED))
        for row, tokens in zip(repeats, encoded, strict=True):
            row[: len(tokens)] = (
                _REPEAT_SIZE * torch.tensor([repeated(tokens, n) for n in _REPEATED]).T
            )
        of_tokens = torch.cat([normalised(states), repeats.to(device)], dim=2)
        return self.head(normalised(pooled)), self.filler_head(of_tokens)[..., 0]

    def passes(
        self, encoded: Sequence[Encoded]
    ) -> Iterator[tuple[list[int], Tensor, list[Tensor]]]:
        """Makes forward passes over pairs of like length.

        Each yields the pairs' places, their logits, and the filler logits of each idea's tokens.
        """
        groups: list[list[int]] = []
        for place in sorted(range(len(encoded)), key=lambda place: len(encoded[place].ids)):
            if not groups or (len(groups[-1]) + 1) * len(encoded[place].ids) > self._tokens_a_pass:
                groups.append([])
            groups[-1].append(place)
        for places in groups:
            logits, filler = self([encoded[place].ids for place in places])
            pairs = (encoded[place] for place in places)
            yield places, logits, list(map(self._of_idea, filler, pairs))

    def _of_idea(self, filler: Tensor, pair: Encoded) -> Tensor:
        """The logits of the idea's own tokens, with what the word features know of them."""
        tokens = np.flatnonzero(np.array(pair.places) >= 0)
        if not self.features:
            return filler[tokens]
        signs = cues(self.features.words, pair.idea, [pair.places[token] for token in tokens])
        weights = self.filler_head.get_parameter("cues")
        return filler[tokens] + filler.new_tensor(_CUE_SIZE * signs) @ weights

    @torch.no_grad()
    def predict(self, goals: Sequence[str], ideas: Sequence[str]) -> tuple[Floats, list[int]]:
        """Returns logits of shape (pairs, 4), and the tokens each pair was cut to, or 0."""
        self.eval()
        encoded = list(map(self.encode, goals, ideas))
        logits: Floats = np.zeros((len(goals), len(CLASSES) - 1))
        readings = {}
        for places, of_places, filler in self.passes(encoded):
            logits[places] = of_places.cpu().numpy()
            for place, row in zip(places, filler, strict=True):
                ends = [end for end in encoded[place].places if end >= 0]
                readings[place] = Reading(
                    encoded[place].idea, ends, row.float().sigmoid().cpu().numpy()
                )
        if encoded:
            in_order = [readings[place] for place in range(len(encoded))]
            logits = self._shaped(logits, [pair.goal for pair in encoded], in_order)
        return logits, [self._longest * pair.is_cut for pair in encoded]

    def _shaped(self, logits: Floats, goals: list[str], readings: list[Reading]) -> Floats:
        if not (shaping := self.shaping) or not (features := self.features):
            return logits

        def measured(ideas: list[str]) -> tuple[Floats, Floats]:
            vectors: Vectors = np.ones((len(ideas), 2, 1), np.float32)
            if shaping.has_vectors or shaping.off_goal:
                device = self.head.weight.device.type
                vectors = pair_vectors(goals, ideas, self._goal_model, device)
            return features.scores(goals, ideas, vectors), vectors.prod(axis=1).sum(axis=1)

        return shaping.logits(logits, readings, measured, partial(stuffing, features.words))

    def encode(self, goal: str, idea: str) -> Encoded:
        with _TOKENISING:
            encoded = self._encode(goal, idea, self._longest + 1)
            if len(encoded.ids) <= self._longest:
                return encoded
            return replace(self._encode(self._short(goal), idea, self._longest), is_cut=True)

    def _encode(self, goal: str, idea: str, most: int) -> Encoded:
        before = f"Goal: {goal}\nIdea: "
        tokens = self.tokenizer(
            before + idea, truncation=True, max_length=most, return_offsets_mapping=True
        )
        places = [max(end - len(before), 0) - 1 for _, end in tokens["offset_mapping"]]
        return Encoded(list(tokens["input_ids"]), places, goal, idea[: max(places) + 1], False)

    def _short(self, goal: str) -> str:
        """Cuts a goal to a third of the room, so that it cannot crowd out the idea."""
        tokens = self.tokenizer(
            goal, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        spans, room = tokens["offset_mapping"], self._longest // 3
        return goal[: spans[room][0]] if len(spans) > room else goal


def repeated(tokens: Sequence[int], length: int) -> list[bool]:
    """Marks the tokens of each phrase that has come before, which a small model is slow to see."""
    marks, seen = [False] * len(tokens), set()
    for start in range(len(tokens) - length + 1):
        phrase = tuple(tokens[start : start + length])
        if phrase in seen:
            marks[start : start + length] = [True] * length
        seen.add(phrase)
    return marks
