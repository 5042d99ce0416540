"""The `ideate` command: who writes the ideas, and which of a workspace's models rank them."""

from collections.abc import Callable
from dataclasses import asdict

from raysys.config.alignment import PolicySettings, RewardWeights
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.clean.text import MAX_TEXT
from raysys.errors import UserError
from raysys.ideate import proposing
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.rl.rewards import Rewards, RewardSpec
from raysys.ideate.sft.training import located
from raysys.llm.budget.spending import Usage
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.specs import named_llm
from raysys.pipeline import forecasting
from raysys.pipeline.stages import Document, metered
from raysys.pipeline.stored import COMMANDS
from raysys.runtime.cluster import connect
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

MOST_IDEAS = 1000
_SAMPLES_EACH, _LEAST_SAMPLES = 4, 16


def ideate(
    workspace: Workspace, choices: SettingsOverrides, goal: str, wanted: int, policy: str | None
) -> Document:
    """With a policy and a fitted workspace, it starts no Ray and writes nothing."""
    aligned, goal = workspace.manifest("rl"), goal.strip()
    paid_by = {"rl": {"rewards": aligned.settings["rl"]["rewards"]}} if aligned else {}
    settings = choices.resolve(paid_by)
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

    def rank(source: str, candidates: proposing.Candidates, reward_spec: RewardSpec) -> Document:
        ranking = workspace, reward_spec, Rewards(reward_spec), settings.ideate.near_duplicate
        return {"source": source} | ranked(*ranking, goal, wanted, candidates)

    if llm is None:
        source, prompted, adapter = _policy(workspace, settings, policy)
        if settings.calls.dry_run:
            return metered(LlmClient(workspace, settings, "ideate"), dict)
        reward_spec = _reward_spec(workspace, settings, choices)
        candidates = proposing.from_policy(
            prompted, adapter, settings, goal, count, reward_spec.memory()
        )
        return rank(source, candidates, reward_spec) | {"usage": asdict(Usage())}

    engine = LlmClient(workspace, settings, "ideate")

    def work() -> Document:
        with workspace.writing():
            connect(settings.ray, workspace.root)
            candidates = proposing.from_llm(engine, llm, settings, goal, count)
        if settings.calls.dry_run:
            return {}
        return rank(llm.model, candidates, _reward_spec(workspace, settings, choices))

    return metered(engine, work)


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
    folder = (
        workspace.folder(workspace.require(name, COMMANDS[name])) if stored else Folder.at(name)
    )
    return name, read_policy(folder), read_adapter(folder)


def _reward_spec(
    workspace: Workspace, settings: Settings, choices: SettingsOverrides
) -> RewardSpec:
    fitted = any(map(workspace.manifest, ("model", "guide")))
    if settings.ideate.forecast and not fitted and workspace.manifest("papers"):
        forecasting.fit(workspace, choices)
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


def ranked(
    workspace: Workspace,
    reward_spec: RewardSpec,
    rewards: Rewards,
    near_duplicate: float,
    goal: str,
    wanted: int,
    candidates: proposing.Candidates,
) -> Document:
    ideas, dropped = proposing.best(rewards, goal, candidates, wanted, near_duplicate)
    notices = candidates.notices + _notices(workspace, reward_spec, len(ideas), wanted)
    own = {"goal": goal, "ideas": ideas, "sampled": len(candidates.ideas)}
    return own | {"dropped": dropped, "notices": notices}


def _notices(workspace: Workspace, reward_spec: RewardSpec, found: int, wanted: int) -> list[str]:
    notices, papers = [], workspace.manifest("papers")
    if found < wanted:
        notices.append(f"Only {found} of the ideas differ: raise --samples for more.")
    if not reward_spec.forecaster:
        notices.append("No forecaster was used, so there are no percentiles or nearest papers.")
    if not reward_spec.model:
        notices.append(
            "There is no reward model, so the forecaster ranks: `raysys train-reward` adds one."
        )
    if papers and papers.summary["synthetic"]:
        notices.append("The workspace's field is synthetic.")
    return notices
