"""Who writes ideas, and which of a workspace's models rank them, for commands and servers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from raysys.config.alignment import PolicySettings, RewardWeights
from raysys.config.settings import Settings
from raysys.corpus.clean.text import MAX_TEXT
from raysys.errors import UserError
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.propose import plain
from raysys.ideate.propose.checking import Checker
from raysys.ideate.propose.grounded import Brief, Proposer
from raysys.ideate.propose.literature import Literature, as_context, handfuls
from raysys.ideate.propose.questions import for_sampling
from raysys.ideate.propose.results import Proposals
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.specs import named_llm
from raysys.notices import Kind, Notice
from raysys.pipeline.api import synthetic_notice
from raysys.pipeline.catalogue import STAGES
from raysys.pipeline.results import IdeateResult
from raysys.review.reviewer import Reviewer, sources
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

MOST_IDEAS = 1000
_SAMPLES_EACH, _LEAST_SAMPLES = 4, 16


def sample_count(settings: Settings, goal: str, wanted: int) -> int:
    if not 0 < len(goal) <= MAX_TEXT:
        raise UserError(f"The goal has {len(goal):,} characters: write between 1 and {MAX_TEXT:,}.")
    most = min(settings.ideate.samples or MOST_IDEAS, MOST_IDEAS)
    if not 0 < wanted <= most:
        raise UserError(f"-n cannot be {wanted}: ask for 1 to {most:,}, no more than --samples.")
    return settings.ideate.samples or max(_SAMPLES_EACH * wanted, _LEAST_SAMPLES)


def reward_spec_of(
    workspace: Workspace,
    find: Callable[[str], Manifest | None],
    weights: RewardWeights,
    forecast: bool,
) -> RewardSpec:
    """The weights are RL's. Without a reward model, the forecaster ranks at full weight."""
    model, forecaster = find("reward"), (find("model") or find("guide")) if forecast else None
    if not model:
        weights = weights.model_copy(update={"forecaster": 1.0})
    return RewardSpec(workspace.root, weights, model, forecaster, find("phrases"))


class IdeaRanker:
    """Ranks the ideas of one `source` with a workspace's reward model and forecaster."""

    def __init__(
        self,
        workspace: Workspace,
        spec: RewardSpec,
        source: str,
        near: float,
        reviewer: Reviewer | None = None,
    ) -> None:
        self._workspace, self._spec, self._source, self._near = workspace, spec, source, near
        self.rewards = RewardFunction(spec, reviewer.model if reviewer else None)
        self._audit = audit_notices(workspace.folder(spec.model)) if spec.model else []

    def rank(self, goal: str, wanted: int, candidates: plain.Candidates) -> IdeateResult:
        proposals = plain.best(self.rewards, self._source, goal, candidates, wanted, self._near)
        return self.result(proposals, wanted)

    def result(self, proposals: Proposals, wanted: int) -> IdeateResult:
        """Adds what the user should know about the ranking."""
        notices = list(proposals.notices)
        if (count := len(proposals.ideas)) < wanted:
            message = f"Only {count} of the ideas differ and are sound: raise --samples for more."
            notices.append(Notice(Kind.SKIPPED, message))
        notices += [*self._about_models(), *self._audit, *synthetic_notice(self._workspace)]
        return IdeateResult(**dict(proposals) | {"notices": notices})

    def _about_models(self) -> Iterator[Notice]:
        workspace, spec = self._workspace, self._spec
        if not spec.forecaster:
            message = "No forecaster was used, so there are no percentiles or nearest papers."
            yield Notice(Kind.SKIPPED, message)
        if not spec.model:
            ranker = "the forecaster ranks" if spec.forecaster else "the order says little"
            message = f"There is no reward model, so {ranker}: `raysys train-reward` adds one."
            yield Notice(Kind.SKIPPED, message)
        policy = workspace.manifest(self._source) if self._source in ("sft", "rl") else None
        models = {"policy": policy, "reward model": spec.model, "forecaster": spec.forecaster}
        for kind, manifest in models.items():
            if manifest and workspace.is_stale(manifest):
                message = f"The {kind} is stale, since what it was built from has changed"
                remedy = f"run `raysys {STAGES[manifest.name].command}`"
                yield Notice(Kind.STALE, f"{message}: {remedy}.")


class LlmIdeas:
    """Ideas from the language model that the settings name, with the literature if there is any."""

    def __init__(self, workspace: Workspace, settings: Settings, spec: RewardSpec) -> None:
        if not (llm := named_llm(settings)):
            raise UserError("Ideas from the literature need a language model: give --llm.")
        options = settings.ideate
        self._llm, self._settings = for_sampling(llm, settings), settings
        reviewer = Reviewer(workspace) if options.literature and sources(workspace) else None
        self._ranker = IdeaRanker(workspace, spec, llm.model, options.near_duplicate, reviewer)
        self._checker = Checker(reviewer, self._ranker.rewards) if reviewer else None

    def ideate(
        self, brief: Brief, client: LlmClient, report: Callable[[str], None] = lambda _: None
    ) -> IdeateResult:
        options, instructions = self._settings.ideate, self._settings.policy.instructions
        if self._checker:
            proposals = Proposer(brief, self._checker, options, client, self._llm).run(report)
            return self._ranker.result(proposals, brief.wanted)
        if brief.own_work or brief.draft:
            raise UserError(
                "--from and --improve need the literature: leave out --no-literature, and use a "
                "workspace that has papers."
            )
        candidates = plain.from_llm(client, self._llm, instructions, brief)
        if options.literature:
            message = "The workspace has no papers, so the model was sent the goal alone."
            candidates.notices.append(Notice(Kind.SKIPPED, message))
        return self._ranker.rank(brief.goal, brief.wanted, candidates)


class PolicyContexts:
    """A policy that was trained with earlier papers gets a different handful for each idea."""

    def __init__(self, workspace: Workspace, policy: PolicySettings) -> None:
        self._papers = policy.context_papers
        self._reviewer = Reviewer(workspace) if self._papers else None

    def sample(
        self, sampler: Sampler, adapter: Adapter | None, goals: Sequence[str], count: int, seed: int
    ) -> list[plain.Candidates]:
        if not self._reviewer:
            groups = sampler.sample(adapter, goals, count, seed)
            return [plain.from_groups(sampler, [group]) for group in groups]
        literature, candidates = Literature(self._reviewer.library, self._reviewer.searcher), []
        for goal in goals:
            pools = literature.pools(goal, self._reviewer.vector(goal))
            drawn = list(islice(handfuls(pools, self._papers, [seed]), count))
            contexts = list(map(as_context, literature.sources(drawn)))
            groups = sampler.sample(adapter, [goal] * count, 1, seed, contexts)
            candidates.append(plain.from_groups(sampler, groups))
        return candidates
