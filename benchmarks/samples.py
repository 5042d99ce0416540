"""What the default forecaster loses by learning from a sample, on the same test papers.

python -m benchmarks.samples WORKSPACE [PAPERS]

The workspace is that of a finished `forecast`. Three samples are drawn before each cutoff.
"""

import sys

import numpy as np

from benchmarks.stored import stored_backtest
from raysys.forecast.backtest.evaluator import ForecasterScores, WindowScores
from raysys.forecast.models import stack

_DRAWS = 3


def main(location: str, size: str = "5000") -> None:
    backtest = stored_backtest(location)
    field, settings, evaluator = backtest.field(), backtest.settings, backtest.evaluator
    for run, table in backtest.tables(["default"], "Backtesting")["default"].items():
        earlier, test = run.window.training(field.calendar), run.window.test(field.calendar)
        papers, scores = field.papers(test), []
        for seed in range(_DRAWS):
            drawn = np.random.default_rng(seed).permutation(np.flatnonzero(earlier))[: int(size)]
            history = field.history(np.isin(np.arange(len(earlier)), drawn), settings.impact)
            scores.append(stack.predict(stack.fit(history, settings, 0), papers))
        sampled = WindowScores(np.flatnonzero(test), evaluator.truth[test], scores)
        sample = ForecasterScores({run.window: sampled}, evaluator.resamples)
        whole = evaluator.scores({run: table})
        gap = whole.against(sample)
        print(
            f"{run.window.label}, {test.sum():,} test papers: {whole.metrics().spearman:.3f} from "
            f"all {earlier.sum():,}, {sample.metrics().spearman:.3f} from {size}; "
            f"{gap.difference:+.3f} ({gap.ci95[0]:.3f} to {gap.ci95[1]:.3f})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
