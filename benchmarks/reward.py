"""A reward model on more of a corpus's later papers than its test split holds.

    python -m benchmarks.reward WORKSPACE

The workspace's reward model must have been trained with --split time. The papers are drawn with
equal classes from all that are as late as its test pairs. Beside it is the strongest kind of
baseline, TF-IDF ridge, with the same training pairs, weights and class rule.
"""

import argparse

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import raysys
from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.corpus.schema import PAPERS, PapersSummary, paper_parts, read_parts
from raysys.ideate.data.eligibility import COLUMNS, screen
from raysys.ideate.data.labels import CLASSES, classify
from raysys.ideate.data.pairs import PairsSummary, read_pairs, shuffled
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.data.spare import training_pairs
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.tfidf import baseline_predictions
from raysys.stats import interval, spearman
from raysys.workspace.store import Workspace


def later_pairs(workspace: Workspace, split: PairsSummary, most: int) -> pa.Table:
    corpus = workspace.require("papers", "ingest SOURCE")
    papers = read_parts(paper_parts(workspace, corpus), PAPERS, COLUMNS)
    papers = papers.filter(papers["published"].to_numpy() >= np.datetime64(split.cutoffs[1]))
    papers = shuffled(papers.sort_by("id"), 0)
    screened = screen(papers, SampleSettings(), PapersSummary.of(corpus).counted_on)
    eligible = pc.and_not(pc.equal(screened["reason"], ""), screened["survey"])
    labels = classify(screened["rate"].filter(eligible).to_numpy(), split.bounds)
    by_class: list[list[dict]] = [[] for _ in CLASSES]
    for paper, label in zip(papers.filter(eligible).to_pylist(), labels, strict=True):
        if len(by_class[label]) < most and (
            pair := goal_and_idea(paper["title"], paper["abstract"])
        ):
            by_class[label].append({"goal": pair[0], "idea": pair[1], "label": label})
    return pa.Table.from_pylist([row for rows in zip(*by_class, strict=False) for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("--each", type=int, default=600, help="The most pairs of each class.")
    given = parser.parse_args()
    workspace = Workspace(given.workspace)
    pairs, spare, reward = (
        workspace.require(name, "train-reward --split time")
        for name in ("pairs", "spare", "reward")
    )
    test = later_pairs(workspace, PairsSummary.of(pairs), given.each)
    truth, scored = test["label"].to_numpy(), raysys.RewardModel(given.workspace)
    scores = scored.score(test.select(["goal", "idea"]).to_pylist())
    ours = np.array([own.label for own in scores]), np.array([own.reward for own in scores])

    options = RewardSettings(**reward.settings["reward"])
    train = training_pairs(workspace, pairs, spare, options)
    validation = read_pairs(workspace, pairs, "reward", "validation")
    [theirs] = baseline_predictions(
        "goal+idea", train, validation, test, ["ridge"], options.class_rule
    ).values()

    print(f"{len(test):,} later pairs; Spearman with the class (95% interval)")
    for name, mine, other in zip(("Predicted class", "Score"), ours, theirs, strict=True):
        points = [ordinal.point(spearman, own, truth) for own in (mine, other)]
        draws = [ordinal.resampled(spearman, own, truth) for own in (mine, other)]
        rows = {
            "reward model": (points[0], draws[0]),
            "ridge": (points[1], draws[1]),
            "margin": (points[0] - points[1], draws[0] - draws[1]),
        }
        for who, (point, resampled) in rows.items():
            print(
                "{}, {}: {:.3f} ({:.3f} to {:.3f})".format(name, who, point, *interval(resampled))
            )


if __name__ == "__main__":
    main()
