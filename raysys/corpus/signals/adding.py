"""Two stages that write the `papers` artefact again, with impact signals from public services.

The columns as they were ingested are kept beside it, and each run starts from those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import pyarrow as pa
from pydantic import Field, InstanceOf

from raysys.config.sources import SignalSettings
from raysys.corpus.clean.identifiers import ARXIV
from raysys.corpus.ingest import checks
from raysys.corpus.ingest.receipts import Receipt, describe
from raysys.corpus.schema import (
    DROPPED,
    PAPERS,
    SERVICE_COLUMNS,
    SIGNALS_ASKED,
    PapersSummary,
    copy_parts,
    read_ingested,
    read_parts,
)
from raysys.corpus.services import attention, openalex, semantic_scholar
from raysys.corpus.services.queries import FAILED, FOUND, ZERO, Lookup
from raysys.corpus.signals.lookups import LookupCache, applied, keys_of
from raysys.errors import Unavailable, UserError
from raysys.notices import Kind, Notice
from raysys.runtime.progress import progress
from raysys.stage import Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, tally

LOOKUPS = {
    lookup.access.name: lookup
    for lookup in (semantic_scholar.LOOKUP, openalex.LOOKUP, attention.GITHUB, attention.ALTMETRIC)
}
_COUNTING = {LOOKUPS[name].access.title: name for name in ("s2", "openalex")}
_NAMES = ["id", "doi", "aliases", "repositories", "abstract", "full_text", "citations"]


class SignalsResult(Result):
    papers: int
    signals: dict[str, int]
    lookups: dict[str, dict[str, int]]
    failed: int
    counted_by: dict[str, int]
    counted_on: date
    edges: int
    details: str


class _Request(NamedTuple):
    services: Sequence[str]
    counts_from: str
    everyone: bool
    """Whether every paper is looked up, and not only those without a count."""


class _SignalsRecipe(Recipe):
    answers: list[InstanceOf[LookupCache]] = Field(exclude=True)
    """The build applies these, and asks nothing."""


def _missing_counts(context: Context) -> _Request | None:
    """For newly named sources: the counts that are asked for, or that papers from arXiv lack."""
    if not context.arguments.sources:
        return None
    settings, papers = context.settings, context["ingested"]
    named, before = settings.signals.counts_from, papers.settings.get(SIGNALS_ASKED)
    summary = PapersSummary.of(papers)
    if before:
        counts_from = named or before["counts_from"]
        # There are no answers on record after `ingest --add`, until the new papers are looked up.
        is_current = before["answers"] and not (summary.failed or settings.services.refresh)
        if is_current and counts_from == before["counts_from"]:
            return None
        services = [name for name in LOOKUPS if name in (*before["services"], counts_from)]
        return _Request(services, counts_from, before["all"] or bool(named))
    if not named and ARXIV not in summary.databases:
        return None
    service = named or _own_service(papers, list(_COUNTING.values()))
    return None if service == "corpus" else _Request([service], service, bool(named))


def _counts_recipe(context: Context) -> Recipe:
    request = _missing_counts(context)
    return _look_up(context, request) if request else context["ingested"]


def _signals_recipe(context: Context) -> Recipe:
    papers, options = context["ingested"], context.settings.signals
    if PapersSummary.of(papers).synthetic:
        raise UserError("No service knows the synthetic field's papers: ingest a real one.")
    services = _services(options)[0]
    counts_from = options.counts_from or _own_service(papers, services)
    return _look_up(context, _Request(services, counts_from, everyone=True))


def _signals_result(context: Context) -> SignalsResult:
    papers, unasked = context["signals"], _services(context.settings.signals)[1]
    return SignalsResult.from_stage(
        papers,
        papers=papers.rows.kept,
        details=str(context.folder("signals") / "lookups"),
        notices=[*papers.notices, *(Notice(Kind.SKIPPED, text) for text in unasked)],
    )


def _services(options: SignalSettings) -> tuple[list[str], list[str]]:
    keyless = [own.access for own in (attention.GITHUB, attention.ALTMETRIC) if not own.access.key]
    usable = LOOKUPS.keys() - {access.name for access in keyless}
    wanted = {*(options.services or usable), options.counts_from}
    if "altmetric" in wanted:
        attention.ALTMETRIC.access.require_key()
    unasked = [f"{a.title} was not asked, since {a.key_variable} is not set." for a in keyless]
    return [name for name in LOOKUPS if name in wanted], [] if options.services else unasked


def _own_service(papers: Manifest, services: Sequence[str]) -> str:
    """Chooses the service that can give counts without replacing another database's."""
    counted = PapersSummary.of(papers).counts_as_ingested().counted_by.keys()
    usable = (name for title, name in _COUNTING.items() if counted <= {title} and name in services)
    return next(usable, "corpus")


