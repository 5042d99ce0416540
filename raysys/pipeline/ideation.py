"""From papers to a reward model. Each function is one command, and returns its JSON document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from raysys.config.load import Choices
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.extraction import instructions_for
from raysys.ideate.own_pairs import own_pairs
from raysys.ideate.pairs import extract as extract_pairs
from raysys.ideate.picking import pick_prompt as rank_prompts
from raysys.ideate.reward.baselines import baselines
from raysys.ideate.reward.evaluation import evaluate
from raysys.ideate.reward.training import train_reward as train
from raysys.ideate.sample import sample as sample_papers
from raysys.llm.engine import Engine
from raysys.llm.naming import Llm, named_llm, other_llm
from raysys.pipeline.models import kept_or_named
from raysys.pipeline.stages import Document, metered
from raysys.pipeline.stored import COMMANDS, current_artefacts, notices_of
from raysys.report.page import write_report
from raysys.runtime.models import require_model
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_KEPT_SECTIONS = {"sample": ("sample",), "pairs": ("sample", "extract", "ingest")}
_EXAMPLES = 3


@dataclass
class _Stages:
    workspace: Workspace
    settings: Settings
    engine: Engine
    command: str
    earlier: dict[str, Manifest]

    @cached_property
    def sample(self) -> Manifest:
        """A language model that is named for a later stage leaves an existing sample as it is."""
        made = self.earlier.get("sample")
        llm = kept_or_named(self.settings, made, self.command == "sample" or made is None)
        papers = self.workspace.require("papers", COMMANDS["papers"])
        return sample_papers(self.workspace, self.settings, papers, self.engine, llm)

    @cached_property
    def pairs(self) -> Manifest:
        if file := self.settings.extract.pairs:
            return own_pairs(self.workspace, self.settings, Path(file).expanduser().resolve())
        llm = kept_or_named(self.settings, self.earlier.get("pairs"), True)
        return extract_pairs(self.workspace, self.settings, self.sample, self.engine, llm)

    def notices(self, *later: Manifest) -> list[str]:
        if self.settings.extract.pairs:
            return notices_of(*later)
        papers = self.workspace.require("papers", COMMANDS["papers"])
        about_counts = [n for n in papers.notices if "synthetic" in n or "--counted-on" in n]
        return about_counts + notices_of(self.sample, *later)

    def others(self, names: tuple[str, ...]) -> dict[str, Llm]:
        return {name: other_llm(self.settings, name) for name in names}


def sample(workspace: Workspace, choices: Choices) -> Document:
    def work(stages: _Stages) -> Document:
        made = stages.sample
        where = {"sample": str(workspace.folder(made)), "notices": stages.notices()}
        return made.rows.model_dump() | made.summary | where

    return _run(workspace, choices, "sample", work)


def extract(workspace: Workspace, choices: Choices) -> Document:
    def work(stages: _Stages) -> Document:
        made = stages.pairs
        folder = workspace.folder(made) / "pairs"
        first = folder.read_table(next(iter(folder.sizes())), ["id", "goal", "idea"])
        own = {"pairs": str(folder), "examples": first.slice(0, _EXAMPLES).to_pylist()}
        return made.rows.model_dump() | made.summary | own | {"notices": stages.notices(made)}

    return _run(workspace, choices, "extract", work)


def pick_prompt(workspace: Workspace, choices: Choices) -> Document:
    def work(stages: _Stages) -> Document:
        settings, llm = stages.settings, named_llm(stages.settings)
        if llm is None:
            raise UserError("Prompts are tried on a language model: give --llm.")
        judges = list(stages.others(settings.pick.judges).values()) or [llm]
        made = rank_prompts(workspace, settings, stages.sample, stages.engine, llm, judges)
        own = {"papers": made.rows.kept, "details": str(workspace.folder(made))}
        return made.summary | own | {"notices": made.notices}

    return _run(workspace, choices, "pick-prompt", work)


def train_reward(workspace: Workspace, choices: Choices) -> Document:
    def work(stages: _Stages) -> Document:
        settings, trained = stages.settings, workspace.manifest("reward")
        zero_shot = stages.others(settings.evaluation.zero_shot)
        if not trained or trained.models != [settings.reward.model]:
            require_model(settings.reward.model, "--reward-model")  # before any call is paid for
        pairs = stages.pairs
        others = baselines(workspace, settings, pairs, stages.engine, zero_shot)
        if settings.calls.dry_run:
            return {}
        model = train(workspace, settings, pairs)
        tested = evaluate(workspace, settings, pairs, model, others)
        artefacts, _ = current_artefacts(workspace)
        notices = stages.notices(pairs, others, tested)
        return {
            **tested.summary,
            "baselines": others.summary["results"],
            **model.summary,
            "pairs": {key: pairs.summary[key] for key in ("source", "split", "cutoffs", "parts")},
            "model": str(workspace.folder(model)),
            "notices": notices,
            "report": write_report(workspace, artefacts, notices_of(*artefacts.values())),
        }

    return _run(workspace, choices, "train-reward", work)


def _run(
    workspace: Workspace, choices: Choices, command: str, work: Callable[[_Stages], Document]
) -> Document:
    """The sample and the pairs keep their stored settings and models, unless others are named."""
    if not choices.resolve().extract.pairs and not workspace.manifest("pairs"):
        workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        earlier = {name: made for name in _KEPT_SECTIONS if (made := workspace.manifest(name))}
        inherited: dict[str, Any] = {}
        for made in sorted(earlier.values(), key=lambda made: made.created):
            inherited |= {n: s for n, s in made.settings.items() if n in _KEPT_SECTIONS[made.name]}
        if command in ("sample", "pick-prompt") or "llm.model" in choices.overrides:
            inherited["extract"] = inherited.get("extract", {}) | {"pairs": None}
        settings = choices.resolve(inherited, over_preset=command != "sample")
        instructions_for(settings.extract.prompt, settings.extract)
        if "ingest.counted_on" in choices.overrides and not settings.extract.pairs:
            _require_counted_on(workspace, settings)
        engine = Engine(workspace, settings, command)
        return metered(engine, lambda: work(_Stages(workspace, settings, engine, command, earlier)))


def _require_counted_on(workspace: Workspace, settings: Settings) -> None:
    stored = workspace.require("papers", COMMANDS["papers"]).summary["counted_on"]
    if stored != str(settings.ingest.counted_on):
        raise UserError(
            f"The corpus's citations are taken as counted on {stored}: "
            "give --counted-on to `raysys ingest` to change that."
        )
