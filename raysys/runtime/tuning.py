"""Trials on Ray Tune: a grid, or a search by Optuna that stops the trials that fall behind.

Tune's own state is pickled, so it is thrown away: an objective must cache what it has paid for.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from raysys.errors import UserError
from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder

Params = dict[str, int | float | None]
Objective = Callable[[Params], Iterator[float]]
"""Yields a trial's score after each step. Higher is better."""

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # else Ctrl-C returns part of the results as if whole
}
_RESTARTS, _GRACE_STEPS, _BATCH = 2, 2, 8


class Trial(NamedTuple):
    params: Params
    steps: int
    score: float
    early_score: float
    """The score after the first steps, before which no trial is stopped."""


def grid_search(
    objective: Objective, grid: list[Params], scratch: Folder, label: str
) -> list[Trial]:
    from ray import tune

    return _tune(objective, len(grid), scratch, label, {"params": tune.grid_search(grid)})


def optuna_search(
    objective: Objective,
    choices: Mapping[str, Sequence[Any]],
    start: Trial,
    trials: int,
    steps: int,
    seed: int,
    scratch: Folder,
    label: str,
) -> list[Trial]:
    """Searches `choices` with Optuna's TPE sampler, which is first told how `start` did.

    The sampler hears only early scores, a whole batch at a time. So what it suggests does not
    depend on the order in which trials finish, and a search that is run again is the same search.
    """
    import optuna
    from optuna.distributions import CategoricalDistribution
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search import ConcurrencyLimiter
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    point = {f"params/{name}": start.params[name] for name in choices}
    offered = (tuple(dict.fromkeys([*choices[name], start.params[name]])) for name in choices)
    space: dict[str, Any] = dict(zip(point, map(CategoricalDistribution, offered), strict=True))
    sampler = optuna.samplers.TPESampler(n_startup_trials=_BATCH, seed=seed % 2**32)
    searcher = OptunaSearch(space, "early_score", "max", sampler=sampler)
    searcher.add_evaluated_point(point, start.early_score)
    batched = ConcurrencyLimiter(searcher, max(_BATCH, trials // _BATCH), batch=True)
    grace = min(_GRACE_STEPS, steps)
    halving = ASHAScheduler(
        metric="score", mode="max", max_t=steps, grace_period=grace, reduction_factor=2
    )
    options = {"num_samples": trials, "search_alg": batched, "scheduler": halving}
    return _tune(objective, trials, scratch, label, None, **options)


def _tune(
    objective: Objective, trials: int, scratch: Folder, label: str, space: Any, **options: Any
) -> list[Trial]:
    os.environ.update(_ENVIRONMENT)
    from ray import tune

    with native_logs_in_a_file(), progress(label, trials) as advance, worker_errors():

        class Count(tune.Callback):
            def __init__(self, advance: Callable[[float], object]) -> None:
                self._advance = advance

            def __getstate__(self) -> dict[str, Any]:
                return {}  # Tune pickles its callbacks, and a progress bar holds a stream

            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                self._advance(1)

        tuner = tune.Tuner(
            tune.with_parameters(_report_steps, objective=objective),
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True, **options),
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
    reports = [results[place].metrics or {} for place in range(len(results))]
    if sum("score" in report for report in reports) < trials:
        raise UserError("The sweep was interrupted: run it again to resume.")
    return [Trial(r["config"]["params"], r["steps"], r["score"], r["early_score"]) for r in reports]


def _report_steps(config: dict[str, Params], objective: Objective) -> None:
    from ray import tune

    for steps, score in enumerate(objective(config["params"]), 1):
        if steps <= _GRACE_STEPS:
            early_score = score
        tune.report({"steps": steps, "score": score, "early_score": early_score})
