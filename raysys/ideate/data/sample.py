"""The `sample` stage labels and splits papers, and stores the text to extract pairs from."""

from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from raysys.config.ideation import SampleSettings
from raysys.config.settings import Settings
from raysys.corpus.ingest.checks import require_enough
from raysys.corpus.schema import PapersSummary, paper_parts, rows_in
from raysys.errors import UserError
from raysys.ideate.data.eligibility import COLUMNS, IS_SURVEY, LATER_COLUMNS, screen
from raysys.ideate.data.fulltext import body_of
from raysys.ideate.data.stratify import CANDIDATES, DRAWN, SplitSummary, draw
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, among, collect, drain, read_papers
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, content_key, digest, tally
from raysys.workspace.store import Workspace

SAMPLED = pa.schema([*DRAWN, *((name, pa.string()) for name in ("title", "abstract", "body"))])
_BATCH = 2048
_LEAST_PAPERS = 40


class SampleSummary(SplitSummary):
    full_texts: int
    surveys_confirmed: bool
    failed: int
    llm: dict[str, JsonValue] | None
    """The settings of the model that confirmed the surveys."""


class SampleResult(SampleSummary, Rows, Result):
    sample: str


def recipe(context: Context) -> Recipe:
    llm = _survey_checker(context)
    chosen = context.settings.sections("sample") | {"surveys": llm and llm.identity}
    return Recipe(name="sample", settings=chosen, inputs=context.inputs("papers"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, papers = context.workspace, context.settings, context["papers"]
    options, parts = settings_for(papers, settings), paper_parts(workspace, papers)
    llm = _survey_checker(context)
    connect(settings.ray, workspace.root)
    table = screened(workspace, papers, options)
    dropped = Counter(tally(table["reason"]))
    del dropped[""]
    table = table.filter(pc.field("reason") == "")

    surveys, answers = table["id"].filter(table["survey"]), None
    suspects = table["id"].filter(table["maybe_survey"])
    if llm and len(suspects):
        rows = among(read_papers(parts, ["id", "title", "abstract"]), suspects)
        answers = context.client.ask(llm, IS_SURVEY, rows, ["id"])
        surveys = _confirmed(answers, surveys)
    if not options.keep_surveys:
        dropped["survey"] = len(surveys)
        table = table.filter(pc.invert(pc.is_in(table["id"], surveys)))

    drawn = draw(table.select(CANDIDATES.names), options, dropped)
    texts = read_papers(parts, ["id", "title", "abstract", "full_text"])
    write = partial(_write, drawn=Shared(drawn.table), out=folder)
    chosen = among(texts, drawn.table["id"]).map_batches(
        write, batch_size=_BATCH, batch_format="pyarrow"
    )
    receipts = drain(chosen, "Writing the sample", len(drawn.table))
    summary = SampleSummary(
        **dict(drawn.summary),
        full_texts=sum(receipt["full_texts"] for receipt in receipts),
        surveys_confirmed=llm is not None,
        failed=answers.failed if answers else 0,
        llm=llm.model_dump(mode="json") if llm else None,
    )
    notices = drawn.notices + (answers.notices() if answers else [])
    if len(drawn.table) < options.size and not drawn.dropped["not drawn"]:
        text = f"Every eligible paper is in the sample, which is under {options.size:,}."
        notices.append(Notice(Kind.INPUT, text))
    return Outcome(
        rows=Rows(read=papers.rows.kept, kept=len(drawn.table), dropped=dict(drawn.dropped)),
        summary=summary,
        models=[llm.model] if llm else [],
        notices=notices,
        provides={"sample": digest([recipe.fingerprint, answers and answers.digest])},
    )


def result(context: Context) -> SampleResult:
    folder, notices = str(context.folder("sample")), context.training_notices()
    return SampleResult.from_stage(context["sample"], sample=folder, notices=notices)


def _survey_checker(context: Context) -> Llm | None:
    """The model that confirms surveys. One that is named for a later stage redraws no sample."""
    if context.settings.sample.keep_surveys:
        return None
    is_drawn_now = "sample" in context.targets or bool(context.arguments.sources)
    is_first = "sample" in context.offered and "sample" not in context.stored
    return context.llm_of("sample", takes_flag=is_drawn_now or is_first)


def _check_corpus(context: Context) -> None:
    corpus, named = PapersSummary.of(context["papers"]), context.settings.ingest.counted_on
    if corpus.with_counts < _LEAST_PAPERS:
        require_enough(corpus.with_counts)
    if "ingest.counted_on" in context.overrides.overrides and corpus.counted_on != named:
        raise UserError(
            f"The corpus's citations are taken as counted on {corpus.counted_on}: "
            "give --counted-on to `raysys ingest` to change that."
        )


STAGE = Stage(
    needs=("papers",),
    settings=("sample", *ASKS),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [_survey_checker(context)],
    check_input={"papers": _check_corpus},
)


def settings_for(papers: Manifest, settings: Settings) -> SampleSettings:
    """A synthetic field's abstracts all come from one template, yet are not duplicates."""
    exempt = {"near_duplicate": None} if PapersSummary.of(papers).synthetic else {}
    return settings.sample.model_copy(update=exempt)


def screened(workspace: Workspace, papers: Manifest, options: SampleSettings) -> pa.Table:
    """Runs `screen` on the whole corpus."""
    parts = paper_parts(workspace, papers)
    screening = partial(screen, settings=options, counted_on=PapersSummary.of(papers).counted_on)
    stored = parts.columns(next(iter(parts.sizes())))
    columns = [*COLUMNS, *LATER_COLUMNS.intersection(stored)]
    rows = read_papers(parts, columns).map_batches(
        screening, batch_size=_BATCH, batch_format="pyarrow"
    )
    return collect(rows, "Screening papers", papers.rows.kept)


def _confirmed(answers: Answers, by_keyword: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the ids of the surveys. Where the model gave no verdict, the keywords decide."""
    table = answers.table()
    return table["id"].filter(pc.coalesce(table["is_survey"], pc.is_in(table["id"], by_keyword)))


def _write(batch: pa.Table, drawn: Shared[pa.Table], out: Folder) -> dict[str, list[int]]:
    bodies = [text and body_of(text) for text in batch["full_text"].to_pylist()]
    if bodies:
        rows = drawn.value.take(rows_in(drawn.value["id"], batch["id"]))
        table = pa.table([*rows.columns, batch["title"], batch["abstract"], bodies], schema=SAMPLED)
        out.write_table(f"{content_key(batch['id'][0].as_py())}.parquet", table)
    return {"done": [len(batch)], "full_texts": [sum(map(bool, bodies))]}
