"""Which device each actor gets. A layout that the cluster cannot hold is refused at once."""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from raysys.config.alignment import RlSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.runtime.cluster import connect
from raysys.runtime.models import loading
from raysys.runtime.scaling import on_node
from raysys.workspace.store import Workspace

LEARNER, SAMPLER, SCORER = "learner", "rollout engine", "scorer"
_GIB = 2**30
_HEADROOM = 1.3
_VLLM_ALONE, _VLLM_SHARING = 0.85, 0.33


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float
    """Bytes of its smallest GPU, or else of its main memory."""


@dataclass(frozen=True)
class Layout:
    bundles: list[tuple[str, ...]]
    """The actors that share each GPU, or each set of cores."""
    device: str
    cpus: int = 0
    """Of one bundle, without GPUs."""
    overlapped: bool = False

    def count(self, role: str) -> int:
        return sum(role in bundle for bundle in self.bundles)

    @property
    def resources(self) -> dict[str, float]:
        return {"GPU": 1} if self.device == "cuda" else {"CPU": self.cpus}

    @property
    def vllm_share(self) -> float:
        return _VLLM_ALONE if (SAMPLER,) in self.bundles else _VLLM_SHARING

    def threads(self, bundle: tuple[str, ...]) -> int:
        """Actors that take turns each use all of their cores; those that overlap, half."""
        halved = self.overlapped and LEARNER in bundle and SAMPLER in bundle
        return max(self.cpus // 2 if halved else self.cpus, 1)

    def without_learners(self) -> "Layout":
        """For generation alone, in which a learner's device gets a rollout engine."""
        bundles = [
            tuple(r for r in bundle if r != LEARNER) or (SAMPLER,) for bundle in self.bundles
        ]
        return Layout(bundles, self.device, self.cpus)


def lay_out(options: RlSettings, nodes: list[Node], parameters: Mapping[str, int]) -> Layout:
    """`parameters` is the size of each role's model."""
    gpus = sum(node.gpus for node in nodes)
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
    needs = [_HEADROOM * (2 if gpus else 4) * sum(map(parameters.__getitem__, b)) for b in bundles]
    if gpus:
        need, room, where = max(needs), min(n.memory for n in nodes if n.gpus), "on each GPU"
    else:
        need, room, where = sum(needs), sum(n.memory for n in nodes if n.cpus), "without a GPU"
    if need > room:
        raise UserError(
            f"This placement needs about {need / _GIB:.0f} GiB {where}, and there are "
            f"{room / _GIB:.0f}: choose smaller models, or set rl.colocate=false on more GPUs."
        )
    if gpus:
        return Layout(bundles, "cuda", overlapped=options.staleness > 0)
    cpus = [node.cpus for node in nodes]
    each = max(n for n in range(1, max(cpus) + 1) if sum(c // n for c in cpus) >= len(bundles))
    return Layout(bundles, "cpu", each, options.staleness > 0)


def place_on_cluster(
    settings: Settings, workspace: Workspace, policy_model: str, reward_model: str | None
) -> Layout:
    connect(settings.ray, workspace.root, models=True)
    return place(settings.rl, policy_model, reward_model)


def place(options: RlSettings, policy_model: str, reward_model: str | None) -> Layout:
    size = _parameters(policy_model, "--policy-model")
    scorer = _parameters(reward_model, "--reward-model") if reward_model else 0
    return lay_out(options, _nodes(), {LEARNER: size, SAMPLER: size, SCORER: scorer})


def _parameters(model: str, flag: str) -> int:
    """Counted from the model's description, so no weight is fetched."""
    import torch
    import transformers

    with loading(model, flag), torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(model)
        return int(transformers.AutoModel.from_config(config).num_parameters())


def _nodes() -> list[Node]:
    import ray

    nodes, ask = [], ray.remote(num_cpus=0)(_gpu_memory)
    for node in ray.nodes():
        if node["Alive"]:
            has = node["Resources"]
            memory = has.get("memory", 0) + has.get("object_store_memory", 0)
            if has.get("GPU"):
                memory = ray.get(ask.options(label_selector=on_node(node["NodeID"])).remote())
            nodes.append(Node(int(has.get("CPU", 0)), int(has.get("GPU", 0)), memory))
    return nodes


def _gpu_memory() -> float:
    """Infinite where the driver gives no figure, as with memory that is shared with the CPU."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    listed = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    return min((int(size) * 2**20 for size in listed if size.isdigit()), default=float("inf"))
