"""Pairs of what the sample left over: `spare` ones to learn from, and `later` ones to test on.

Papers are read by the sentence splitter whatever extracted the sample, so they cost no calls.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.corpus.schema import conform, paper_parts, read_parts
from raysys.errors import UserError
from raysys.ideate.data.labels import DAYS_A_YEAR, classify, fifths, rank_scores
from raysys.ideate.data.own_pairs import eligible_pairs, pairs_file, reading_settings, write_chosen
from raysys.ideate.data.pairs import PAIRS, PairsSummary, failures_in, read_pairs, split_abstracts
from raysys.ideate.data.pool import DRAWN, Pool, is_repeat
from raysys.ideate.data.sample import eligible_papers, with_texts
from raysys.ideate.data.stratify import SplitSummary
from raysys.ideate.earlier_reward import earlier_model
from raysys.runtime.tasks import run_task
from raysys.stage import Context, Stage
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.remote import local_file
from raysys.workspace.store import Workspace

_MOST_LATER = 20_000


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """They come from the file of the user's own pairs if there is one, and else from the papers."""
    split, later = PairsSummary.of(context["pairs"]), recipe.name == "later"
    sampled = read_parts(context.folder("pairs") / "pairs", PAIRS, ["id"])["id"]
    if location := pairs_file(context):
        settings = reading_settings(context)
        eligible, _ = eligible_pairs(context.workspace, settings, local_file(location))
        spare = left_over(eligible.table, sampled, split, settings.sample, later)
        write_chosen(spare, eligible, folder)
        return Outcome(rows=spare.rows)

    eligible, options = eligible_papers(context)
    papers = eligible.table
    if not options.keep_surveys:
        papers = papers.filter(~pc.field("survey") | pc.field("id").isin(sampled))
    spare = run_task("Finding spare papers", left_over, papers, sampled, split, options, later)
    if len(spare.table):
        corpus = paper_parts(context.workspace, context["papers"])
        write = partial(split_abstracts, out=folder)
        with_texts(spare, corpus, write, "Splitting the other abstracts", ["title", "abstract"])
    dropped = spare.dropped + failures_in(folder)
    return Outcome(rows=Rows(read=len(papers), kept=len(papers) - dropped.total(), dropped=dropped))


def left_over(
    candidates: pa.Table,
    sampled: pa.ChunkedArray,
    split: SplitSummary,
    options: SampleSettings,
    later: bool = False,
) -> Pool:
    """Keeps the candidates that give away no sampled pair: before the test pairs, or `later`."""
    pool = Pool(candidates.sort_by("luck"))
    groups = pool.duplicate_groups(options.near_duplicate)
    is_sampled = pc.is_in(pool.table["id"], sampled).to_numpy()
    rules = {
        "in the sample": is_sampled,
        "near duplicate": np.isin(groups, groups[is_sampled]) | is_repeat(groups),
    }
    if split.cutoffs:
        (first_days, last_days), cutoff = periods(pool.table), np.datetime64(split.cutoffs[1])
        if later:
            rules["before the test pairs"] = first_days < cutoff
        else:
            rules["as late as the test pairs"] = last_days >= cutoff
    pool = pool.without(rules)
    if later:
        pool = pool.without({"not drawn": np.arange(len(pool.table)) >= _MOST_LATER})
    rows = pool.table
    labels = classify(rows["rate"].to_numpy(), split.bounds) if split.bounds else rows["label"]
    part = "test" if later else "train"
    parts = {"half": pa.repeat("reward", len(rows)), "split": pa.repeat(part, len(rows))}
    return Pool(conform(rows, DRAWN, label=labels, **parts), pool.dropped)


