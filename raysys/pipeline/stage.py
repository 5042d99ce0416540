"""What a stage declares about itself, and what it is given to build with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` and `status` read the graph, and must stay quick
    from raysys.config.load import SettingsOverrides
    from raysys.config.settings import Settings
    from raysys.corpus.drafts import Draft
    from raysys.llm.client import LlmClient
    from raysys.llm.specs import Llm
    from raysys.notices import Notice
    from raysys.workspace.manifest import Manifest
    from raysys.workspace.store import Workspace


@dataclass(frozen=True)
class Arguments:
    """What a command is given beside settings."""

    sources: Sequence[str | Path] = ()
    add: bool = False
    drafts: Sequence[Draft] = ()
    graphml: Path | None = None
    after: Mapping[str, Callable[[Run], None]] = field(default_factory=dict)
    """What to do as soon as a stage is up to date, by its name."""


@dataclass
class Run:
    """One command's state. `run["pairs"]` reads a finished stage, and never starts one."""

    command: str
    workspace: Workspace
    overrides: SettingsOverrides
    arguments: Arguments
    settings: Settings
    client: LlmClient
    stored: Mapping[str, Manifest]
    """The artefacts whose settings and language models this command keeps."""
    notices: list[Notice]
    built: dict[str, Manifest] = field(default_factory=dict)
    accept: Callable[[Manifest], None] = lambda _: None
    """Lets later stages refuse a new artefact before it replaces the old one."""

    def __getitem__(self, name: str) -> Manifest:
        return self.built[name]


@dataclass(frozen=True)
class Stage:
    name: str
    """The artefact that it makes."""
    build: Callable[[Run], Manifest | None]
    """Calls `Workspace.ensure`, which builds only if the recipe has changed."""
    command: str
    """The command line that builds it, after `raysys`."""
    needs: tuple[str, ...] = ()
    may_need: Mapping[str, Callable[[Run], object]] = field(default_factory=dict)
    """Stages that it needs only if their condition holds."""
    settings: tuple[str, ...] = ()
    """Sections that its recipe records, and so later commands keep."""
    single_settings: Mapping[str, str] = field(default_factory=dict)
    """Recipe keys that record one setting each, with that setting's dotted name."""
    trained: bool = False
    """Whether it is costly to lose. A dry run never builds it."""
    llms: Callable[[Run], Iterable[Llm | None]] = lambda _: ()
    """The language models that it would call."""
    price: Callable[[Run], None] | None = None
    """Estimates its calls in a dry run, when the stages that it needs are not built."""
    check: Callable[[Run], object] | None = None
    """Refuses, before any stage is built, a plan that cannot work."""
    check_input: Mapping[str, Callable[[Run], object]] = field(default_factory=dict)
    """Refuses an earlier stage's result, by that stage's name, as soon as it exists."""
    head_start: Callable[[Run], AbstractContextManager[Callable[[], None]] | None] | None = None
    """Starts its work on Ray while earlier stages are built, and gives a function that waits."""
    group: str | None = None
    """`status` lists a group's stages once one of them is begun."""
    part_of: str | None = None
    """A listed stage that `status` counts this one as a part of."""
    also_makes: tuple[str, ...] = ()
    """Artefacts that its build stores on the way."""
