"""The stages from papers to a judged generator, and the settings that a command inherits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.data.extraction import instructions_for
from raysys.ideate.data.own_pairs import own_pairs
from raysys.ideate.data.pairs import extract, held_out_ids
from raysys.ideate.data.sample import sample
from raysys.ideate.judge.ideas import ideas
from raysys.ideate.reward.training import train_reward
from raysys.ideate.rl.ngram_overlap import known_phrases
from raysys.ideate.rl.rewards import RewardSpec
from raysys.ideate.rl.training import rl
from raysys.ideate.sft.training import sft
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm, other_llm
from raysys.pipeline.models import Models, choose_models, kept_or_named
from raysys.pipeline.stages import Document, Stages, checked, metered
from raysys.pipeline.stored import COMMANDS, notices_of
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_FITTED = (
    "fit",
    "impact",
    "topics",
    "fame",
    "kernel",
    "stack",
    "baselines",
    "networks",
    "boosting",
)
_BEFORE_ANY = {"sample": ("sample",), "pairs": ("sample", "extract", "ingest")}
_BEFORE_RL = _BEFORE_ANY | {
    "embeddings": ("embed",),
    "graph": ("graph",),
    "guide": _FITTED,
    "reward": ("reward",),
    "sft": ("policy", "sft"),
}
# For each command, the earlier artefacts whose stored settings it keeps.
_KEPT = {"rl": _BEFORE_RL, "judge": _BEFORE_RL | {"rl": ("rl", "sampling")}}


@dataclass
class Training:
    """Each is brought up to date when it is first asked for."""

    workspace: Workspace
    settings: Settings
    engine: LlmClient
    command: str
    earlier: dict[str, Manifest]

    @cached_property
    def sample(self) -> Manifest:
        """A language model that is named for a later stage leaves an existing sample as it is."""
        made = self.earlier.get("sample")
        is_own_job = self.command == "sample" or (made is None and self.command != "judge")
        llm = kept_or_named(self.settings, made, is_own_job)
        papers = self.workspace.require("papers", COMMANDS["papers"])
        return sample(self.workspace, self.settings, papers, self.engine, llm)

    @cached_property
    def pairs(self) -> Manifest:
        if file := self.settings.extract.pairs:
            return own_pairs(self.workspace, self.settings, file)
        llm = kept_or_named(self.settings, self.earlier.get("pairs"), self.command != "judge")
        return extract(self.workspace, self.settings, self.sample, self.engine, llm)

    @cached_property
    def reward(self) -> Manifest:
        return train_reward(self.workspace, self.settings, self.pairs)

    @cached_property
    def sft(self) -> Manifest:
        return sft(self.workspace, self.settings, self.pairs)

    @cached_property
    def models(self) -> Models:
        return choose_models(self.settings, self.command, list(self.earlier.values()))

    @cached_property
    def guide(self) -> Manifest | None:
        """The field's forecaster, without the held-out goals' papers."""
        papers = self.workspace.manifest("papers")
        if not papers or not self.settings.rl.rewards.forecaster:
            return None
        stages = Stages(self.workspace, papers, self.settings, self.engine, self.models)
        held_out = held_out_ids(self.workspace, self.pairs)
        try:
            return stages.model(without=held_out)
        except UserError as error:
            raise UserError(
                f"{error} RL does without the forecaster if you set rl.rewards.forecaster=0."
            ) from error

    @cached_property
    def reward_spec(self) -> RewardSpec:
        weights, papers = self.settings.rl.rewards, self.workspace.manifest("papers")
        phrases = known_phrases(self.workspace, papers, self.pairs) if weights.copying else None
        return RewardSpec(self.workspace.root, weights, self.reward, self.guide, phrases)

    @cached_property
    def rl(self) -> Manifest:
        return rl(self.workspace, self.settings, self.pairs, self.sft, self.reward_spec)

    @cached_property
    def ideas(self) -> Manifest:
        return ideas(self.workspace, self.settings, self.pairs, self.sft, self.rl, self.reward_spec)

    def notices(self, *later: Manifest) -> list[str]:
        if self.settings.extract.pairs:
            return notices_of(*later)
        papers = self.workspace.require("papers", COMMANDS["papers"])
        topics = ("synthetic", "--counted-on", "--counts-from", "--limit")
        about_counts = [n for n in papers.notices if any(topic in n for topic in topics)]
        return about_counts + notices_of(self.sample, *later)

    def others(self, names: tuple[str, ...]) -> dict[str, Llm]:
        return {name: other_llm(self.settings, name) for name in names}


def resume_training(
    workspace: Workspace,
    choices: SettingsOverrides,
    command: str,
    work: Callable[[Training], Document],
) -> Document:
    """Earlier stages keep their stored settings and models, unless others are named."""
    if not choices.resolve().extract.pairs and not workspace.manifest("pairs"):
        workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        kept = _KEPT.get(command, _BEFORE_ANY)
        earlier = {name: made for name in kept if (made := workspace.manifest(name))}
        inherited: dict[str, Any] = {}
        for made in sorted(earlier.values(), key=lambda made: made.created):
            inherited |= {n: s for n, s in made.settings.items() if n in kept[made.name]}
        extracts_anew = "llm.model" in choices.overrides and command != "judge"
        if command in ("sample", "pick-prompt") or extracts_anew:
            inherited["extract"] = inherited.get("extract", {}) | {"pairs": None}
        settings = checked(choices.resolve(inherited, over_preset=command != "sample"))
        instructions_for(settings.extract.prompt, settings.extract)
        if "ingest.counted_on" in choices.overrides and not settings.extract.pairs:
            _require_counted_on(workspace, settings)
        engine = LlmClient(workspace, settings, command)
        return metered(
            engine, lambda: work(Training(workspace, settings, engine, command, earlier))
        )


def _require_counted_on(workspace: Workspace, settings: Settings) -> None:
    stored = workspace.require("papers", COMMANDS["papers"]).summary["counted_on"]
    if stored != str(settings.ingest.counted_on):
        raise UserError(
            f"The corpus's citations are taken as counted on {stored}: "
            "give --counted-on to `raysys ingest` to change that."
        )
