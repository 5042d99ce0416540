"""The `ideate` command: who writes the ideas, and which of a workspace's models rank them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from raysys.config.alignment import PolicySettings, RewardWeights
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.clean.text import MAX_TEXT
from raysys.errors import UserError
from raysys.ideate import proposing
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.ideate.sft.training import located
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.specs import named_llm
from raysys.notices import Kind, Notice
from raysys.pipeline import commands
from raysys.pipeline.api import synthetic_notice
from raysys.pipeline.graph import STAGES
from raysys.pipeline.results import DryRunResult, IdeateResult
from raysys.pipeline.settings import remembered
from raysys.runtime.cluster import connect
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

MOST_IDEAS = 1000
_SAMPLES_EACH, _LEAST_SAMPLES = 4, 16


def ideate(
    workspace: Workspace, overrides: SettingsOverrides, goal: str, wanted: int, policy: str | None
) -> IdeateResult | DryRunResult:
    """Proposes and ranks ideas. With a policy and a fitted workspace, it starts no Ray."""
    aligned, goal = workspace.manifest("rl"), goal.strip()
    kept = remembered({"rl": aligned} if aligned else {})
    settings = overrides.resolve({k: v for k, v in kept.items() if k.startswith("rl.rewards.")})
    llm, count = named_llm(settings), sample_count(settings, goal, wanted)
    if llm and policy:
        raise UserError("Ideas come from one source: give --policy or --llm.")
    if not any(map(workspace.manifest, ("reward", "model", "guide"))) and not (
        settings.ideate.forecast and workspace.manifest("papers")
    ):
        raise UserError(
            f"{workspace.root} has nothing to rank ideas with: run `raysys align SOURCE` or "
            "`raysys forecast SOURCE`, or check -w."
        )

    client = LlmClient(workspace, settings, "ideate")
    if llm:
        with workspace.writing(), suppress(DryRun):
            connect(settings.ray, workspace.root)
            source, candidates = llm.model, proposing.from_llm(client, llm, settings, goal, count)
    else:
        source, prompted, adapter = _policy(workspace, settings, policy)
    if settings.calls.dry_run:
        return DryRunResult.of_calls(client.estimates)
    spec = _reward_spec(workspace, settings, overrides)
    if not llm:
        candidates = proposing.from_policy(prompted, adapter, settings, goal, count, spec.memory())
    ranker = IdeaRanker(workspace, spec, source, settings.ideate.near_duplicate)
    result = ranker.rank(goal, wanted, candidates)
    result.usage = client.finish()
    return result


def sample_count(settings: Settings, goal: str, wanted: int) -> int:
    if not 0 < len(goal) <= MAX_TEXT:
        raise UserError(f"The goal has {len(goal):,} characters: write between 1 and {MAX_TEXT:,}.")
    most = min(settings.ideate.samples or MOST_IDEAS, MOST_IDEAS)
    if not 0 < wanted <= most:
        raise UserError(f"-n cannot be {wanted}: ask for 1 to {most:,}, no more than --samples.")
    return settings.ideate.samples or max(_SAMPLES_EACH * wanted, _LEAST_SAMPLES)


def _policy(
    workspace: Workspace, settings: Settings, name: str | None
) -> tuple[str, PolicySettings, Adapter | None]:
    name = name or next(filter(workspace.manifest, ("rl", "sft")), None)
    if name is None:
        raise UserError(f"{workspace.root} has no trained policy: run `raysys rl`, or give --llm.")
    if name == "base":
        made = workspace.manifest("sft")
        return name, read_policy(workspace.folder(made)) if made else located(settings.policy), None
    stored = name in ("sft", "rl")
    folder = workspace.folder(workspace.require(name, name)) if stored else Folder.at(name)
    return name, read_policy(folder), read_adapter(folder)


def _reward_spec(
    workspace: Workspace, settings: Settings, overrides: SettingsOverrides
) -> RewardSpec:
    fitted = any(map(workspace.manifest, ("model", "guide")))
    if settings.ideate.forecast and not fitted and workspace.manifest("papers"):
        commands.fit(workspace, overrides)
    weights = settings.rl.rewards
    return reward_spec_of(workspace, workspace.manifest, weights, settings.ideate.forecast)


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

    def __init__(self, workspace: Workspace, spec: RewardSpec, source: str, near: float) -> None:
        self._workspace, self._spec, self._source, self._near = workspace, spec, source, near
        self._rewards = RewardFunction(spec)
        self._audit = audit_notices(workspace.folder(spec.model)) if spec.model else []

    def rank(self, goal: str, wanted: int, candidates: proposing.Candidates) -> IdeateResult:
        ideas, dropped = proposing.best(self._rewards, goal, candidates, wanted, self._near)
        return IdeateResult(
            source=self._source,
            goal=goal,
            ideas=ideas,
            sampled=len(candidates.ideas),
            dropped=dropped,
            notices=[*candidates.notices, *self._notices(len(ideas), wanted)],
        )

    def _notices(self, found: int, wanted: int) -> Iterator[Notice]:
        store, spec = self._workspace, self._spec
        if found < wanted:
            yield Notice(
                Kind.SKIPPED, f"Only {found} of the ideas differ: raise --samples for more."
            )
        if not spec.forecaster:
            said = "No forecaster was used, so there are no percentiles or nearest papers."
            yield Notice(Kind.SKIPPED, said)
        if not spec.model:
            said = (
                "There is no reward model, so the forecaster ranks: `raysys train-reward` adds one."
            )
            yield Notice(Kind.SKIPPED, said)
        policy = store.manifest(self._source) if self._source in ("sft", "rl") else None
        for kind, made in (
            ("policy", policy),
            ("reward model", spec.model),
            ("forecaster", spec.forecaster),
        ):
            if made and store.is_stale(made):
                remedy = f"run `raysys {STAGES[made.name].command}`"
                yield Notice(
                    Kind.STALE,
                    f"The {kind} is stale, since what it was built from has changed: {remedy}.",
                )
        yield from self._audit
        yield from synthetic_notice(store)
