"""How a workspace's forecaster and reward model agree with people's ratings.

    python -m benchmarks.ratings WORKSPACE RATED.parquet --rating COLUMN [--rating COLUMN]...

The file has `title` and `abstract`. Without `goal` and `idea`, the sentence splitter makes them.
A rated paper whose title is in the corpus is left out, so neither model was trained on one.
"""

import argparse

import numpy as np
import pyarrow.parquet as pq

import raysys
from raysys.corpus.clean.text import match_key
from raysys.corpus.schema import PAPERS, paper_parts, read_parts
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.reward import ordinal
from raysys.stats import interval, spearman
from raysys.workspace.store import Workspace


def unseen(workspace: Workspace, rows: list[dict]) -> list[dict]:
    parts = paper_parts(workspace, workspace.require("papers", "ingest SOURCE"))
    known = set(map(match_key, read_parts(parts, PAPERS, ["title"])["title"].to_pylist()))
    return [row for row in rows if match_key(row["title"]) not in known]


def pair_of(row: dict) -> tuple[str, str] | None:
    if "idea" in row:
        return row["goal"], row["idea"]
    return goal_and_idea(row["title"], row["abstract"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("rated")
    parser.add_argument("--rating", action="append", required=True)
    given = parser.parse_args()
    workspace, every = Workspace(given.workspace), pq.read_table(given.rated).to_pylist()
    rows = [row for row in unseen(workspace, every) if pair_of(row)]
    print(f"{len(rows):,} of {len(every):,} rows are new to the corpus and have an idea.")

    scores = {}
    if workspace.manifest("model"):
        drafts = [{name: row[name] for name in ("title", "abstract")} for row in rows]
        scores["forecaster"] = [s.score for s in raysys.Scorer(given.workspace).score(drafts)]
    if workspace.manifest("reward"):
        model = raysys.RewardModel(given.workspace)
        scores["reward model"] = [s.reward for s in model.score(map(pair_of, rows))]

    for column in given.rating:
        ratings = np.array([row[column] for row in rows], float)
        rated = ~np.isnan(ratings)
        if not rated.any():
            print(f"None of them has a value for {column}.")
            continue
        for name, own in scores.items():
            both = (spearman, np.array(own)[rated], ratings[rated])
            low, high = interval(ordinal.resampled(*both))
            found = f"{ordinal.point(*both):+.2f} ({low:+.2f} to {high:+.2f})"
            print(f"{name} against {column}, on {rated.sum():,}: Spearman {found}")


if __name__ == "__main__":
    main()
