"""A stage is one step of the work. It is declared once, beside the code that does that work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict

from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.llm.budget.spending import UsageReport
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm, named_llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

ASKS = ("llm", "calls")
"""The settings of a stage that asks the language model of `--llm`."""
PAYS = ("llm.base_url", "calls.max_cost", "calls.dry_run")
"""The settings of a stage that may pay only for vectors."""
_ABOUT_COUNTS = (Kind.SYNTHETIC, Kind.COUNTS, Kind.PARTIAL, Kind.UNRECORDED)


class Result(Record):
    """What a command returns, and `--json` prints."""

    notices: list[Notice] = []
    usage: UsageReport | None = None
    report: str | None = None

    @classmethod
    def from_stage(cls, manifest: Manifest, **fields: Any) -> Self:
        """The artefact's summary and counts of rows, as far as this type has them, and `fields`."""
        counts: dict[str, Any] = manifest.rows.model_dump() if issubclass(cls, Rows) else {}
        return cls.model_validate(manifest.summary | counts | fields)


class SummaryResult(Result):
    """The summary of a stage that declares no result."""

    model_config = ConfigDict(extra="allow")


@dataclass(frozen=True)
class Arguments:
    """What a command is given beside settings."""

    sources: Sequence[str | Path] = ()
    add: bool = False
    drafts: Sequence[Any] = ()
    is_update: bool = False
    """Whether the sources are the corpus's own, read again."""


@dataclass(frozen=True)
class Context:
    """All that a stage may read. `context["pairs"]` is a finished stage's artefact."""

    workspace: Workspace
    settings: Settings
    client: LlmClient
    overrides: SettingsOverrides = field(default_factory=SettingsOverrides)
    arguments: Arguments = Arguments()
    targets: frozenset[str] = frozenset()
    """The stages that the command is for."""
    offered: frozenset[str] = frozenset()
    """Those, and the earlier stages whose flags it has."""
    stored: Mapping[str, Manifest] = field(default_factory=dict)
    """The workspace's artefacts as the command found them."""
    artefacts: dict[str, Manifest] = field(default_factory=dict)
    """Those of the finished stages, by the stages' names."""
    notices: list[Notice] = field(default_factory=list)
    """Checks add to these, and the command's result shows them."""

    def __getitem__(self, name: str) -> Manifest:
        return self.artefacts[name]

    def get(self, name: str) -> Manifest | None:
        return self.artefacts.get(name)

    def having(self, name: str, manifest: Manifest) -> Context:
        return replace(self, artefacts=self.artefacts | {name: manifest})

    def folder(self, name: str) -> Folder:
        return self.workspace.folder(self[name])

    def inputs(self, *names: str) -> dict[str, str]:
        """A recipe's inputs: the digests of these stages, as far as the plan has them."""
        finished = filter(None, map(self.get, names))
        return {key: value for artefact in finished for key, value in artefact.as_input().items()}

    def notices_of(self, *names: str) -> list[Notice]:
        return [notice for name in names if name in self.artefacts for notice in self[name].notices]

    def notices_about_counts(self) -> list[Notice]:
        return [notice for notice in self.notices_of("papers") if notice.kind in _ABOUT_COUNTS]

    def training_notices(self, *names: str) -> list[Notice]:
        """Of the corpus's notices, only those about its counts bear on training."""
        about_counts = self.notices_about_counts() if self.get("sample") else []
        return about_counts + self.notices_of("sample", *names)

    def llm_of(self, name: str, takes_flag: bool) -> Llm | None:
        """The model of `--llm` if the stage takes that flag, or else the one it was built with."""
        given, artefact = self.settings.llm, self.stored.get(name)
        if takes_flag and given.model:
            return named_llm(self.settings)
        if not (artefact and artefact.summary.get("llm")):
            return None
        changes = given.model_dump(exclude_defaults=True, exclude={"model"}) if takes_flag else {}
        return Llm(**artefact.summary["llm"] | changes)

    def paid_result(self, name: str) -> Manifest | None:
        """A current artefact that language models had a part in, unless `--llm none` drops it."""
        artefact = self.stored.get(name)
        if not (artefact and artefact.models) or self.settings.llm.model == "none":
            return None
        is_current = self.workspace.is_whole(artefact) and not self.workspace.is_stale(artefact)
        return artefact if is_current else None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The plan, the command's flags and its JSON all follow from this value."""

    needs: tuple[str, ...] = ()
    may_need: Mapping[str, Callable[[Context], object]] = field(default_factory=dict)
    """Stages that it needs only if their condition holds."""
    settings: tuple[str, ...] = ()
    """The sections, or dotted settings, that it reads. Its command has their flags."""
    offers: tuple[str, ...] = ()
    """Earlier stages whose flags its command has too."""
    recipe: Callable[[Context], Recipe | None]
    """Says all that decides the artefact, and changes nothing. It may give a whole, stored
    `Manifest` to say that this one stands, or None if there is nothing to build."""
    build: Callable[[Context, Recipe, Folder], Outcome]
    """Writes the artefact's files. It does not decide whether it should run."""
    result: Callable[[Context], Result] | None = None
    """What its command returns. Unset: the artefact's summary."""

    llms: Callable[[Context], Iterable[Llm | None]] = lambda _: ()
    """The language models that it would call."""
    side_by_side: bool = False
    """Whether its build only waits for Ray tasks, so that other stages may run meanwhile."""
    trained: bool = False
    """Whether it is costly to lose. A dry run never builds it."""
    in_report: bool = False
    """Whether its command writes the report again."""
    fetches: Callable[[Context], object] = lambda _: False
    """Whether its recipe has to ask a service, and so cannot be known while planning."""
    scratch: Callable[[Context, Recipe], Folder] | None = None
    """Where an unfinished build keeps its work. It is deleted once the artefact is stored."""
    price: Callable[[Context], None] | None = None
    """Estimates its calls in a dry run, when the trained stages that it needs are not built."""
    check: Callable[[Context], object] | None = None
    """Refuses, before any stage is built, a plan that cannot work."""
    check_input: Mapping[str, Callable[[Context], object]] = field(default_factory=dict)
    """Refuses an earlier stage's artefact, by that stage's name, as soon as it exists."""
    refusable: bool = False
    """Whether later stages check its new artefact before that replaces the old one."""

    def ensure(self, context: Context) -> Manifest:
        """Builds this stage alone, if it is out of date. All that it needs must be finished."""
        recipe = self.recipe(context)
        assert recipe is not None
        return context.workspace.ensure(recipe, lambda folder: self.build(context, recipe, folder))


def training_scratch(context: Context, recipe: Recipe) -> Folder:
    """The `scratch` of a stage that trains: each recipe has its own checkpoints."""
    return context.workspace.cache / f"training/{recipe.fingerprint}"