def _look_up(context: Context, request: _Request) -> Recipe:
    """Asks the services. The recipe records the state of their answers."""
    workspace, settings, papers = context.workspace, context.settings, context["ingested"]
    services, counts_from, everyone = request
    stored = workspace.folder(papers)
    keys = _keys(stored, [LOOKUPS[name] for name in services], everyone)
    if not any(len(part.values) for own in keys.values() for part in own.values()):
        raise UserError(
            "No paper has a DOI, a PubMed or arXiv id, or a repository that these services could "
            "look up: ingest the papers with their DOIs, or name them with --column doi=NAME."
        )
    ids = read_parts(stored / "papers", PAPERS, ["id"])["id"]
    asked = [
        LookupCache(LOOKUPS[n], own, settings.services, workspace.fetched)
        for n, own in keys.items()
    ]
    for answers in asked:
        answers.fetch(ids)
        if answers.error and answers.name == counts_from and not answers.days:
            raise Unavailable(answers.error)

    record = {
        "services": list(services),
        "counts_from": counts_from,
        "all": everyone,
        "answers": {answers.name: answers.state for answers in asked},
    }
    chosen = papers.settings | {SIGNALS_ASKED: record}
    return _SignalsRecipe(
        name="papers",
        revision=papers.revision,
        settings=chosen,
        inputs=papers.inputs,
        answers=asked,
    )


def _keys(
    stored: Folder, lookups: Sequence[Lookup], everyone: bool
) -> dict[str, dict[str, pa.ListArray]]:
    """Lists the keys under which each paper is looked up, by service and part."""
    keys: dict[str, dict[str, pa.ListArray]] = defaultdict(dict)
    for name in (stored / "papers").sizes():
        rows = read_ingested(stored, name).select(_NAMES).to_pylist()
        for lookup in lookups:
            own = [
                keys_of(lookup, row) if everyone or row["citations"] is None else [] for row in rows
            ]
            keys[lookup.access.name][name] = pa.array(own, pa.list_(pa.string()))
    return keys


def _rewrite(context: Context, recipe: Recipe, out: Folder) -> Outcome:
    assert isinstance(recipe, _SignalsRecipe)
    papers, stored, asked = context["ingested"], context.folder("ingested"), recipe.answers
    request = recipe.settings[SIGNALS_ASKED]
    counts_from, everyone = request["counts_from"], request["all"]
    facts, receipts = PapersSummary.of(papers), []
    ends: dict[str, Counter[str]] = defaultdict(Counter)
    with progress("Adding signals", papers.rows.kept) as advance:
        for name in (stored / "papers").sizes():
            table = read_ingested(stored, name)
            (out / "ingested").write_table(name, table.select(SERVICE_COLUMNS))
            table, outcomes = applied(table, name, asked, counts_from)
            (out / "papers").write_table(name, table)
            (out / "lookups").write_table(name, outcomes)
            receipts.append(Receipt.of_part(table))
            for column in outcomes.column_names[1:]:
                ends[column].update(tally(outcomes[column]))
            advance(len(table))
    copy_parts(stored, out, "dropped", "origins")

    ingested = facts.counts_as_ingested()
    facts = facts.model_copy(update=ingested.model_dump(exclude_unset=True))
    facts.ingested, facts.counts_from = ingested, counts_from
    facts.lookups = {signal: dict(counts) for signal, counts in ends.items()}
    facts.failed = max(own[FAILED] for own in ends.values())
    for answers in asked:
        if answers.name == counts_from and answers.days:
            first, facts.counted_on, facts.counted_on_from = *answers.days, "service"
            if since := ingested.counted_since:
                keeps_older = ingested.counted_by and not everyone
                facts.counted_since = min(since, first) if keeps_older else first
    outcome = describe(out / "papers", receipts, papers.rows, facts)
    assert isinstance(outcome.summary, PapersSummary)
    dropped = read_parts(out / "dropped", DROPPED, ["source", "row", "reason", "detail"])
    outcome.notices += [
        *checks.dropped_notices(dropped),
        *(notice for notice in papers.notices if notice in facts.source_notices),
        *_notices(outcome.summary, asked),
    ]
    return outcome


def _notices(summary: PapersSummary, asked: Sequence[LookupCache]) -> Iterator[Notice]:
    now = summary.counted_by.keys()
    if summary.ingested and (replaced := sorted(summary.ingested.counted_by.keys() - now)):
        yield Notice(
            Kind.COUNTS,
            f"Counts from {' and '.join(replaced)} are set aside: "
            "`raysys signals --counts-from corpus` brings them back.",
        )
    for answers in asked:
        access = answers.lookup.access
        for signal in ("influential_citations", "citations_by_year"):
            own = summary.lookups.get(f"{access.name}.{signal}", {})
            if (FOUND in own or ZERO in own) and now - {access.title}:
                yield Notice(
                    Kind.TRUST,
                    f"{signal} are from {access.title}, and citations from {' and '.join(now)}: "
                    "they count different citing papers.",
                )
        if failed := summary.lookups[f"{access.name}.{answers.lookup.signals[0]}"].get(FAILED):
            yield Notice(Kind.FAILED, f"The look-up of {failed:,} papers failed. {answers.error}")


COUNTS = Stage(
    needs=("ingested",),
    settings=("signals.counts_from", "services"),
    offers=("ingested",),
    recipe=_counts_recipe,
    build=_rewrite,
    fetches=_missing_counts,
)
SIGNALS = Stage(
    needs=("ingested",),
    settings=("signals", "services"),
    recipe=_signals_recipe,
    build=_rewrite,
    result=_signals_result,
    fetches=lambda _: True,
)
