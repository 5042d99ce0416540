"""Which device each of RL's actors gets. A layout that the cluster cannot hold is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.reward.scorer import MICRO_BATCH_TOKENS
from raysys.ideate.reward.training import reward_footprint
from raysys.runtime.cluster import connect
from raysys.runtime.memory import GIB, PROCESS, Footprint
from raysys.runtime.models import model_location
from raysys.runtime.scaling import Node, cluster_nodes, cpus_each
from raysys.runtime.training import require_memory
from raysys.workspace.store import Workspace

LEARNER, SAMPLER, SCORER = "learner", "rollout engine", "scorer"
_ENCODERS = 0.5 * GIB  # of the forecaster and the off-goal guard


@dataclass(frozen=True)
class Layout:
    bundles: list[tuple[str, ...]]
    """The actors that share each GPU, or each set of cores."""
    device: str
    memory: Mapping[str, float]
    """Bytes that an actor of each role needs."""
    cpus: int = 0
    """The cores of one bundle, without GPUs."""
    overlapped: bool = False

    def count(self, role: str) -> int:
        return sum(role in bundle for bundle in self.bundles)

    @property
    def resources(self) -> dict[str, float]:
        return {"GPU": 1} if self.device == "cuda" else {"CPU": self.cpus}

    @property
    def beside_sampler(self) -> float:
        """Bytes that a rollout engine must leave on its GPU."""
        shared = max((bundle for bundle in self.bundles if SAMPLER in bundle), key=len)
        return sum(self.memory[role] + PROCESS for role in shared if role != SAMPLER)

    def threads(self, bundle: tuple[str, ...]) -> int:
        """Actors that take turns each use all of their cores; those that overlap, half."""
        halved = self.overlapped and LEARNER in bundle and SAMPLER in bundle
        return max(self.cpus // 2 if halved else self.cpus, 1)

    def without_learners(self) -> "Layout":
        """The layout for generation alone, in which a learner's device gets a rollout engine."""
        others = [tuple(role for role in bundle if role != LEARNER) for bundle in self.bundles]
        bundles = [bundle or (SAMPLER,) for bundle in others]
        return replace(self, bundles=bundles, overlapped=False)


def place_on_cluster(settings: Settings, workspace: Workspace) -> Layout:
    connect(settings.ray, workspace.root, models=True)
    return lay_out(settings, cluster_nodes())


def lay_out(settings: Settings, nodes: Sequence[Node]) -> Layout:
    options, gpus = settings.rl, sum(len(node.cards) for node in nodes)
    apart = [(SAMPLER,)] * options.samplers + [(SCORER,)] * options.scorers
    learners = options.learners or max(gpus - (0 if options.colocate else len(apart)), 1)
    bundles: list[tuple[str, ...]] = [(LEARNER, SAMPLER, SCORER)] * learners
    wanted = f"{learners} for learners, each beside a rollout engine and a scorer"
    if not options.colocate:
        bundles = [*[(LEARNER,)] * learners, *apart]
        wanted = (
            f"{learners} for learners, {options.samplers} for rollout engines and "
            f"{options.scorers} for scorers"
        )
    kind, have = ("GPUs", gpus) if gpus else ("CPUs", sum(node.cpus for node in nodes))
    if len(bundles) > have:
        raise UserError(
            f"This placement needs {len(bundles)} devices ({wanted}), and the cluster has {have} "
            f"{kind}: add some, choose another --preset, or change rl.learners and rl.colocate."
        )
    memory = memory_by_role(settings, nodes)
    shares = ", ".join(f"{role} {size / GIB:.1f}" for role, size in memory.items())
    remedy = (
        "choose smaller models, lower rl.micro_batch_tokens, or set rl.colocate=false on more GPUs"
    )
    needs = [[memory[role] for role in bundle] for bundle in bundles]
    require_memory(f"RL ({shares})", needs, nodes, remedy)
    cpus = 0 if gpus else cpus_each([node.cpus for node in nodes], len(bundles))
    return Layout(bundles, "cuda" if gpus else "cpu", memory, cpus, options.staleness > 0)


def memory_by_role(settings: Settings, nodes: Sequence[Node]) -> dict[str, float]:
    """Each actor's bytes at the longest texts. An engine needs a cache for at least one group."""
    options, rank, prompt = settings.rl, settings.sft.lora_rank, settings.policy.prompt_tokens
    policy = Footprint.on(nodes, model_location(settings.policy.model), "--policy-model")
    longest, group = prompt + options.max_tokens, options.group_size * options.max_tokens
    tokens = min(max(options.micro_batch_tokens, longest), prompt + group)
    cache = min(options.group_size, settings.sampling.batch_size) * longest * policy.cached_token
    scored = MICRO_BATCH_TOKENS["cuda" if policy.on_gpu else "cpu"]
    scorer = reward_footprint(settings.reward, nodes).scorer(settings.reward.lora_rank, scored)
    return {
        LEARNER: policy.rl_learner(rank, tokens, min(group, tokens)),
        SAMPLER: policy.engine(rank, settings.sampling.batch_size) + cache,
        SCORER: scorer + _ENCODERS,
    }
