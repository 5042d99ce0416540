"""A backtest within each group of a corpus, so that telling the groups apart earns nothing.

python -m benchmarks.groups WORKSPACE PAPERS.parquet COLUMN

The workspace is that of a finished `forecast` with a live test. Only papers with abstracts count.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.stored import stored_backtest
from raysys.forecast.backtest.evaluator import resampled
from raysys.forecast.backtest.runs import TEXT_ONLY
from raysys.forecast.models import method_named
from raysys.stats import interval

_ROWS = (("default", "score"), ("default", TEXT_ONLY), ("fame", "score"), ("svr", "score"))


def main(location: str, source: str, column: str) -> None:
    backtest = stored_backtest(location)
    corpus, evaluator = backtest.corpus, backtest.evaluator
    groups = pd.read_parquet(source).set_index("id")[column].reindex(corpus.index["id"].to_pylist())
    groups = groups.where(np.asarray(corpus.column("abstract").is_valid()))
    masks = [(groups == name).to_numpy(bool, na_value=False) for name in groups.dropna().unique()]
    for name, scores in _ROWS:
        runs = backtest.runs(method_named(name))
        live = [replace(run, known=True) for run in runs if run.seed == runs[0].seed]
        for label, own in (("hindsight", runs), ("live", live)):
            tables = backtest.finish(own)
            within = [replace(evaluator, among=mask).scores(tables, scores) for mask in masks]
            cells = [cell for group in within for cell in group.windows.values()]
            mean = np.mean([cell.measure("spearman").mean() for cell in cells])
            low, high = interval(resampled(cells, evaluator.resamples)["spearman"])
            print(
                f"{name} ({scores}), {label}: {mean:.3f} ({low:.2f} to {high:.2f}) in "
                f"{len(cells)} windows of {sum(bool(g.windows) for g in within)} groups"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
