"""Builds a corpus in two passes: each source is staged, and then the staged parts are merged."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from raysys.config.settings import IngestSettings
from raysys.config.sources import Selection
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.selection import OVER_LIMIT, funnel
from raysys.corpus.ingest import checks
from raysys.corpus.ingest.coverage import Reading
from raysys.corpus.ingest.merging import MergePlan, finish, gather_repeats, plan_merge
from raysys.corpus.ingest.receipts import Receipt, describe
from raysys.corpus.ingest.sources import DemoSource, Source, Sources
from raysys.corpus.ingest.staging import READING, check_columns, stage
from raysys.corpus.ingest.stored import StoredCorpus
from raysys.corpus.schema import DROPPED, STAGED, CorpusFacts, FunnelStep, read_parts
from raysys.corpus.shards.joining import join
from raysys.corpus.steps import IngestStep, run_each, run_steps
from raysys.errors import UserError
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Rows, digest, tally

REVISION = 2
"""Of the rules for reading and merging. A corpus of an earlier one is read again."""
SMALL_BYTES = 2**21
"""So little is ingested in about the time that Ray takes to start a worker."""


@dataclass(frozen=True)
class CorpusBuild:
    sources: Sources
    stored: StoredCorpus | None
    """The corpus that the sources are added to."""
    settings: IngestSettings
    selection: Selection
    work: Folder
    """The staged rows, which outlive a failed build."""

    @property
    def needs_ray(self) -> bool:
        sources = [*self.sources.whole, *self.sources.queried, *self.sources.deletions]
        stored_sizes = self.stored.manifest.files.values() if self.stored else []
        size = sum(source.size for source in sources) + sum(stored_sizes)
        return bool(self.sources.shards) or size > SMALL_BYTES

    def run(self, out: Folder) -> Outcome:
        on_ray, stored = self.needs_ray, self.stored
        names, steps, left_out = self._reading_steps()
        left_out += run_steps(steps, self.work, "Reading papers", on_ray)
        earlier = stored.steps() if stored else []
        parts = self._staged_parts(steps, len(earlier), out)
        if not parts and not (stored and self.sources.deletions):
            raise _no_papers(left_out, out)
        if stored:
            run_steps(earlier, self.work, "Reading the stored corpus", on_ray)
            parts = self._staged_parts(earlier, 0, out) | parts
            left_out += stored.left_out()

        rules = self.settings.exclude_surveys, self.selection, self.sources.deletions
        [plan] = run_each("Finding duplicates", on_ray, plan_merge, [parts], self.work, *rules)
        left_out[OVER_LIMIT] += int(plan.over_limit.sum())
        numbers, has_signals = range(len(parts)), bool(stored and stored.has_signals)
        if plan.has_repeats:
            run_each("Gathering duplicates", on_ray, gather_repeats, numbers, plan, out)
        receipts = run_each("Merging and linking", on_ray, finish, numbers, plan, out, has_signals)
        (out / "repeats").remove()
        if not (out / "papers").sizes():
            raise _no_papers(left_out, out)

        facts = self._facts(names, steps, plan)
        given = receipts, facts, plan.has_new_counts, +left_out, out
        [outcome] = run_each("Checking the corpus", on_ray, CorpusBuild._describe, [self], *given)
        return outcome

    def _reading_steps(self) -> tuple[list[str], list[IngestStep], Counter[str]]:
        """Returns the sources' names, a step for each, and the rows that a join has left out."""
        sources, whole = self.sources, self.sources.whole
        buckets, left_out = join(sources.shards, self.selection, sources.released, self.work)
        selected: list[Source] = [*sources.queried, *buckets]
        examples = [*whole[:1], *selected[:1]]
        if self.settings.columns and examples and all(source.bulk for source in whole):
            check_columns(examples, self.settings)
        steps = [self._step(source, sources.digests[source], self.selection) for source in whole]
        steps += [self._step(source, source.digest(), Selection()) for source in selected]
        return list(dict.fromkeys(source.name for source in (*whole, *selected))), steps, left_out

    def _step(self, source: Source, content: str, selection: Selection) -> IngestStep:
        rows = source.papers if isinstance(source, DemoSource) else None
        rules = [self.settings.recorded(), selection.recorded(), STAGED.names]
        key = digest([source.name, content, rows, rules, REVISION])
        return IngestStep(key, partial(stage, source, self.settings, selection), source)

    def _staged_parts(self, steps: Sequence[IngestStep], first: int, out: Folder) -> dict[str, str]:
        """Names each staged file as a part of the corpus, and copies dropped rows to the build."""
        parts = {}
        for number, step in enumerate(steps, first):
            for name in (self.work / step.key).sizes():
                kind, _, part = name.partition("/")
                if kind == "staged":
                    parts[f"{number:05}-{part}"] = f"{step.key}/{name}"
                elif kind == "dropped":
                    content = (self.work / step.key).read(name)
                    (out / kind).write(f"{number:05}-{part}", content)
        return parts

    def _facts(self, names: list[str], steps: Sequence[IngestStep], plan: MergePlan) -> CorpusFacts:
        folders = [self.work / step.key for step in steps]
        readings = [
            Reading.model_validate_json(f.read(READING)) for f in folders if f.exists(READING)
        ]
        days = {"settings": self.settings.counted_on, "source": plan.counted_on}
        origin = next((name for name, day in days.items() if day), "day of ingest")
        return CorpusFacts(
            sources=names,
            synthetic=self.sources.synthetic,
            counted_on=days.get(origin) or date.today(),
            counted_on_from=origin,
            source_notices=[*self.sources.notices, *checks.reading_notices(readings)],
            columns={reading.source: reading.columns for reading in readings},
        )

    def _describe(
        self,
        receipts: list[Receipt],
        facts: CorpusFacts,
        has_new_counts: bool,
        left_out: Counter[str],
        out: Folder,
    ) -> Outcome:
        if self.stored:
            facts = self.stored.facts_with(facts, has_new_counts, out)
        dropped = read_parts(out / "dropped", DROPPED, ["source", "row", "reason", "detail"])
        facts.columns, facts.merges = _distinct(facts.columns), checks.first_merges(dropped)
        counts = sum((receipt.counts for receipt in receipts), Counter[str]())
        kept, reasons = counts["papers"], left_out + Counter(tally(dropped["reason"]))
        rows = Rows(read=kept + reasons.total(), kept=kept, dropped=dict(reasons))
        if self.sources.bulk or self.selection != Selection() or facts.funnel:
            facts.funnel = [
                *funnel(rows.read, reasons, self.selection),
                FunnelStep(step="usable and distinct", papers=kept),
                FunnelStep(step="of which with an abstract", papers=kept - counts["no_abstract"]),
                FunnelStep(step="of which with full text", papers=counts["full_texts"]),
            ]
        outcome = describe(out / "papers", receipts, rows, facts)
        outcome.notices = [*checks.dropped_notices(dropped), *outcome.notices]
        outcome.notices += facts.source_notices
        return outcome


def _no_papers(left_out: Counter[str], out: Folder) -> UserError:
    if (+left_out).keys() == {NOT_A_PAPER}:
        return UserError("None of these works is a paper: name more of the shards.")
    if +left_out:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in (+left_out).items())
        return UserError(
            f"No paper is left (dropped: {reasons}): loosen --since, --until, --field or "
            "--open-access, or the preset's shards.funnel."
        )
    notices = checks.dropped_notices(read_parts(out / "dropped", DROPPED))
    why = " ".join(notices) or "Every row is a survey."
    return UserError(f"No usable paper was found, so check the file and its columns. {why}")


def _distinct(columns: Mapping[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Keeps the first table that has each choice of columns."""
    distinct: dict[str, dict[str, str]] = {}
    for name, taken in columns.items():
        if taken and taken not in distinct.values():
            distinct[name] = taken
    return distinct
