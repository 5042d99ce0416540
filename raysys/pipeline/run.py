"""The one runner: it checks a command's plan, and gives every ready stage to Ray."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from raysys.corpus.schema import PapersSummary
from raysys.errors import Refused, UserError
from raysys.llm.budget.estimates import DryRun
from raysys.llm.specs import Llm, named_llm
from raysys.notices import Kind, Notice, wrapped
from raysys.pipeline.catalogue import needs_of, stage_named, upstream
from raysys.pipeline.plan import (
    current_artefact,
    make_plan,
    refuse_unasked_training,
    why_out_of_date,
)
from raysys.pipeline.results import DryRunResult, PlannedStage
from raysys.runtime.cluster import connect
from raysys.runtime.dashboard import showing_stage
from raysys.runtime.models import require_model
from raysys.runtime.tasks import stop_signal
from raysys.stage import Context
from raysys.workspace.attempts import forget_attempt
from raysys.workspace.manifest import Manifest, Recipe
from raysys.workspace.store import KEPT_FOR_GOOD

Callbacks = Mapping[str, Callable[[Context], None]]

_MOST_SOURCES_NAMED = 4


class Runner:
    def __init__(self, context: Context, names: list[str]) -> None:
        """Plans the stages, which are in order. It builds nothing."""
        self._context, self._names = context, names
        self._plan = make_plan(context, names)
        self._pending = dict(self._plan.pending)
        context.artefacts.update(self._plan.current)
        context.client.unnamed |= self._unnamed_models()

    def build(self, remember_settings: Callable[[], None], after: Callbacks) -> None:
        """Every pending stage is checked before the first is built.

        `after` says what to do as soon as a stage is up to date, by its name.
        """
        self._check()
        for name, current in self._plan.current.items():
            forget_attempt(self._context.workspace.root / current.name)
            if name in after:
                after[name](self._context)
        stop = threading.Event()
        with ThreadPoolExecutor(len(self._names), "stage") as threads:
            try:
                for name in self._schedule(threads, stop):
                    if artefact := self._context.get(name):
                        self._check_inputs(self._context, name)
                    if artefact and artefact.name != "papers":
                        remember_settings()  # now, since a kill may come before the end
                    if name in after:
                        after[name](self._context)
            finally:
                stop.set()
        remember_settings()

    def _schedule(self, threads: ThreadPoolExecutor, stop: threading.Event) -> Iterator[str]:
        """Builds the pending stages, and names each as it ends.

        Those that only wait for Ray tasks run side by side, each in a thread.
        Those that fetch, pay or train take turns in the main thread, where Ctrl-C reaches them.
        """
        context, running = self._context, dict[str, Future[Manifest | None]]()
        variables = copy_context()
        variables.run(stop_signal.set, stop)
        while self._pending:
            ready = [name for name in self._ready() if name not in running]
            on_ray = [name for name in ready if stage_named(name).side_by_side]
            if on_ray and not running:  # here, since Ray ends with the thread that started it
                connect(context.settings.ray, context.workspace.root)
            for name in on_ray:
                if not self._llms(name):
                    running[name] = threads.submit(variables.copy().run, self._ensure, name)
            in_turn = [name for name in ready if name not in running]
            if running:  # training reserves the whole cluster, and would time out waiting for it
                in_turn = [name for name in in_turn if not stage_named(name).trained]
            ended = wait(running.values(), 0 if in_turn else None, FIRST_COMPLETED).done
            if ended:
                name = next(name for name in running if running[name] in ended)
                artefact = running.pop(name).result()
            else:
                name, artefact = in_turn[0], self._ensure(in_turn[0])
            self._finish(name, artefact)
            yield name

    def dry_run(self) -> DryRunResult:
        """Builds only the untrained stages that the prices depend on, and replaces nothing."""
        context, wanted = self._context, set()
        for name in reversed(self._pending):
            if not stage_named(name).trained and (name in wanted or self._llms(name)):
                wanted |= {name, *needs_of(name, context)}
        self._check_inputs(context, *self._plan.current)
        with context.workspace.rehearsing() as thrown_away:
            for name in self._plan.pending:
                if name in wanted and not stage_named(name).trained:
                    with suppress(DryRun):
                        self._rehearse(name)
        reasons = {
            name: reason
            for name, reason in self._plan.pending.items()
            if name in self._pending
            or (name in context.artefacts and context[name].name in thrown_away)
        }
        if "ingested" in reasons:  # both make the one artefact that users know
            reasons["papers"] = reasons["ingested"]
        shown = [name for name in self._names if name != "ingested" or "papers" not in self._names]
        plan = [PlannedStage(name=n, build=n in reasons, why=reasons.get(n)) for n in shown]
        return DryRunResult.of_calls(context.client.estimates, context.notices, plan)

    def _rehearse(self, name: str) -> None:
        context, price = self._context, stage_named(name).price
        lacking = [need for need in needs_of(name, context) if need in self._pending]
        if not lacking:
            if stage_named(name).side_by_side:
                connect(context.settings.ray, context.workspace.root)
            self._finish(name, self._ensure(name))
        elif price and all(stage_named(need).trained for need in lacking):
            price(context)

    def _ready(self) -> list[str]:
        waiting = self._pending.keys()
        return [name for name in waiting if waiting.isdisjoint(needs_of(name, self._context))]

    def _ensure(self, name: str) -> Manifest | None:
        """The stage's artefact. It may be current after all, now that its inputs are known."""
        context, stage = self._context, stage_named(name)
        recipe = stage.recipe(context)
        if recipe is None:
            return None
        if artefact := current_artefact(context, name, recipe):
            forget_attempt(context.workspace.root / recipe.name)
            return artefact
        if not context.settings.calls.dry_run and (notice := _replacement(context, name, recipe)):
            announce(context, notice)
        accept = partial(self._accept, name) if stage.refusable else None
        scratch = stage.scratch(context, recipe) if stage.scratch else None
        build = partial(stage.build, context, recipe)
        with showing_stage(recipe.name):
            return context.workspace.build(recipe, build, accept, scratch)

    def _finish(self, name: str, artefact: Manifest | None) -> None:
        del self._pending[name]
        if artefact:
            self._context.artefacts[name] = artefact

    def _check(self) -> None:
        context = self._context
        refuse_unasked_training(context, self._plan)
        self._check_inputs(context, *self._plan.current)
        for name in self._pending:
            if check := stage_named(name).check:
                check(context)
        for name in self._pending:  # a missing key, price or model, before hours of training
            earlier = self._pending.keys() & upstream([name], context)
            if any(stage_named(need).trained for need in earlier):
                for llm in self._llms(name):
                    context.client.terms(llm)
                    llm.key() if llm.is_served else require_model(llm.name, "--llm or --judge")

    def _check_inputs(self, context: Context, *finished: str) -> None:
        for name in self._pending:
            for need, check in stage_named(name).check_input.items():
                if need in finished:
                    check(context)

    def _accept(self, name: str, artefact: Manifest) -> None:
        """Tries the new artefact on later stages, and on the stage that passes it on to them."""
        context = self._context.having(name, artefact)
        readers = [later for later in self._pending if needs_of(later, context) == [name]]
        passed_on = make_plan(context, readers).current
        context.artefacts.update(passed_on)
        try:
            self._check_inputs(context, name, *passed_on)
        except UserError as error:
            raise Refused(str(error)) from error

    def _llms(self, name: str, context: Context | None = None) -> list[Llm]:
        return list(filter(None, stage_named(name).llms(context or self._context)))

    def _unnamed_models(self) -> set[str]:
        """The models that would be called only because the workspace remembers them."""
        context = self._context
        afresh = replace(context, settings=context.overrides.resolve(), stored={})
        called = {llm.model for name in self._names for llm in self._llms(name)}
        named = {llm.model for name in self._names for llm in self._llms(name, afresh)}
        if called - named and (llm := named_llm(context.settings)):
            named.add(llm.model)
        return called - named


