"""The `ingested` stage turns the named sources into one clean corpus, on Ray Data."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from pydantic import Field, InstanceOf

from raysys.config.settings import IngestSettings, Settings
from raysys.config.sources import Selection
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.selection import OVER_LIMIT, day_range, funnel
from raysys.corpus.ingest import checks
from raysys.corpus.ingest.coverage import Reading
from raysys.corpus.ingest.merging import MergePlan, finish, gather_repeats
from raysys.corpus.ingest.receipts import Receipt, describe
from raysys.corpus.ingest.sources import DemoSource, Source, Sources, find_sources, is_fetched
from raysys.corpus.ingest.staging import READING, check_columns, check_usable, stage
from raysys.corpus.ingest.stored import StoredCorpus
from raysys.corpus.schema import (
    DROPPED,
    SIGNALS_ASKED,
    STAGED,
    CorpusFacts,
    FunnelStep,
    PapersSummary,
    read_parts,
)
from raysys.corpus.shards.joining import join
from raysys.corpus.steps import IngestStep, numbers, run_steps
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, drain
from raysys.stage import Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest, tally
from raysys.workspace.store import Workspace

REVISION = 2
"""Of the rules for reading and merging. A corpus of an earlier one is read again."""


class IngestResult(PapersSummary, Rows, Result):
    dropped_rows: str | None


@dataclass(frozen=True)
class _Unread:
    """What a build is to read, and the stored corpus that `--add` joins it to."""

    sources: Sources
    digests: Mapping[Source, str]
    selection: Selection
    stored: StoredCorpus | None


class _IngestRecipe(Recipe):
    unread: InstanceOf[_Unread] = Field(exclude=True)
    """Finding the sources can take minutes, so the build does not do it again."""


def recipe(context: Context) -> Recipe:
    """A corpus whose sources are unchanged keeps the signals that were added to it."""
    workspace, settings, named = context.workspace, _settings(context), context.arguments.sources
    if not named:
        return workspace.require("papers", "ingest SOURCE")
    day_range(settings.select.since, settings.select.until)
    sources = find_sources(named, workspace, settings)
    selection = settings.select.over(settings.shards.funnel) if sources.bulk else settings.select
    digests = {source: source.digest() for source in sources.whole}
    inputs = {f"source:{source.name}": value for source, value in digests.items()}
    inputs |= {f"source:{query.name}": query.digest() for query in sources.found}
    inputs |= {f"source:{shard.file.name}": shard.digest for shard in sources.shards}
    inputs |= {f"source:{file.name}": file.digest() for file in sources.deletions}
    chosen = settings.sections("ingest")
    if selection != Selection():
        chosen["select"] = selection.recorded()

    is_demo = sources.synthetic and len(inputs) == 1  # no rule has changed for it
    revision = 1 if is_demo else REVISION
    wanted = Recipe(name="papers", revision=revision, settings=chosen, inputs=inputs)
    stored, before = None, workspace.manifest("papers")
    asked = before and before.settings.get(SIGNALS_ASKED)
    if before and context.arguments.add:
        stored = StoredCorpus(workspace.require("papers", "ingest"), workspace.folder(before))
        if not (unread := stored.unread(wanted)):
            return before
        if sources.synthetic:
            raise UserError("`demo` is synthetic and cannot join other papers: leave out --add.")
        sources.keep(unread)
        wanted = stored.recipe_with(unread)
    elif before and asked and before.inputs == inputs and _chosen(before) == chosen:
        if before.revision == revision and workspace.is_whole(before):
            return before
        wanted.settings[SIGNALS_ASKED] = asked | {"answers": {}}  # added again from the answers
    return _IngestRecipe(**dict(wanted), unread=_Unread(sources, digests, selection, stored))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    assert isinstance(recipe, _IngestRecipe)
    workspace, options, unread = context.workspace, context.settings.ingest, recipe.unread
    sources, stored = unread.sources, unread.stored
    if files := [source for source in sources.whole if not source.bulk]:
        check_columns(files, options)
        if not (sources.bulk or sources.found or sources.deletions):
            check_usable(files, options)
    connect(context.settings.ray, workspace.root)
    work = _scratch(context, recipe)
    outcome = _build(sources, unread.digests, stored, options, unread.selection, work, folder)
    before = workspace.manifest("papers")
    if before and before.settings.get(SIGNALS_ASKED):
        text = "The corpus has changed: `raysys signals` adds its signals again."
        if stored:
            text = "The added papers have not been looked up: `raysys signals` does that."
        outcome.notices.append(Notice(Kind.STALE, text))
    return outcome


def ingest_result(workspace: Workspace, papers: Manifest, **fields: Any) -> IngestResult:
    has_dropped = any(name.startswith("dropped/") for name in papers.files)
    dropped_rows = f"{workspace.folder(papers)}/dropped" if has_dropped else None
    return IngestResult.from_stage(papers, dropped_rows=dropped_rows, **fields)


def result(context: Context) -> IngestResult:
    papers = context["ingested"]
    return ingest_result(context.workspace, papers, notices=papers.notices)


def _fetches(context: Context) -> bool:
    return any(map(is_fetched, context.arguments.sources))


def _scratch(context: Context, _: Recipe) -> Folder:
    return context.workspace.cache / "ingest"


def _settings(context: Context) -> Settings:
    """For a command that goes on to draw a sample, only what may be drawn is fetched."""
    settings = context.settings
    if "sample" not in context.offered or not _fetches(context):
        return settings
    wanted = settings.sample.model_dump(include={"since", "until", "fields", "open_access"})
    return settings.model_copy(update={"select": settings.select.over(Selection(**wanted))})


STAGE = Stage(
    settings=("ingest", "select", "shards", "services"),
    recipe=recipe,
    build=build,
    result=result,
    fetches=_fetches,
    scratch=_scratch,
    refusable=True,
)


def _chosen(papers: Manifest) -> dict[str, Any]:
    return {
        section: value for section, value in papers.settings.items() if section != SIGNALS_ASKED
    }


def _build(
    sources: Sources,
    digests: Mapping[Source, str],
    stored: StoredCorpus | None,
    settings: IngestSettings,
    selection: Selection,
    work: Folder,
    build: Folder,
) -> Outcome:
    """Writes the corpus to `build`. Staged rows go to `work`, which outlives a failed build."""

    def step(source: Source, content: str, rules: Selection) -> IngestStep:
        rows = source.papers if isinstance(source, DemoSource) else None
        chosen = [settings.recorded(), rules.recorded(), STAGED.names]
        key = digest([source.name, content, rows, chosen, REVISION])
        return IngestStep(key, source.size, partial(stage, source, settings, rules), source)

    buckets, left_out = join(sources.shards, selection, sources.released, work)
    steps = [step(source, digests[source], selection) for source in sources.whole]
    filtered: list[Source] = [*sources.found, *buckets]
    examples = [*sources.whole[:1], *filtered[:1]]
    if settings.columns and examples and all(source.bulk for source in sources.whole):
        check_columns(examples, settings)
    steps += [step(source, source.digest(), Selection()) for source in filtered]
    left_out = sum(map(Counter, run_steps(steps, work, "Reading papers")), left_out)

    earlier = stored.steps() if stored else []
    parts = _staged_parts(steps, len(earlier), work, build)
    if not parts and not (stored and sources.deletions):
        _refuse(build, left_out)
    if stored:
        run_steps(earlier, work, "Reading the stored corpus")
        parts = _staged_parts(earlier, 0, work, build) | parts
        left_out += stored.left_out()

    has_signals = bool(stored and stored.has_signals)
    plan = MergePlan.of(
        work, parts, settings.exclude_surveys, selection, sources.deletions, has_signals
    )
    left_out[OVER_LIMIT] += int(plan.over_limit.sum())
    each_part = partial(_each_part, plan, len(parts), build)
    if plan.has_repeats:
        each_part(gather_repeats, "Gathering duplicates")
    receipts = each_part(finish, "Merging and linking")
    (build / "repeats").remove()
    if not (build / "papers").sizes():
        _refuse(build, left_out)

    dropped = read_parts(build / "dropped", DROPPED, ["source", "row", "reason", "detail"])
    origin = "settings" if settings.counted_on else "source" if plan.counted_on else "day of ingest"
    readings = [
        Reading.model_validate_json((work / own.key).read(READING))
        for own in steps
        if (work / own.key).exists(READING)
    ]
    facts = CorpusFacts(
        sources=list(dict.fromkeys(source.name for source in (*sources.whole, *filtered))),
        synthetic=sources.synthetic,
        counted_on=settings.counted_on or plan.counted_on or date.today(),
        counted_on_from=origin,
        source_notices=[*sources.notices, *checks.reading_notices(readings)],
        columns={reading.source: reading.columns for reading in readings},
    )
    if stored:
        facts = stored.facts_with(facts, plan.has_new_counts, build)
        outdated = tuple(f"{found.name} matches " for found in sources.found)  # it has grown since
        facts.source_notices = [
            n for n in facts.source_notices if n in sources.notices or not n.startswith(outdated)
        ]
    facts.columns, facts.merges = _distinct(facts.columns), checks.first_merges(dropped)
    kept, reasons = sum(r.papers for r in receipts), +left_out + Counter(tally(dropped["reason"]))
    rows = Rows(read=kept + reasons.total(), kept=kept, dropped=dict(reasons))
    if sources.bulk or selection != Selection() or facts.funnel:
        last_steps = {
            "usable and distinct": kept,
            "of which with an abstract": kept - sum(r.no_abstract for r in receipts),
            "of which with full text": sum(r.full_texts for r in receipts),
        }
        facts.funnel = funnel(rows.read, reasons, selection)
        facts.funnel += [FunnelStep(step=step, papers=n) for step, n in last_steps.items()]
    outcome = describe(build / "papers", receipts, rows, facts)
    outcome.notices = [*checks.dropped_notices(dropped), *outcome.notices, *facts.source_notices]
    return outcome


def _distinct(columns: Mapping[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Keeps the first table that has each choice of columns."""
    first = {digest(taken): name for name, taken in reversed(list(columns.items())) if taken}
    return {name: taken for name, taken in columns.items() if name in first.values()}


