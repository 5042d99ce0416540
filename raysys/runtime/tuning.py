"""Trying candidates on Ray Tune, a step at a time, and stopping those that fall behind."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from raysys.errors import UserError
from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder

Trial = Callable[[int], Iterator[float]]
"""Given a candidate's number, yields its merit after each step. Higher is better."""

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # else Ctrl-C returns part of the results as if whole
}
_RESTARTS = 2


def try_all(
    trial: Trial, candidates: int, steps: int, stop_early: bool, scratch: Folder, label: str
) -> list[tuple[float, int]]:
    """Each candidate's last merit, and how many steps it took.

    Tune's own state is pickled, so it is thrown away: `trial` must keep what it has paid for.
    """
    os.environ.update(_ENVIRONMENT)
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    halving = ASHAScheduler(max_t=steps, grace_period=min(2, steps), reduction_factor=2)
    with native_logs_in_a_file(), progress(label, candidates) as advance, worker_errors():

        class Count(tune.Callback):
            def __init__(self, advance: Callable[[float], object]) -> None:
                self._advance = advance

            def __getstate__(self) -> dict[str, Any]:
                return {}  # Tune pickles its callbacks, and a progress bar holds a stream

            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                self._advance(1)

        tuner = tune.Tuner(
            tune.with_parameters(_report_steps, trial=trial),
            param_space={"candidate": tune.grid_search(range(candidates))},
            tune_config=tune.TuneConfig(
                metric="merit",
                mode="max",
                scheduler=halving if stop_early else None,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                failure_config=tune.FailureConfig(max_failures=_RESTARTS),
                callbacks=[Count(advance)],
                verbose=0,
            ),
        )
        try:
            results = tuner.fit()
        finally:
            scratch.remove()
        for error in results.errors:
            raise error
    last = [results[place].metrics or {} for place in range(len(results))]
    found = {m["candidate"]: (m["merit"], m["steps"]) for m in last if "merit" in m}
    if len(found) < candidates:
        raise UserError("The sweep was interrupted: run it again to resume.")
    return [found[number] for number in range(candidates)]


def _report_steps(config: dict[str, int], trial: Trial) -> None:
    from ray import tune

    for steps, merit in enumerate(trial(config["candidate"]), 1):
        tune.report({"merit": merit, "steps": steps, **config})
