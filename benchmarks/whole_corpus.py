"""What the default forecaster gains by learning in shards, beside a sample and an exact solution.

python -m benchmarks.whole_corpus WORKSPACE:CUTOFF PAPERS

The shards and the sample have this many papers, so that a small corpus stands for a large one.
"""

import sys
from unittest.mock import patch

from benchmarks.windows import backtest_of
from raysys.forecast.backtest.evaluator import ForecasterScores
from raysys.forecast.models import kernel, method_named


def main(test: str, papers: str) -> None:
    backtest = backtest_of(test)
    field, [run] = backtest.field(), backtest.runs(method_named("default"))

    def scores(most: int | None, shard: int) -> ForecasterScores:
        settings = backtest_of(test, kernel={"max_papers": most}).settings
        with patch.object(kernel, "MOST_IN_A_SHARD", shard):
            return backtest.evaluator.scores({run: run.table(field, settings)})

    sample = scores(int(papers), int(papers))
    print(f"{run.window.training(field.calendar).sum():,} earlier papers")
    print(f"A sample: {sample.measure('spearman').mean():.3f}")
    for name, shard in (("In shards", int(papers)), ("Exact", len(field.texts))):
        whole = scores(None, shard)
        gain, spearman = whole.against(sample), whole.measure("spearman").mean()
        low, high = gain.ci95
        print(f"{name}: {spearman:.3f}, a gain of {gain.difference:.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
