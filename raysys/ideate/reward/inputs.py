"""Pairs as tokens, and their grouping by length."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import transformers

from raysys.config.ideation import RewardSettings
from raysys.errors import UserError
from raysys.runtime.models import loading
from raysys.stats import Indices

TEMPLATE = "Goal: {goal}\nIdea: {idea}"
_TOKENISING = threading.Lock()  # each call changes the tokenizer's settings
_BATCHES_SORTED_TOGETHER = 16


class PairEncoder:
    def __init__(self, settings: RewardSettings, tokenizer: str) -> None:
        with loading(settings.model, "--reward-model"):
            config = transformers.AutoConfig.from_pretrained(settings.model)
            # Text that spells a special token stays text.
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                tokenizer, split_special_tokens=True, truncation_side="right"
            )
        if config.is_encoder_decoder:
            raise UserError(
                f"{settings.model} is an encoder-decoder: choose an encoder or a decoder."
            )
        positions = getattr(config.get_text_config(), "max_position_embeddings", np.inf)
        self.most = int(min(settings.max_tokens, positions, self.tokenizer.model_max_length))

    def encode(
        self, goals: Sequence[str], ideas: Sequence[str]
    ) -> tuple[list[list[int]], list[bool]]:
        """Token ids, and whether each pair was cut. A long goal is cut to a third of the room."""
        with _TOKENISING:
            return self._encode(goals, ideas)

    def _encode(
        self, goals: Sequence[str], ideas: Sequence[str]
    ) -> tuple[list[list[int]], list[bool]]:
        encoded, cut = [], []
        for goal, idea in zip(goals, ideas, strict=True):
            ids = self._ids(goal, idea, self.most + 1)
            cut.append(len(ids) > self.most)
            if cut[-1]:
                spans = self.tokenizer(
                    goal, add_special_tokens=False, return_offsets_mapping=True, verbose=False
                )
                ends, room = spans["offset_mapping"], self.most // 3
                ids = self._ids(
                    goal[: ends[room][0]] if len(ends) > room else goal, idea, self.most
                )
            encoded.append(ids)
        return encoded, cut

    def _ids(self, goal: str, idea: str, most: int) -> list[int]:
        text = TEMPLATE.format(goal=goal, idea=idea)
        return list(self.tokenizer(text, truncation=True, max_length=most)["input_ids"])


def epoch_batches(lengths: Indices, size: int, seed: int, epoch: int) -> list[Indices]:
    """Random batches of like length. They do not depend on the number of workers."""
    draw = np.random.default_rng([seed, epoch])
    order, span = draw.permutation(len(lengths)), size * _BATCHES_SORTED_TOGETHER
    pools = (order[start : start + span] for start in range(0, len(order), span))
    ranked = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
    return [ranked[start : start + size] for start in draw.permutation(range(0, len(order), size))]


def micro_batches(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    places: list[int] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if places and (len(places) + 1) * lengths[place] > most_tokens:
            yield places
            places = []
        places.append(place)
    if places:
        yield places
