"""The commands `sweep` and `study`."""

from raysys.config.load import SettingsOverrides
from raysys.errors import UserError
from raysys.pipeline.forecasting import refresh_report
from raysys.pipeline.stages import Document, Stages, resume
from raysys.pipeline.stored import notices_of
from raysys.study import study as experiments
from raysys.study import sweep as tuning
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace


def sweep(workspace: Workspace, choices: SettingsOverrides) -> Document:
    fixed = [key.removeprefix("fame.") for key in choices.overrides if key.startswith("fame.")]

    def work(stages: Stages) -> Document:
        tuning.tuning_windows(stages.corpus.calendar, stages.windows(), stages.settings)
        bench = stages.bench(["fame"])
        if stages.settings.calls.dry_run:
            return {}
        made = tuning.sweep(bench, fixed)
        return _document(stages, made) | {"config": f"{workspace.folder(made)}/{tuning.BEST_FILE}"}

    return resume(workspace, choices, "sweep", work)


def study(workspace: Workspace, choices: SettingsOverrides) -> Document:
    def work(stages: Stages) -> Document:
        options = stages.settings.study
        if options.rating_columns and not options.ratings:
            raise UserError("--rating names a column of the ratings file: give --ratings FILE.")
        ratings = experiments.ratings_for(stages.corpus, options)
        bench = stages.bench(["fame"])
        if stages.settings.calls.dry_run:
            return {}
        return _document(stages, experiments.study(bench, ratings))

    return resume(workspace, choices, "study", work)


def _document(stages: Stages, made: Manifest) -> Document:
    notices = notices_of(stages.corpus.papers, made) + stages.notices
    return made.summary | {"notices": notices, "report": refresh_report(stages.corpus.workspace)}
