"""Running a stored reward model on Ray, for its audit and its evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.corpus.schema import read_parts
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.data.sample import SAMPLED
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import RewardAudit, audit
from raysys.ideate.reward.loading import Predictor, load_predictor
from raysys.runtime.running import collect, dataset_of
from raysys.runtime.scaling import capacity
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_PAIRS_A_BLOCK = 128
_FAMOUS, _WORDS_OF_A_NAME = 20, 10


def predict(
    model: Folder, goals: Sequence[str], ideas: Sequence[str], most_tokens: int, label: str
) -> tuple[Floats, Floats]:
    """Each pair's chances above each class, and the tokens that it was cut to, if any."""
    import ray.data

    rows = pa.table({"place": np.arange(len(goals)), "goal": goals, "idea": ideas})
    gpus, cpus = sum(capacity("GPU")), min(filter(None, capacity("CPU")))  # fits any node
    workers = min(gpus or 1, -(-len(rows) // _PAIRS_A_BLOCK))
    scored = dataset_of(rows, _PAIRS_A_BLOCK).map_batches(
        RewardPredictor,
        fn_constructor_args=(model, "cuda" if gpus else "cpu", most_tokens),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
        batch_format="pyarrow",
        num_cpus=0 if gpus else cpus,
        num_gpus=1 if gpus else 0,
    )
    table = collect(scored, label, len(rows)).sort_by("place")
    return ordinal.chance_above(np.array(table["logits"].to_pylist())), table["cut"].to_numpy()


def audit_on_test_pairs(
    workspace: Workspace, settings: Settings, pairs: Manifest, model: Folder, cuts: ordinal.Cuts
) -> RewardAudit:
    options = settings.reward

    def reward(goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        label = "Auditing the reward model"
        above, _ = predict(model, goals, ideas, options.micro_batch_tokens, label)
        return ordinal.reward(above, options.discrete, cuts)

    test = shuffled(read_pairs(workspace, pairs, "reward", "test"), 0)
    goals, ideas = test["goal"].to_pylist(), test["idea"].to_pylist()
    return audit(reward, goals, ideas, _famous(workspace, pairs), settings.evaluation.probe_pairs)


def _famous(workspace: Workspace, pairs: Manifest) -> list[str]:
    """The titles of the most cited papers. A user's own pairs are named by their goals."""
    if "sample" in pairs.inputs:
        sample = workspace.folder(workspace.require("sample", "sample"))
        papers = read_parts(sample, SAMPLED, ["id", "rate", "title"])
        best = papers.sort_by([("rate", "descending"), ("id", "ascending")])
        return list(best["title"][:_FAMOUS].to_pylist())
    best = read_pairs(workspace, pairs, "reward", "train").sort_by([("label", "descending")])
    return [
        " ".join(goal.split()[:_WORDS_OF_A_NAME]) for goal in best["goal"][:_FAMOUS].to_pylist()
    ]


@dataclass
class RewardPredictor:
    model: Folder
    device: str
    most_tokens: int

    @cached_property
    def predictor(self) -> Predictor:
        return load_predictor(self.model, self.device, self.most_tokens)

    def __call__(self, batch: pa.Table) -> pa.Table:
        found = self.predictor.predict(batch["goal"].to_pylist(), batch["idea"].to_pylist())
        return pa.table(
            {"place": batch["place"], "logits": found.logits.tolist(), "cut": found.cut}
        )
