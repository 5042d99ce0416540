"""The sweep that chose `fame`'s defaults: one setting for several corpora.

python -m benchmarks.fame_sweep WORKSPACE:CUTOFFS[:known] ...

Each workspace has papers, vectors and a graph. The windows of 12 months after the cutoffs are
tuned on, so give none that is reported. `known` learns from the citations made by each cutoff.
"""

import sys

from benchmarks.windows import backtest_of
from raysys.study.sweep import search

START = {
    "spine_weight": 0.2,
    "inspiration_weight": 0.1,
    "vanguard_weight": 0.7,
    "topics": 2,
    "half_life_years": 4.0,
    "pace": 0.06,
    "softness": 1.0,
    "align_margin": 0.25,
    "dropout": 0.3,
    "learning_rate": 5e-3,
    "weight_decay": 10.0,
    "steps": 80,
    "hidden_dim": 128,
}


def main(*tests: str) -> None:
    in_order = {"cpus": 1}  # which trials stop early depends on the order in which they finish
    sections = {"fame": START, "sweep": {"divisions": 2}, "ray": in_order}
    backtests = [backtest_of(test, **sections) for test in tests]
    grid, best, searched = search([(test, test.windows[::-1]) for test in backtests], ())
    for trial in (*grid, *searched):
        print(f"{trial.score:.3f} after {trial.steps} windows: {trial.params}")
    print(f"The winner, at {best.score:.3f}: {best.params}")


if __name__ == "__main__":
    main(*sys.argv[1:])
