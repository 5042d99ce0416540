"""The `spare` artefact: the pairs that the sample left over, for the reward model to learn from.

Papers are read by the sentence splitter whatever extracted the sample, so they cost no calls.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.corpus.schema import conform, paper_parts, read_parts, rows_in
from raysys.ideate.data.labels import DAYS_A_YEAR, classify, fifths, standing
from raysys.ideate.data.own_pairs import pairs_file, read_eligible, reading_settings
from raysys.ideate.data.pairs import PAIRS, PairsSummary, read_pairs, split_abstracts
from raysys.ideate.data.sample import SAMPLED, screened, settings_for
from raysys.ideate.data.stratify import DRAWN, SplitSummary, duplicate_groups
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, among, drain, read_papers
from raysys.stage import Context, Stage
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.remote import local_file
from raysys.workspace.store import Workspace


@dataclass(frozen=True)
class TrainingPairs:
    """All that the ensemble and its baselines learn from, in order of their use to it."""

    table: pa.Table
    standing: Floats
    """The normal score of each pair's rank within its year."""
    years: Indices
    weights: Floats
    typical: int
    """This many, which come first, were extracted in the same way as the sample's."""

    def labelled(self) -> pa.Table:
        """For the baselines. A classifier's labels are the fifths of standing."""
        own = {"label": fifths(self.standing), "standing": self.standing, "weight": self.weights}
        return pa.table({name: self.table[name] for name in ("goal", "idea")} | own)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """They come from the file of the user's own pairs if there is one, and else from the papers."""
    workspace, settings, pairs = context.workspace, reading_settings(context), context["pairs"]
    split = PairsSummary.of(pairs)
    sampled = partial(read_parts, workspace.folder(pairs) / "pairs", PAIRS, ["id"])

    def from_file(folder: Folder, location: str) -> tuple[int, Counter[str]]:
        own = read_eligible(workspace, settings, local_file(location))
        rows, dropped = left_over(own.candidates, sampled()["id"], split, settings.sample)
        (folder / "pairs").write_table("own.parquet", own.with_texts(rows))
        return len(rows), dropped

    def from_papers(folder: Folder, papers: Manifest) -> tuple[int, Counter[str]]:
        connect(settings.ray, workspace.root)
        options = settings_for(papers, settings)
        table = screened(workspace, papers, options).filter(pc.field("reason") == "")
        if not options.keep_surveys:
            table = table.filter(~pc.field("survey") | pc.field("id").isin(sampled()["id"]))
        rows, dropped = left_over(table, sampled()["id"], split, options)
        if len(rows):
            texts = read_papers(paper_parts(workspace, papers), ["id", "title", "abstract"])
            write = partial(_split, chosen=Shared(rows), out=folder)
            work = among(texts, rows["id"]).map_batches(
                write, batch_size=2048, batch_format="pyarrow"
            )
            drain(work, "Splitting the other abstracts", len(rows))
        kept = len(read_parts(folder / "pairs", PAIRS, ["id"]))
        return kept, dropped + Counter({"no method sentence": len(rows) - kept})

    if location := pairs_file(context):
        kept, dropped = from_file(folder, location)
    else:
        kept, dropped = from_papers(folder, context["papers"])
    return Outcome(rows=Rows(read=kept + dropped.total(), kept=kept, dropped=dict(dropped)))


STAGE = Stage(
    needs=("pairs",),
    may_need={"papers": lambda context: not pairs_file(context)},
    recipe=lambda context: Recipe(name="spare", settings={}, inputs=context.inputs("pairs")),
    build=build,
)


def left_over(
    candidates: pa.Table, sampled: pa.ChunkedArray, split: SplitSummary, options: SampleSettings
) -> tuple[pa.Table, Counter[str]]:
    """The candidates that give away no sampled pair, and the reasons for dropping the others."""
    table = candidates.sort_by("luck")
    groups = duplicate_groups(table, options.near_duplicate)
    is_sampled = pc.is_in(table["id"], sampled).to_numpy()
    is_first = np.isin(np.arange(len(table)), np.unique(groups, return_index=True)[1])
    rules = {
        "in the sample": is_sampled,
        "near duplicate": np.isin(groups, groups[is_sampled]) | ~is_first,
    }
    if split.cutoffs:
        rules["as late as the test pairs"] = periods(table)[1] >= np.datetime64(split.cutoffs[1])
    reasons = np.select(list(rules.values()), list(rules), "")
    table = table.filter(reasons == "")
    labels = classify(table["rate"].to_numpy(), split.bounds) if split.bounds else table["label"]
    parts = {"half": pa.repeat("reward", len(table)), "split": pa.repeat("train", len(table))}
    return conform(table, DRAWN, label=labels, **parts), Counter(map(str, reasons[reasons != ""]))


def training_pairs(
    workspace: Workspace, pairs: Manifest, spare: Manifest, options: RewardSettings
) -> TrainingPairs:
    own = read_pairs(workspace, pairs, "reward", "train")
    others = read_parts(workspace.folder(spare) / "pairs", PAIRS).sort_by("id")
    typical = len(own) if PairsSummary.of(pairs).llm else len(own) + len(others)
    return weighed(pa.concat_tables([own, others]), typical, options)


def weighed(table: pa.Table, typical: int, options: RewardSettings) -> TrainingPairs:
    """Pairs without a date are one cohort, and count as new. Those with only a class rank by it."""
    days = table["published"].cast(pa.int32()).cast(pa.float64()).to_numpy()
    age = np.nan_to_num(np.nanmax(days, initial=-np.inf) - days) / DAYS_A_YEAR
    worth = pc.coalesce(table["rate"], table["label"].cast(pa.float64())).to_numpy()
    years = pc.year(table["published"]).fill_null(0).to_numpy()
    scores, years = standing(worth, years), np.where(years, years, years.max())
    luck = np.random.default_rng(options.seed).random(len(table))
    order = np.lexsort([luck, age, np.arange(len(table)) >= typical])[: options.most_pairs]
    weights = 0.5 ** (age[order] / (options.half_life_years or np.inf))
    typical = min(typical, len(order))
    return TrainingPairs(table.take(order), scores[order], years[order], weights, typical)


def _split(batch: pa.Table, chosen: Shared[pa.Table], out: Folder) -> dict[str, list[int]]:
    if not len(batch):
        return {"done": [0]}
    rows = chosen.value.take(rows_in(chosen.value["id"], batch["id"]))
    texts = {name: batch[name] for name in ("title", "abstract")}
    return split_abstracts(conform(rows, SAMPLED, **texts), out)