def announce(context: Context, notice: Notice) -> None:
    """Says it now, while the user can still stop the command. The result's JSON has it too."""
    print(wrapped(f"Note: {notice}"), file=sys.stderr)
    notice.is_announced = True
    context.notices.append(notice)


def _replacement(context: Context, name: str, recipe: Recipe) -> Notice | None:
    """Tells of a build that replaces the corpus, or something that was trained or paid for."""
    workspace = context.workspace
    old = workspace.manifest(recipe.name)
    if old is None and workspace.has(recipe.name):
        message = (
            f"Building {recipe.name} again, since its manifest is damaged. If a language model "
            "had a part in it, name that model again: its answers are kept."
        )
        return Notice(Kind.STALE, message)
    if old is None:
        return None
    if recipe.name == "papers":
        is_update = context.arguments.add or context.arguments.is_update
        if is_update or old.inputs.items() <= recipe.inputs.items():
            return None
        sources = ", ".join(PapersSummary.of(old).sources[:_MOST_SOURCES_NAMED])
        message = (
            f"This replaces the corpus of {old.rows.kept:,} papers from {sources}, and "
            "makes what was built on it stale. `ingest --add` or another -w would keep it."
        )
        return Notice(Kind.SETTINGS, message)
    if not (old.models or stage_named(name).trained):
        return None
    message = f"Building {name} again, since {why_out_of_date(recipe, old)}."
    if name in KEPT_FOR_GOOD:
        message += f" The one that it replaces stays in {workspace.folder(old)}."
    return Notice(Kind.STALE, message)
