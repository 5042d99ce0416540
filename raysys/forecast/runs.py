"""One forecaster, window and seed. A fitted run is a Ray task, and its scores are cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.field import Field
from raysys.forecast.forecasters import Method
from raysys.forecast.impact import Floats
from raysys.forecast.windows import Window
from raysys.runtime.cluster import connect
from raysys.runtime.running import gather
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace


@dataclass(frozen=True)
class Run:
    method: Method
    window: Window
    seed: int
    identity: str

    @property
    def file(self) -> str:
        return (
            f"{digest([self.identity, self.window.label, self.window.months, self.seed])}.parquet"
        )

    def scores(self, field: Field, settings: Settings) -> Floats:
        history = field.history(self.window.training(field.calendar), settings.impact)
        model = self.method.forecaster.fit(history, settings, self.seed)
        return self.method.forecaster.predict(model, field.papers(self.window.test(field.calendar)))


def fitted_scores(
    runs: Sequence[Run], workspace: Workspace, settings: Settings, field: Callable[[], Field]
) -> dict[Run, Floats]:
    cache = workspace.cache / "backtest"
    finished = cache.sizes()
    if pending := [run for run in dict.fromkeys(runs) if run.file not in finished]:
        connect(settings.ray, workspace.root)
        _spread(pending, field(), settings, cache)
    return {run: cache.read_table(run.file)["score"].to_numpy() for run in runs}


def _spread(runs: list[Run], field: Field, settings: Settings, cache: Folder) -> None:
    import ray

    task, shared = ray.remote(_store), ray.put(field)
    del field
    tasks = []
    for run in runs:
        named = task.options(name=f"{run.method.name} at {run.window.label}")
        tasks.append(named.remote(run, shared, settings, cache))
    gather(tasks, "Backtesting")


def _store(run: Run, field: Field, settings: Settings, cache: Folder) -> None:
    cache.write_table(run.file, pa.table({"score": run.scores(field, settings)}))
