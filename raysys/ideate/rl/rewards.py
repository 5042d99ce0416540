"""An idea's rewards, and their weighted sum. It needs no Ray."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from raysys.config.alignment import RewardWeights
from raysys.config.section import MINILM
from raysys.corpus.drafts import Draft
from raysys.forecast.embeddings.encoder import (
    Encoder,
    RememberingEncoder,
    cpu_runtime,
    remembering_encoder,
)
from raysys.forecast.scoring.results import Score, distrusted
from raysys.forecast.scoring.scorer import FittedModel
from raysys.ideate.policy.sampler import Group
from raysys.ideate.reward.scorer import MICRO_BATCH_TOKENS, TrainedReward
from raysys.ideate.reward.shaping import off_goal
from raysys.ideate.rl import guards
from raysys.ideate.rl.ngram_overlap import KnownPhrases
from raysys.llm.budget.gate import Gate
from raysys.runtime.memory import PROCESS, Footprint, shape_of
from raysys.runtime.models import best_device
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_TIE = 1e-6
_UNPAID = -3.0  # in standard deviations of recent papers


@dataclass(frozen=True)
class Scored:
    group: Group
    parts: dict[str, list[float]]
    """Each reward of each idea, before its weight."""
    total: list[float]
    seconds: float

    @property
    def tied(self) -> bool:
        return max(self.total) - min(self.total) < _TIE

    def used(self, mask_cut_off: bool) -> list[int]:
        """The places of the rollouts that the learner learns from."""
        rollouts = [] if self.tied else self.group.rollouts
        return [n for n, rollout in enumerate(rollouts) if not (mask_cut_off and rollout.cut_off)]


@dataclass(frozen=True)
class RewardSpec:
    """What a scorer is to load. A reward whose artefact is None is left out."""

    workspace: Folder
    weights: RewardWeights
    model: Manifest | None = None
    forecaster: Manifest | None = None
    phrases: Manifest | None = None
    gate: Gate | None = field(default=None, kw_only=True)
    """For a worker, whose forecaster may get its vectors from a paid server."""

    def memory(self) -> float:
        """Bytes of a GPU that the reward model takes."""
        if not self.model or best_device() == "cpu":
            return 0
        footprint = Footprint(shape_of(self.model.models[0], "--reward-model"), 2)
        rank = self.model.settings["reward"].get("lora_rank", 0)
        return PROCESS + footprint.scorer(rank, MICRO_BATCH_TOKENS["cuda"])


def forecast_reward(standardised: Floats, forecasts: Sequence[Score]) -> Floats:
    """An idea that the forecaster warns about gets a forecast below nearly every paper's."""
    warned = [distrusted(forecast.warnings) for forecast in forecasts]
    return np.where(warned, np.fmin(standardised, _UNPAID), standardised)


class RewardFunction:
    def __init__(self, reward_spec: RewardSpec, loaded: FittedModel | None = None) -> None:
        """`loaded` is the spec's forecaster, if the caller already has it."""
        store, self._weights = Workspace(reward_spec.workspace), reward_spec.weights
        model, forecaster, phrases = reward_spec.model, reward_spec.forecaster, reward_spec.phrases
        self._gate = reward_spec.gate
        self._device = best_device() if model else "cpu"  # a forecaster alone needs no torch
        self._encoder_name = (
            model.settings["reward"].get("goal_encoder", MINILM) if model else MINILM
        )
        self._model = TrainedReward(store.folder(model)) if model else None
        self.forecaster: FittedModel | None = None
        if forecaster:
            self.forecaster = loaded or FittedModel(store, forecaster, self._device)
        self._phrases = KnownPhrases.read(store.folder(phrases)) if phrases else None

    def score(self, groups: Sequence[Group], max_tokens: int) -> list[Scored]:
        started, size = time.monotonic(), len(groups[0].rollouts)
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        goals = [group.goal for group in groups for _ in group.rollouts]
        ideas = [rollout.idea for rollout in rollouts]
        parts = self.parts(goals, ideas, self.forecasts(goals, ideas))
        parts["cut_off"] = np.array([guards.cut_off(len(r.tokens), max_tokens) for r in rollouts])
        total = self.total(parts).reshape(-1, size).tolist()
        grouped = {name: values.reshape(-1, size).tolist() for name, values in parts.items()}
        seconds = (time.monotonic() - started) / len(groups)
        return [
            Scored(group, {name: values[n] for name, values in grouped.items()}, total[n], seconds)
            for n, group in enumerate(groups)
        ]

    def parts(
        self, goals: Sequence[str], ideas: Sequence[str], forecasts: Sequence[Score]
    ) -> dict[str, Floats]:
        parts = {"repetition": np.array(list(map(guards.repetition, ideas)))}
        if self._model:
            parts["model"] = self.by_model(goals, ideas)
        if self.forecaster:
            standardised = self.forecaster.standardised(forecasts)
            parts["forecaster"] = forecast_reward(standardised, forecasts)
        if self._phrases:
            parts["copying"] = np.array(list(map(self._phrases.copying, goals, ideas)))
        if self._weights.off_goal:
            similarity = (self.vectors(goals) * self.vectors(ideas)).sum(axis=1)
            parts["off_goal"] = off_goal(similarity * [bool(idea) for idea in ideas])
        return parts

    def total(self, parts: dict[str, Floats]) -> Floats:
        return np.asarray(sum(getattr(self._weights, n) * values for n, values in parts.items()))

    def by_model(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        assert self._model is not None
        return self._model.rewards(goals, ideas).round(6)

    def forecasts(self, goals: Sequence[str], ideas: Sequence[str]) -> list[Score]:
        """A goal and its idea are read as one abstract."""
        texts = (f"{goal} {idea}" for goal, idea in zip(goals, ideas, strict=True))
        return self.forecast_drafts([Draft(str(n), "", t, None, None) for n, t in enumerate(texts)])

    def forecast_drafts(self, drafts: Sequence[Draft]) -> list[Score]:
        with self._gate.open() if self._gate else nullcontext():
            return self.forecaster.score(drafts) if self.forecaster else []

    def vectors(self, texts: Sequence[str]) -> Vectors:
        return self._encoder.encode(texts)

    def remember_forecasters_vectors(self) -> None:
        """So that a search can read them too. So do the guards, if theirs are the same."""
        if self.forecaster and not isinstance(self.forecaster.encoder, RememberingEncoder):
            kind = self.forecaster.summary.encoder
            is_same = (kind.model, kind.runtime) == (
                self._encoder_name,
                cpu_runtime(self._encoder_name),
            )
            remembering = self._encoder if is_same else RememberingEncoder(self.forecaster.encoder)
            self.forecaster.encoder = remembering

    @cached_property
    def _encoder(self) -> Encoder:
        name = self._encoder_name
        return remembering_encoder(name, cpu_runtime(name), self._device)
