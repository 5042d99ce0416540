"""The `sample` stage labels and splits papers, and stores the text to extract pairs from."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from raysys.config.ideation import SampleSettings
from raysys.corpus.ingest.checks import require_enough
from raysys.corpus.schema import PapersSummary, conform, paper_parts, rows_in
from raysys.errors import UserError
from raysys.ideate.data.eligibility import COLUMNS, IS_SURVEY, screen
from raysys.ideate.data.fulltext import body_of
from raysys.ideate.data.pool import DRAWN, Pool
from raysys.ideate.data.stratify import SplitSummary, draw
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, among, collect, drain, read_papers
from raysys.runtime.tasks import run_task
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, content_key, digest, tally

SAMPLED = pa.schema([*DRAWN, *((name, pa.string()) for name in ("title", "abstract", "body"))])
BATCH = 2048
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
    corpus, llm = paper_parts(context.workspace, context["papers"]), _survey_checker(context)
    (pool, options), answers = eligible_papers(context), None
    ids, is_survey = pool.table["id"], pool.table["survey"]
    suspects = ids.filter(pool.table["maybe_survey"])
    if llm and len(suspects):
        rows = among(read_papers(corpus, ["id", "title", "abstract"]), suspects)
        answers = context.client.ask(llm, IS_SURVEY, rows, ["id"])
        verdicts = answers.table()
        verdicts = verdicts["is_survey"].take(pc.index_in(ids, verdicts["id"]))
        is_survey = pc.coalesce(verdicts, is_survey)  # without a verdict, the keywords decide
    if not options.keep_surveys:
        pool = pool.without({"survey": is_survey.to_numpy()})

    drawn, split, notices = run_task("Drawing the sample", draw, pool, options)
    write, columns = partial(_write, out=folder), ["title", "abstract", "full_text"]
    receipts = with_texts(drawn, corpus, write, "Writing the sample", columns)
    summary = SampleSummary(
        **dict(split),
        full_texts=sum(receipt["full_texts"] for receipt in receipts),
        surveys_confirmed=llm is not None,
        failed=answers.failed if answers else 0,
        llm=llm.model_dump(mode="json") if llm else None,
    )
    notices += answers.notices() if answers else []
    if len(drawn.table) < options.size and not drawn.dropped["not drawn"]:
        text = f"Every eligible paper is in the sample, which is under {options.size:,}."
        notices.append(Notice(Kind.INPUT, text))
    return Outcome(
        rows=drawn.rows,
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


def eligible_papers(context: Context) -> tuple[Pool, SampleSettings]:
    """Screens the corpus on Ray, and gives the settings that suit it. Surveys are only marked."""
    papers, options = context["papers"], context.settings.sample
    facts, parts = PapersSummary.of(papers), paper_parts(context.workspace, papers)
    if facts.synthetic:  # its abstracts all come from one template, yet are not duplicates
        options = options.model_copy(update={"near_duplicate": None})
    connect(context.settings.ray, context.workspace.root)
    stored = parts.columns(next(iter(parts.sizes())))
    corpus = read_papers(parts, [name for name in COLUMNS if name in stored])
    screening = partial(screen, settings=options, counted_on=facts.counted_on)
    screened = corpus.map_batches(screening, batch_size=BATCH, batch_format="pyarrow")
    table = collect(screened, "Screening papers", papers.rows.kept)
    is_eligible = pc.field("reason") == ""
    dropped = Counter(tally(table.filter(~is_eligible)["reason"]))
    return Pool(table.filter(is_eligible), dropped), options


def with_texts(
    pool: Pool, corpus: Folder, write: Callable[[pa.Table], Any], label: str, columns: list[str]
) -> list[dict[str, Any]]:
    """Has Ray `write` the pool's rows in batches, each with these `columns` of its papers."""
    shared = Shared(pool.table)

    def join_and_write(papers: pa.Table) -> Any:
        if not len(papers):
            return {}
        rows = shared.value.take(rows_in(shared.value["id"], papers["id"]))
        for name in columns:
            rows = rows.append_column(name, papers[name])
        return write(rows)

    papers = among(read_papers(corpus, ["id", *columns]), pool.table["id"])
    written = papers.map_batches(join_and_write, batch_size=BATCH, batch_format="pyarrow")
    return drain(written, label, len(pool.table))


def _write(papers: pa.Table, out: Folder) -> dict[str, list[int]]:
    bodies = [text and body_of(text) for text in papers["full_text"].to_pylist()]
    name = f"{content_key(papers['id'][0].as_py())}.parquet"
    out.write_table(name, conform(papers, SAMPLED, body=bodies))
    return {"done": [len(papers)], "full_texts": [sum(map(bool, bodies))]}


STAGE = Stage(
    needs=("papers",),
    settings=("sample", *ASKS),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [_survey_checker(context)],
    check_input={"papers": _check_corpus},
)
