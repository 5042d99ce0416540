"""The models that can be served: which a workspace has, and each one loaded. It needs no Ray."""

import json
from collections import deque
from collections.abc import Iterable, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, islice
from typing import Any, Protocol

from raysys.config.settings import Settings
from raysys.corpus.drafts import Draft
from raysys.corpus.pairs import Pair
from raysys.errors import UserError
from raysys.forecast.embeddings.embed import PRECOMPUTED
from raysys.forecast.scoring.results import ranked
from raysys.forecast.scoring.scorer import FittedModel
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.propose import plain
from raysys.ideate.propose.grounded import Brief
from raysys.ideate.reward.scorer import TrainedReward
from raysys.llm.budget.gate import Gate
from raysys.llm.client import LlmClient
from raysys.llm.specs import named_llm
from raysys.pipeline.api import PairScore, ScoreResult, synthetic_notice
from raysys.pipeline.idea_sources import IdeaRanker, LlmIdeas, PolicyContexts, reward_spec_of
from raysys.pipeline.results import IdeateResult
from raysys.review.results import Reviews
from raysys.review.reviewer import Reviewer, sources
from raysys.runtime.models import best_device
from raysys.workspace.manifest import Manifest, digest
from raysys.workspace.store import Workspace

FORECAST, REWARD, IDEATE, REVIEW = "forecast", "reward", "ideate", "review"
TRAINED_BY = {
    FORECAST: "forecast SOURCE",
    REWARD: "train-reward",
    IDEATE: "align SOURCE",
    REVIEW: "forecast SOURCE",
}

_REWARD_COPIES = 3  # on one GPU: the ideator's, the reward route's, and a replacement as it loads
_COMMAND = "serve"
_FAILURES_REMEMBERED = 100
_WARM_UP = "A method for a problem."
_WARM_UP_DRAFT = Draft("1", "", _WARM_UP, None, None)
_adapter_numbers = count(1)


@dataclass(frozen=True)
class Stored:
    """The artefacts that make up one version of a model. The first is the model itself."""

    name: str
    parts: tuple[Manifest, ...]

    @property
    def version(self) -> str:
        return digest([part.folder for part in self.parts])[:12]


def stored(workspace: Workspace, name: str, settings: Settings | None = None) -> Stored | None:
    def first(*names: str) -> list[Manifest]:
        return list(islice(filter(None, map(workspace.manifest, names)), 1))

    if name == FORECAST:
        parts = first("model")
    elif name == REWARD:
        parts = first("reward")
    elif name == REVIEW:  # a new backtest changes how far a review says to trust its scores
        parts = sources(workspace)
        parts += first("backtest") if parts else []
    else:
        rankers = first("reward") + first("model", "guide")
        if settings and named_llm(settings):
            parts = sources(workspace) + rankers
        else:
            policy = first("rl", "sft")
            parts = policy + rankers if policy and rankers else []
        parts += first("phrases") if parts else []
    return Stored(name, tuple(parts)) if parts else None


@dataclass(frozen=True)
class IdeateRequest:
    text: str
    wanted: int
    samples: int
    seed: int


class Loaded(Protocol):
    def answer(self, requests: Sequence[Any]) -> Sequence[ScoreResult | IdeateResult | Reviews]: ...


def load(workspace: Workspace, model: Stored, settings: Settings, before: Loaded | None) -> Loaded:
    """Loads a model and tries it once, so that no request waits for it or finds it broken."""
    for part in model.parts:
        if not workspace.is_whole(part):
            raise UserError(f"Files of {part.name} are missing or damaged: train it again.")
    if model.name == IDEATE and named_llm(settings):
        return ServedLlm(workspace, model, settings)
    if model.name == IDEATE:
        return _Ideator(workspace, model, settings, before)
    if model.name == REVIEW:
        return _Reviewer(workspace)
    return (_Forecaster if model.name == FORECAST else _Reward)(workspace, model.parts[0])


def _warming_up(model: FittedModel | None) -> AbstractContextManager[None]:
    """A corpus that came with its own vectors may refuse a draft that brings none."""
    has_own_vectors = model and model.summary.encoder.runtime == PRECOMPUTED
    return suppress(UserError) if has_own_vectors else nullcontext()


class _Forecaster:
    def __init__(self, workspace: Workspace, manifest: Manifest) -> None:
        self._model = FittedModel(workspace, manifest)
        with _warming_up(self._model):
            self._model.score([_WARM_UP_DRAFT])

    def answer(self, requests: Sequence[list[Draft]]) -> list[ScoreResult]:
        """The requests are scored together, but each is ranked alone."""
        model = self._model
        scores = _split(model.score(list(chain(*requests))), requests)
        return [
            ScoreResult(scores=ranked(part), notices=model.notices, field=model.field)
            for part in scores
        ]


class _Reviewer:
    def __init__(self, workspace: Workspace) -> None:
        self._reviewer = Reviewer(workspace)
        with _warming_up(self._reviewer.model):
            self._reviewer.review([_WARM_UP_DRAFT])

    def answer(self, requests: Sequence[list[Draft]]) -> list[Reviews]:
        return list(map(self._reviewer.review, requests))


