"""Two stages that write the `papers` artefact again, with impact signals from public services.

The columns as they were ingested are kept beside it, and each run starts from those.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, InstanceOf

from raysys.config.sources import SignalSettings
from raysys.corpus.clean.identifiers import ARXIV, names_of, repositories_in, repositories_offered
from raysys.corpus.ingest import checks
from raysys.corpus.ingest.receipts import Receipt, describe
from raysys.corpus.schema import (
    DROPPED,
    SERVICE_COLUMNS,
    SIGNALS_ASKED,
    PapersSummary,
    copy_parts,
    read_ingested,
    read_parts,
)
from raysys.corpus.services import attention, openalex, semantic_scholar
from raysys.corpus.services.queries import Lookup
from raysys.corpus.signals.lookups import FAILED, FOUND, ZERO, ServiceAnswers, applied, ask_services
from raysys.corpus.steps import run_each
from raysys.errors import Unavailable, UserError
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.tasks import run_task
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
    keys: dict[str, InstanceOf[pa.Table]] = Field(exclude=True)
    answers: dict[str, InstanceOf[ServiceAnswers]] = Field(exclude=True)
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
    """Returns the services to ask, and a notice for each that is left out for want of a key."""
    keyless = [a for a in (attention.GITHUB.access, attention.ALTMETRIC.access) if not a.key]
    usable = LOOKUPS.keys() - {access.name for access in keyless}
    wanted = {*(options.services or usable), options.counts_from}
    if "altmetric" in wanted:
        attention.ALTMETRIC.access.require_key()
    unasked = [f"{a.title} was not asked, since {a.key_variable} is not set." for a in keyless]
    return [name for name in LOOKUPS if name in wanted], [] if options.services else unasked


def _own_service(papers: Manifest, services: Sequence[str]) -> str:
    """Chooses the service that can give counts without replacing another database's."""
    counted = PapersSummary.of(papers).counts_as_ingested().counted_by.keys()
    for title, name in _COUNTING.items():
        if name in services and counted <= {title}:
            return name
    return "corpus"


def _look_up(context: Context, request: _Request) -> Recipe:
    """Asks the services. The recipe records the state of their answers."""
    workspace, settings, papers = context.workspace, context.settings, context["ingested"]
    services, counts_from, everyone = request
    stored, lookups = workspace.folder(papers), [LOOKUPS[name] for name in services]
    parts = list((stored / "papers").sizes())
    connect(settings.ray, workspace.root)
    keys = run_each("Listing ids", True, _keys, parts, stored, lookups, everyone)
    if not any(len(pc.list_flatten(part[name])) for part in keys for name in services):
        raise UserError(
            "No paper has a DOI, a PubMed or arXiv id, or a repository that these services could "
            "look up: ingest the papers with their DOIs, or name them with --column doi=NAME."
        )
    asked = ask_services(lookups, pa.concat_tables(keys), settings.services, workspace.fetched)
    if (counts := asked.get(counts_from)) and counts.error and not counts.days:
        raise Unavailable(counts.error)

    record = {
        "services": list(services),
        "counts_from": counts_from,
        "all": everyone,
        "answers": {name: answers.state for name, answers in asked.items()},
    }
    chosen = papers.settings | {SIGNALS_ASKED: record}
    return _SignalsRecipe(
        name="papers",
        revision=papers.revision,
        settings=chosen,
        inputs=papers.inputs,
        keys=dict(zip(parts, keys, strict=True)),
        answers=asked,
    )


def _keys(part: str, stored: Folder, lookups: Sequence[Lookup], everyone: bool) -> pa.Table:
    """Lists each paper's id, and the keys under which each service is asked for it."""
    papers = read_ingested(stored, part).select(_NAMES)
    keys: dict[str, list[list[str]]] = {lookup.access.name: [] for lookup in lookups}
    for paper in papers.to_pylist():
        names = names_of(paper["id"], paper["doi"], paper["aliases"])
        named = [*(paper["repositories"] or ()), *repositories_in(paper["abstract"] or "")]
        repositories = list(dict.fromkeys(named or repositories_offered(paper["full_text"] or "")))
        is_asked = everyone or paper["citations"] is None
        for lookup in lookups:
            keys[lookup.access.name].append(lookup.keys(names, repositories) if is_asked else [])
    columns = {name: pa.array(lists, pa.list_(pa.string())) for name, lists in keys.items()}
    return pa.table({"id": papers["id"], **columns})


def _rewrite(context: Context, recipe: Recipe, out: Folder) -> Outcome:
    assert isinstance(recipe, _SignalsRecipe)
    papers, stored = context["ingested"], context.folder("ingested")
    request, asked = recipe.settings[SIGNALS_ASKED], list(recipe.answers.values())
    parts, counts_from = list(recipe.keys.items()), request["counts_from"]
    added = run_each("Adding signals", True, _add_to_part, parts, stored, out, asked, counts_from)
    receipts, ends = zip(*added, strict=True)

    facts = PapersSummary.of(papers)
    ingested = facts.counts_as_ingested()
    facts = facts.model_copy(update=ingested.model_dump(exclude_unset=True))
    facts.ingested, facts.counts_from = ingested, counts_from
    totals = {s: sum((Counter(part[s]) for part in ends), Counter[str]()) for s in ends[0]}
    facts.lookups = {signal: dict(total) for signal, total in totals.items()}
    facts.failed = max(total[FAILED] for total in totals.values())
    if (counts := recipe.answers.get(counts_from)) and counts.days:
        first, facts.counted_on = counts.days
        facts.counted_on_from = "service"
        if since := ingested.counted_since:
            keeps_older = ingested.counted_by and not request["all"]
            facts.counted_since = min(since, first) if keeps_older else first
    outcome = run_task("Checking the corpus", _describe, papers, stored, out, receipts, facts)
    assert isinstance(outcome.summary, PapersSummary)
    outcome.notices += _notices(outcome.summary, asked)
    return outcome


def _add_to_part(
    part: tuple[str, pa.Table],
    stored: Folder,
    out: Folder,
    asked: Sequence[ServiceAnswers],
    counts_from: str,
) -> tuple[Receipt, dict[str, dict[str, int]]]:
    """Writes one part again. Returns its receipt, and how its look-ups ended, by SERVICE.SIGNAL."""
    name, keys = part
    table = read_ingested(stored, name)
    (out / "ingested").write_table(name, table.select(SERVICE_COLUMNS))
    table, outcomes = applied(table, keys, asked, counts_from)
    (out / "papers").write_table(name, table)
    (out / "lookups").write_table(name, outcomes)
    return Receipt.of_part(table), {s: tally(outcomes[s]) for s in outcomes.column_names[1:]}


def _describe(
    papers: Manifest, stored: Folder, out: Folder, receipts: Sequence[Receipt], facts: PapersSummary
) -> Outcome:
    copy_parts(stored, out, "dropped", "origins", "history")
    outcome = describe(out / "papers", receipts, papers.rows, facts)
    dropped = read_parts(out / "dropped", DROPPED, ["source", "row", "reason", "detail"])
    outcome.notices += checks.dropped_notices(dropped)
    outcome.notices += [notice for notice in papers.notices if notice in facts.source_notices]
    return outcome


def _notices(summary: PapersSummary, asked: Sequence[ServiceAnswers]) -> Iterator[Notice]:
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
            ends = summary.lookups.get(f"{access.name}.{signal}", {})
            if (FOUND in ends or ZERO in ends) and now - {access.title}:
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
