"""The one runner: it plans a command's stages, checks the plan, and builds what is out of date."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TypeVar

from raysys.config.load import SettingsOverrides, flattened
from raysys.corpus.ingest.sources import is_fetched
from raysys.corpus.schema import PapersSummary
from raysys.errors import Abandoned, Refused, UserError
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.notices import Kind, Notice, printable
from raysys.pipeline import settings as rule
from raysys.pipeline.graph import STAGES, needs_of, upstream
from raysys.pipeline.results import DryRunResult, PlannedStage, Result
from raysys.pipeline.stage import Arguments, Run, Stage
from raysys.runtime.models import require_model
from raysys.workspace.manifest import Manifest, Recipe
from raysys.workspace.store import KEPT_FOR_GOOD, Workspace

AnyResult = TypeVar("AnyResult", bound=Result)

_MOST_REASONS = 4


class _WouldBuild(Abandoned):
    """Ends a stage where its build would start. The message is the reason for the build."""


def execute(
    command: str,
    targets: Sequence[str],
    workspace: Workspace,
    overrides: SettingsOverrides,
    arguments: Arguments,
    describe: Callable[[Run], AnyResult],
) -> AnyResult | DryRunResult:
    """Brings the targets up to date, and returns what `describe` makes of them."""
    plain = rule.for_command(command, overrides.resolve(), arguments)
    needs_corpus = not (arguments.sources or plain.extract.pairs or workspace.has("pairs"))
    if needs_corpus or (arguments.add and workspace.has("papers")):
        workspace.require("papers", STAGES["papers"].command)  # a mistyped -w leaves no folder
    with workspace.writing(), ExitStack() as stack:
        stored = rule.stored_for(command, targets, workspace, overrides)
        choices = rule.choices_of(workspace)
        kept = rule.kept_values(overrides, stored, choices, rule.own_stages(command, targets))
        settings = rule.for_command(command, overrides.resolve(kept, choices.preset), arguments)
        client = stack.enter_context(LlmClient(workspace, settings, command).open())
        run = Run(command, workspace, overrides, arguments, settings, client, stored, [])
        run.settings = rule.with_tuned_fame(run, kept, choices.preset)
        for notice in rule.overruled(overrides, choices):
            _announce(run, notice)
        runner = Runner(run, upstream(targets, run))
        if settings.calls.dry_run and command != "ingest":
            return runner.dry_run()
        is_finished = False
        try:
            runner.build()
            is_finished = True
        finally:
            rule.store_choices(run, choices, is_finished)
        result = describe(run)
        result.notices = list(dict.fromkeys([*result.notices, *run.notices]))
        if command != "ingest":
            result.usage = client.finish()
        return result


class Runner:
    def __init__(self, run: Run, plan: list[Stage]) -> None:
        """Finds which stages are up to date. It builds nothing."""
        self._run, self._plan = run, plan
        self._pending: dict[str, str] = {}
        """The stages that may have to be built, and why."""
        run.accept, run.workspace.before_build = self._accept, _refuse_to_build
        fetches = any(map(is_fetched, run.arguments.sources)) or run.settings.signals.counts_from
        try:
            for stage in plan:
                if waiting := [n for n in needs_of(stage, run) if n in self._pending]:
                    self._pending[stage.name] = f"it rests on {waiting[0]}"
                elif stage.name == "papers" and run.arguments.sources and fetches:
                    self._pending[stage.name] = "its sources are fetched"
                else:
                    try:
                        self._finish(stage)
                    except _WouldBuild as reason:
                        self._pending[stage.name] = str(reason)
        finally:
            run.workspace.before_build = self._say_what_is_replaced

    def build(self) -> None:
        """Every pending stage is checked before the first is built."""
        run, stages = self._run, self._pending_stages()
        for made in list(run.built.values()):
            self._inspect(made)
        for stage in stages:
            if stage.check:
                stage.check(run)
        for stage in stages:
            self._check_llms(stage)
        with ExitStack() as running:
            waits: dict[str, Callable[[], None]] = {}
            for stage in self._plan:
                if stage.name in self._pending:
                    self._start_later_stages(running, waits)
                    self._build(stage, waits.get(stage.name))
                if after := run.arguments.after.get(stage.name):
                    after(run)

    def _start_later_stages(self, running: ExitStack, waits: dict[str, Callable[[], None]]) -> None:
        """Gives a head start to each that can take one, once all that it needs is built."""
        for stage in self._pending_stages()[1:]:
            is_ready = self._pending.keys().isdisjoint(needs_of(stage, self._run))
            if not (stage.head_start and is_ready) or stage.name in waits:
                continue
            if started := stage.head_start(self._run):
                waits[stage.name] = running.enter_context(started)

    def _build(self, stage: Stage, wait: Callable[[], None] | None) -> None:
        if wait:
            wait()
        self._finish(stage)
        del self._pending[stage.name]
        if stage.name in self._run.built:
            self._inspect(self._run[stage.name])

    def dry_run(self) -> DryRunResult:
        """Builds only the untrained stages that the prices depend on, and replaces nothing."""
        run, stages, wanted = self._run, self._pending_stages(), set()
        for stage in reversed(stages):
            if not stage.trained and (stage.name in wanted or any(stage.llms(run))):
                wanted |= {stage.name, *needs_of(stage, run)}
        for made in list(run.built.values()):
            self._inspect(made)
        why, run.workspace.before_build = dict(self._pending), lambda *_: None
        with run.workspace.rehearsing() as thrown_away:
            for stage in (own for own in stages if own.name in wanted and not own.trained):
                lacking = [name for name in needs_of(stage, run) if name in self._pending]
                with suppress(DryRun):
                    if not lacking:
                        self._finish(stage)
                        del self._pending[stage.name]
                    elif stage.price and all(STAGES[name].trained for name in lacking):
                        stage.price(run)
        why = {name: why[name] for name in why if name in self._pending or name in thrown_away}
        plan = [
            PlannedStage(name=s.name, build=s.name in why, why=why.get(s.name)) for s in self._plan
        ]
        return DryRunResult.of_calls(run.client.estimates, run.notices, plan)

    def _pending_stages(self) -> list[Stage]:
        return list(map(STAGES.__getitem__, self._pending))

    def _finish(self, stage: Stage) -> None:
        if made := stage.build(self._run):
            self._run.built[stage.name] = made

    def _inspect(self, made: Manifest) -> None:
        view = replace(self._run, built=self._run.built | {made.name: made})
        for stage in self._pending_stages():
            if check := stage.check_input.get(made.name):
                check(view)

    def _accept(self, made: Manifest) -> None:
        try:
            self._inspect(made)
        except UserError as error:
            raise Refused(str(error)) from error

    def _check_llms(self, stage: Stage) -> None:
        """A late stage's missing key, price or model is refused before hours of training."""
        if any(
            own.trained and own.name in self._pending for own in upstream([stage.name], self._run)
        ):
            for llm in filter(None, stage.llms(self._run)):
                self._run.client.terms(llm)
                llm.key() if llm.is_served else require_model(llm.name, "--llm or --judge")

    def _say_what_is_replaced(self, recipe: Recipe, old: Manifest | None) -> None:
        workspace = self._run.workspace
        if old is None and workspace.has(recipe.name):
            message = (
                f"Building {recipe.name} again, since its manifest is damaged. If a language model "
                "had a part in it, name that model again: its answers are kept."
            )
            _announce(self._run, Notice(Kind.STALE, message))
        elif old and recipe.name == "papers":
            if not self._run.arguments.add and not old.inputs.items() <= recipe.inputs.items():
                sources = ", ".join(PapersSummary.of(old).sources[:_MOST_REASONS])
                message = (
                    f"This replaces the corpus of {old.rows.kept:,} papers from {sources}, and "
                    "makes what was built on it stale. `ingest --add` or another -w would keep it."
                )
                _announce(self._run, Notice(Kind.SETTINGS, message))
        elif old and (old.models or (recipe.name in STAGES and STAGES[recipe.name].trained)):
            message = f"Building {recipe.name} again, since {_reason(recipe, old)}."
            if recipe.name in KEPT_FOR_GOOD:
                message += f" The one that it replaces stays in {workspace.folder(old)}."
            _announce(self._run, Notice(Kind.STALE, message))


def _announce(run: Run, notice: Notice) -> None:
    """Says it now, while the user can still stop the command, and again with the result."""
    print(f"Note: {printable(notice)}", file=sys.stderr)
    run.notices.append(notice)


def _refuse_to_build(recipe: Recipe, old: Manifest | None) -> None:
    raise _WouldBuild(_reason(recipe, old) if old else "it is missing")


def _reason(recipe: Recipe, old: Manifest) -> str:
    then, now = flattened(old.settings), flattened(recipe.settings)
    changed = [key for key in then | now if then.get(key) != now.get(key)]
    reasons = [
        f"{k} was {then.get(k)!r:.60} and is now {now.get(k)!r:.60}" for k in changed if "." in k
    ]
    inputs = [
        key for key in old.inputs | recipe.inputs if old.inputs.get(key) != recipe.inputs.get(key)
    ]
    others = [k.removeprefix("source:") if ":" in k else k.partition(".")[0] for k in inputs]
    reasons += [f"{name} changed" for name in others or [k for k in changed if not reasons]]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"{len(reasons) - _MOST_REASONS} more things changed"]
    if old.revision != recipe.revision:
        return "this release computes it differently"
    return "; ".join(reasons) or "its files are damaged, or failed calls are to be tried again"