def training_pairs(
    workspace: Workspace, pairs: Manifest, spare: Manifest | None, options: RewardSettings
) -> pa.Table:
    """Reads all that a reward model and its baselines learn from, with the columns of `weighed`."""
    sampled = read_pairs(workspace, pairs, "reward", "train")
    if len(sampled["label"].unique()) < 2:
        raise UserError("Every training pair is of one class: try --classes quantile.")
    if not spare:
        return by_class(sampled)
    others = read_parts(workspace.folder(spare) / "pairs", PAIRS).sort_by("id")
    typical = len(sampled) if PairsSummary.of(pairs).llm else len(sampled) + len(others)
    return weighed(pa.concat_tables([sampled, others]), typical, options)


def all_pairs(workspace: Workspace, *artefacts: Manifest | None) -> pa.Table:
    """The pairs of these stages in order of id, each with its `rank_score` among them all."""
    folders = (workspace.folder(artefact) / "pairs" for artefact in artefacts if artefact)
    pairs = pa.concat_tables(read_parts(folder, PAIRS) for folder in folders).sort_by("id")
    return pairs.append_column("rank_score", pa.array(_rank_scores(pairs)))


def by_class(pairs: pa.Table) -> pa.Table:
    """The paper's data, in which every pair counts alike and only its class is known."""
    ones, labels = np.ones(len(pairs)), pairs["label"].to_numpy()
    columns = {
        "rank_score": rank_scores(labels * 1.0, ones.astype(int)),
        "year": ones,
        "weight": ones,
        "typical": ones > 0,
    }
    return pa.table({name: pairs[name] for name in ("goal", "idea", "label")} | columns)


def weighed(pairs: pa.Table, typical: int, options: RewardSettings) -> pa.Table:
    """Gives each pair a `rank_score` within its `year`, its fifth as a `label`, and a `weight`.

    The first `typical` were extracted as the sample's were. They stay first, and then the newest
    lead. Pairs without a date count as new.
    """
    days = pairs["published"].cast(pa.int32()).cast(pa.float64()).to_numpy()
    age = np.nan_to_num(np.nanmax(days, initial=-np.inf) - days) / DAYS_A_YEAR
    years = pc.year(pairs["published"]).fill_null(0).to_numpy()
    is_typical = np.arange(len(pairs)) < typical
    columns = {
        "goal": pairs["goal"],
        "idea": pairs["idea"],
        "rank_score": _rank_scores(pairs),
        "year": np.where(years, years, years.max()),
        "weight": 0.5 ** (age / (options.half_life_years or np.inf)),
        "typical": is_typical,
    }
    luck = np.random.default_rng(options.seed).random(len(pairs))
    table = pa.table(columns).take(np.lexsort([luck, age, ~is_typical])[: options.most_pairs])
    return table.append_column("label", pa.array(fifths(table["rank_score"].to_numpy())))


def _rank_scores(pairs: pa.Table) -> Floats:
    """Pairs without a date are one cohort. Those with only a class rank by it."""
    worth = pc.coalesce(pairs["rate"], pairs["label"].cast(pa.float64())).to_numpy()
    return rank_scores(worth, pc.year(pairs["published"]).fill_null(0).to_numpy())


def spare_for_reward(context: Context) -> Manifest | None:
    """The spare pairs, if the reward model learns from them."""
    return context.get("spare") if _reward_reads_spare(context) else None


def _reward_reads_spare(context: Context) -> bool:
    kept = earlier_model(context)
    return "spare" in kept.inputs if kept else context.settings.reward.data == "all"


def _spare_recipe(context: Context) -> Recipe | None:
    """In a split by time, `later_work` reads them too."""
    is_read = _reward_reads_spare(context) or PairsSummary.of(context["pairs"]).cutoffs
    return Recipe(name="spare", settings={}, inputs=context.inputs("pairs")) if is_read else None


def _later_recipe(context: Context) -> Recipe | None:
    is_by_time = PairsSummary.of(context["pairs"]).cutoffs
    return Recipe(name="later", settings={}, inputs=context.inputs("pairs")) if is_by_time else None


STAGE = Stage(
    needs=("pairs",),
    may_need={"papers": lambda context: not pairs_file(context)},
    recipe=_spare_recipe,
    build=build,
)
LATER = replace(STAGE, recipe=_later_recipe)
