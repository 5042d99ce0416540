"""FAME starts from the sweep's winner, unless the sweep has seen papers that are to be tested."""

from collections.abc import Iterable
from typing import NamedTuple

from raysys.config.settings import Settings
from raysys.forecast.inputs import windows_of
from raysys.forecast.models import method_named
from raysys.notices import Kind, Notice
from raysys.stage import Context


class Tuned(NamedTuple):
    settings: Settings
    notices: list[Notice]


def tuned(context: Context, forecasters: Iterable[str], is_tested: bool) -> Tuned:
    """The winner changes no setting that this command names, or that has changed since."""
    settings, sweep = context.settings, context.workspace.manifest("sweep")
    if not sweep or not any("fame" in method_named(name).sections for name in forecasters):
        return Tuned(settings, [])
    first_unseen = sweep.summary["windows"][0]["cutoff"]
    if context.workspace.is_stale(sweep):
        message = "FAME is untuned: the sweep is older than the corpus."
    elif is_tested and windows_of(context)[0].label < first_unseen:
        message = (
            f"FAME is untuned in this test: the sweep has seen the papers up to {first_unseen}."
        )
    else:
        start, named = sweep.settings["fame"], context.overrides.named
        changes = {
            key: value
            for key, value in sweep.summary["changed"].items()
            if getattr(settings.fame, key) == start[key] and f"fame.{key}" not in named
        }
        if not changes and sweep.summary["changed"]:
            return Tuned(settings, [])
        settings = settings.model_copy(update={"fame": settings.fame.model_copy(update=changes)})
        message = "FAME starts from the settings that `raysys sweep` chose."
    return Tuned(settings, [Notice(Kind.SETTINGS, message)])