class _Reward:
    def __init__(self, workspace: Workspace, manifest: Manifest) -> None:
        self._model = TrainedReward(workspace.folder(manifest))
        self._notices = self._model.notices + synthetic_notice(workspace)
        self._model.score([Pair(1, None, _WARM_UP, _WARM_UP)])

    def answer(self, requests: Sequence[list[Pair]]) -> list[ScoreResult]:
        pairs = [replace(pair, id=pair.id or str(pair.row)) for pair in chain(*requests)]
        scores = _split(map(PairScore.from_reward, self._model.score(pairs)), requests)
        return [ScoreResult(scores=part, notices=self._notices) for part in scores]


def _split(scores: Iterable[Any], requests: Sequence[Sized]) -> list[list[Any]]:
    remaining = iter(scores)
    return [list(islice(remaining, len(request))) for request in requests]


class _Ideator:
    """A served policy. It takes over the last one's engine, if only the weights differ."""

    def __init__(
        self, workspace: Workspace, model: Stored, settings: Settings, before: Loaded | None
    ) -> None:
        trained, options = model.parts[0], settings.ideate
        folder = workspace.folder(trained)
        self._adapter = replace(read_adapter(folder), version=next(_adapter_numbers))
        device, rank = best_device(), self._adapter.rank
        parts = {part.name: part for part in model.parts}
        spec = reward_spec_of(workspace, parts.get, settings.rl.rewards, options.forecast)
        reserved = _REWARD_COPIES * spec.memory()
        setup = SamplerSpec(
            read_policy(folder), settings.sampling, options.max_tokens, rank, device, reserved
        )
        self._shape: Any = (
            replace(setup, reserved=0),
            json.loads(self._adapter.config)["lora_alpha"],
        )
        self._sampler: Sampler = (
            before._sampler
            if isinstance(before, _Ideator) and before._shape == self._shape
            else Sampler(setup)
        )
        self._contexts = PolicyContexts(workspace, setup.policy)
        self._ranker = IdeaRanker(workspace, spec, trained.name, options.near_duplicate)
        self._ranker.rank(_WARM_UP, 1, plain.Candidates([_WARM_UP], [False], []))

    def answer(self, requests: Sequence[IdeateRequest]) -> list[IdeateResult]:
        """Goals with the same seed and number of samples are decoded together."""
        candidates: dict[IdeateRequest, plain.Candidates] = {}
        for kind in {(goal.samples, goal.seed) for goal in requests}:
            goals = [goal for goal in dict.fromkeys(requests) if (goal.samples, goal.seed) == kind]
            texts = [goal.text for goal in goals]
            written = self._contexts.sample(self._sampler, self._adapter, texts, *kind)
            candidates |= zip(goals, written, strict=True)
        return [self._ranker.rank(goal.text, goal.wanted, candidates[goal]) for goal in requests]


@dataclass
class _GoalInHand:
    goal: IdeateRequest
    client: LlmClient
    step: str | None = None


class ServedLlm:
    """Ideas from a language model, one request at a time."""

    def __init__(self, workspace: Workspace, model: Stored, settings: Settings) -> None:
        self._workspace, self._settings = _server_workspace(workspace), settings
        parts = {part.name: part for part in model.parts}
        spec = reward_spec_of(workspace, parts.get, settings.rl.rewards, settings.ideate.forecast)
        self._writer = LlmIdeas(workspace, settings, spec)
        self._account = server_gate(workspace, settings).account
        self._in_hand: _GoalInHand | None = None
        self._failed = deque[IdeateRequest](maxlen=_FAILURES_REMEMBERED)
        """The page sends these again with the same seed, so their bad answers are asked again."""

    def answer(self, requests: Sequence[IdeateRequest]) -> list[IdeateResult]:
        return list(map(self._answer, requests))

    def progress(self, goal: IdeateRequest) -> str | None:
        in_hand = self._in_hand
        return in_hand.step if in_hand and in_hand.goal == goal else None

    def cancel(self, goal: IdeateRequest) -> None:
        if (in_hand := self._in_hand) and in_hand.goal == goal:
            in_hand.client.cancelled.set()

    def _answer(self, goal: IdeateRequest) -> IdeateResult:
        brief = Brief(goal.text, goal.wanted, goal.samples, goal.seed)
        client = LlmClient(self._workspace, self._settings, _COMMAND)
        client.account = self._account  # one stored share, and not one for each request
        if goal in self._failed:
            self._failed.remove(goal)
            client.rules = client.rules.model_copy(update={"retry_failed": True})
        self._in_hand = in_hand = _GoalInHand(goal, client)
        try:
            with self._workspace.writing(), client.open():
                result = self._writer.ideate(brief, client, partial(setattr, in_hand, "step"))
        except UserError:
            self._failed.append(goal)
            raise
        finally:
            self._in_hand = None
        result.unfinished = bool(client.stopped)
        return result


def server_gate(workspace: Workspace, settings: Settings) -> Gate:
    """Its account is never closed, so one cap covers every replica, request and restart."""
    return LlmClient(_server_workspace(workspace), settings, _COMMAND)


def _server_workspace(workspace: Workspace) -> Workspace:
    """A server has a journal and a lease of its own, so that training can go on beside it."""
    return Workspace(workspace.root / "served")
