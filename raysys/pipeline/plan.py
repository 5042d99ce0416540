"""Which of a command's stages are out of date, and why. Planning changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from raysys.config.load import flattened
from raysys.errors import UserError
from raysys.pipeline.catalogue import STAGES, needs_of, stage_named, upstream
from raysys.stage import Context
from raysys.workspace.manifest import Manifest, Recipe
from raysys.workspace.store import KEPT_FOR_GOOD

_MOST_REASONS = 4


@dataclass
class Plan:
    current: dict[str, Manifest] = field(default_factory=dict)
    """The artefacts of the stages that are up to date."""
    pending: dict[str, str] = field(default_factory=dict)
    """The stages that may have to be built, in order, each with the reason."""
    changed_settings: dict[str, list[str]] = field(default_factory=dict)
    """Of the pending stages that are out of date for nothing but their settings."""


def make_plan(context: Context, names: Sequence[str]) -> Plan:
    """A stage's recipe is known only once all that it needs is up to date."""
    plan, context = Plan(), replace(context, artefacts=dict(context.artefacts))
    for name in names:
        stage = stage_named(name)
        if waiting := [need for need in needs_of(name, context) if need in plan.pending]:
            plan.pending[name] = f"it rests on {STAGES[waiting[0]].part_of or waiting[0]}"
        elif stage.fetches(context):
            plan.pending[name] = "it asks a service"
        elif recipe := stage.recipe(context):
            old = context.workspace.manifest(recipe.name)
            if artefact := current_artefact(context, name, recipe):
                plan.current[name] = context.artefacts[name] = artefact
            else:
                plan.pending[name] = why_out_of_date(recipe, old)
                if old and not context.workspace.is_stale(old):
                    plan.changed_settings[name] = list(_changed_settings(recipe, old))
    return plan


def current_artefact(context: Context, name: str, recipe: Recipe) -> Manifest | None:
    """The stored artefact, if it is what the stage's recipe asks for."""
    if isinstance(recipe, Manifest):
        return recipe
    retries = context.settings.calls.retry_failed and any(stage_named(name).llms(context))
    return context.workspace.current(recipe, retries)


def refuse_unasked_training(context: Context, plan: Plan) -> None:
    """Settings that an earlier command left must not cost this one hours of training."""
    if context.overrides.preset:
        return
    asked = {STAGES[target].command for target in context.targets}
    unnamed = [
        name
        for name, keys in plan.changed_settings.items()
        if keys and STAGES[name].command not in asked and context.overrides.named.isdisjoint(keys)
    ]
    for trained in plan.pending:
        artefact, command = context.stored.get(trained), STAGES[trained].command
        if trained not in KEPT_FOR_GOOD or not artefact or command in asked:
            continue
        causes = [name for name in upstream([trained], context) if name in unnamed]
        if causes and not context.workspace.is_stale(artefact):
            raise UserError(
                f"The workspace's settings would train {trained} again, since "
                f"{plan.pending[causes[0]]}: run `raysys {command}` first, or name the preset or "
                "the values that it was trained with."
            )


def why_out_of_date(recipe: Recipe, old: Manifest | None) -> str:
    if old is None:
        return "it is missing"
    if old.revision != recipe.revision:
        return "this release computes it differently"
    reasons = list(_changed_settings(recipe, old).values())
    inputs = _differing(old.inputs, recipe.inputs)
    reasons += [f"{_input_name(key)} changed" for key in inputs]
    if not reasons:
        keys = _differing(flattened(old.settings), flattened(recipe.settings))
        reasons = [f"{key} changed" for key in keys]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"{len(reasons) - _MOST_REASONS} more things changed"]
    return "; ".join(reasons) or "its files are damaged, or failed calls are to be tried again"


def _changed_settings(recipe: Recipe, old: Manifest) -> dict[str, str]:
    """How each has changed, by dotted name. A key with no dot is a digest, and not a setting."""
    then, now = flattened(old.settings), flattened(recipe.settings)
    return {
        key: f"{key} was {then.get(key)!r:.60} and is now {now.get(key)!r:.60}"
        for key in _differing(then, now)
        if "." in key
    }


def _differing(then: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]


def _input_name(key: str) -> str:
    if key.startswith("source:"):
        return key.removeprefix("source:")
    return key.partition(".")[0]  # as in papers.text