def _staged_parts(
    steps: Sequence[IngestStep], first: int, work: Folder, build: Folder
) -> dict[str, str]:
    """Names each staged file as a part of the corpus, and copies dropped rows to the build."""
    parts = {}
    for number, step in enumerate(steps, first):
        for name in (work / step.key).sizes():
            kind, _, part = name.partition("/")
            if kind == "staged":
                parts[f"{number:05}-{part}"] = f"{step.key}/{name}"
            elif kind == "dropped":
                (build / kind).write(f"{number:05}-{part}", (work / step.key).read(name))
    return parts


def _each_part(
    plan: MergePlan,
    count: int,
    build: Folder,
    work: Callable[[MergePlan, int, Folder], Receipt | None],
    label: str,
) -> list[Receipt]:
    if count == 1:
        return list(filter(None, [work(plan, 0, build)]))
    shared = Shared(plan)

    def run(batch: dict[str, Any]) -> dict[str, Any]:
        receipt = work(shared.value, batch["id"].item(), build)
        return {"done": [1], "receipt": [receipt.model_dump_json() if receipt else ""]}

    rows = drain(numbers(count).map_batches(run, batch_size=1), label, count)
    return [Receipt.model_validate_json(row["receipt"]) for row in rows if row["receipt"]]


def _refuse(build: Folder, left_out: Counter[str]) -> None:
    if left_out.keys() == {NOT_A_PAPER}:
        raise UserError("None of these works is a paper: name more of the shards.")
    if +left_out:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in (+left_out).items())
        raise UserError(
            f"No paper is left (dropped: {reasons}): loosen --since, --until, --field or "
            "--open-access, or the preset's shards.funnel."
        )
    raise checks.no_usable_paper(read_parts(build / "dropped", DROPPED))
