"""The held-out goals, and the scores that any source's ideas for them get without a judge.

A table of ideas has all of the first source's rows, then the next one's, in one order of goals.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.text import first_words
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.data.stratify import SPLITS
from raysys.ideate.reward import ordinal
from raysys.ideate.rl.rewards import RewardFunction
from raysys.stage import Context
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

DESCRIPTION = ["id", "goal", "reference", "label", "source", "idea"]
"""Every other column is a score. `idea` is null where the source gave none."""


def held_out_goals(context: Context) -> pa.Table:
    """In random order, so that any first part is a sample."""
    options = context.settings.judge
    test = read_pairs(context.workspace, context["pairs"], "generator", "test")
    goals = shuffled(test, options.seed).slice(0, options.goals)
    return goals.select(["id", "goal", "idea", "label"]).rename_columns({"idea": "reference"})


def ideas_of(table: pa.Table, source: str) -> list[str]:
    return list(table.filter(pc.field("source") == source)["idea"].to_pylist())


def measure(
    rewards: RewardFunction, root: Folder, pairs: Manifest, table: pa.Table
) -> tuple[pa.Table, float]:
    """The table with its scores, and the Spearman of `independent` on the real test pairs."""
    goals, references = table["goal"].to_pylist(), table["reference"].to_pylist()
    ideas, answered = table["idea"].fill_null("").to_pylist(), table["idea"].is_valid().to_numpy()
    words = np.array([len(idea.split()) for idea in ideas])
    vectors = rewards.vectors(ideas)
    independent, spearman = _by_words(Workspace(root), pairs, goals, ideas)
    scores = {
        "reward_model": rewards.by_model(goals, ideas),
        "reward_model_at_one_length": rewards.by_model(goals, _at_one_length(table)),
        "independent": independent,
        "closeness": (vectors * rewards.vectors(references)).sum(axis=1),
        "on_goal": (vectors * rewards.vectors(goals)).sum(axis=1),
        "words": words,
    }
    scores = {name: np.where(answered, values, np.nan) for name, values in scores.items()}
    return pa.table(table.to_pydict() | scores | {"answered": answered}), spearman


def _at_one_length(table: pa.Table) -> list[str]:
    """Each goal's ideas, cut to the words of the shortest."""
    ideas, goals = table["idea"].to_pylist(), len(table) // len(table["source"].unique())
    cut = []
    for row, idea in enumerate(ideas):
        rivals = [other for other in ideas[row % goals :: goals] if other is not None]
        shortest = min((len(rival.split()) for rival in rivals), default=0)
        cut.append(first_words(idea or "", shortest))
    return cut


def _by_words(
    workspace: Workspace, pairs: Manifest, goals: list[str], ideas: list[str]
) -> tuple[Floats, float]:
    """TF-IDF ridge on the generator's half, whose labels neither RL nor its reward model saw."""
    from raysys.ideate.reward.tfidf import baseline_predictions

    train, validation, test = (read_pairs(workspace, pairs, "generator", s) for s in SPLITS)
    texts = pa.table(
        {"goal": goals + test["goal"].to_pylist(), "idea": ideas + test["idea"].to_pylist()}
    )
    [(_, scores)] = baseline_predictions("goal+idea", train, validation, texts, ["ridge"]).values()
    of_ideas, of_test = np.split(scores, [len(ideas)])
    spearman = ordinal.point(ordinal.AGREEMENTS["spearman"], of_test, test["label"].to_numpy())
    return of_ideas, spearman
