"""The `baselines` artefact: TF-IDF models and zero-shot language models on the test pairs."""

from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.ideate.data.labels import CLASSES
from raysys.ideate.data.pairs import PairsSummary, read_pairs, shuffled
from raysys.ideate.data.spare import spare_for_reward, training_pairs
from raysys.ideate.data.stratify import SPLITS
from raysys.ideate.reward import ordinal
from raysys.llm.budget.estimates import DryRun
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm, other_llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.running import dataset_of
from raysys.runtime.tasks import gather
from raysys.stage import ASKS, Context, Stage
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest

ZERO_SHOT = "zero-shot/"
_FEATURES = ("goal", "idea", "goal+idea", "goal+idea+diff")

_INSTRUCTIONS = """\
A paper was written on this research goal with this idea. Predict how much it came to be cited, \
as a class: {classes}. The papers that you will see are spread over all five classes. Give your \
reason in one or two sentences, then the class."""


class Guess(Answer):
    reason: str = Field(json_schema_extra={"maxLength": 300})
    impact_class: int = Field(ge=0, le=len(CLASSES) - 1)


class BaselineMetrics(ordinal.ClassMetrics):
    failed: int = 0
    """Prompts without an answer. Only a zero-shot baseline stores it."""


class BaselinesSummary(Record):
    results: dict[str, BaselineMetrics]
    failed: int


def recipe(context: Context) -> Recipe:
    """An earlier result with zero-shot models stays, if the rest is as it was."""
    settings, llms = context.settings, _zero_shot(context)
    chosen: dict[str, Any] = {"most": settings.evaluation.baseline_pairs}
    inputs = context.inputs("pairs")
    if spare := spare_for_reward(context):
        inputs |= spare.as_input()
        shared = {"half_life_years", "most_pairs", "class_rule", "seed"}
        chosen["as_reward"] = settings.reward.model_dump(include=shared)
    paid = None if llms else context.paid_result("baselines")
    if paid and paid.settings == chosen | {"llms": paid.settings["llms"]}:
        return paid
    chosen["llms"] = {name: llm.identity for name, llm in llms.items()}
    return Recipe(name="baselines", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """With `spare` pairs, the baselines get the reward model's data and class rule."""
    workspace, client, options = context.workspace, context.client, context.settings.reward
    pairs, spare, llms = context["pairs"], spare_for_reward(context), _zero_shot(context)
    train = training_pairs(workspace, pairs, spare, options)
    validation, test = (read_pairs(workspace, pairs, "reward", split) for split in SPLITS[1:])
    truth, results, notices = test["label"].to_numpy(), {}, []
    columns = {"id": test["id"], "label": test["label"]}
    question = _question(PairsSummary.of(pairs).bounds)
    asked = client.each(llms, lambda n: client.ask(llms[n], question, dataset_of(test), ["id"]))
    for name, answers in asked.items():
        columns[ZERO_SHOT + name] = guesses = answers.table().sort_by("id")["impact_class"]
        answered = guesses.is_valid().to_numpy()
        metrics = ordinal.class_metrics(guesses.drop_null().to_numpy(), truth[answered])
        results[ZERO_SHOT + name] = BaselineMetrics(**dict(metrics), failed=answers.failed)
        notices += [Notice(notice.kind, f"{name}: {notice}") for notice in answers.notices()]
    if client.rules.dry_run:
        raise DryRun

    if len(train) > (most := context.settings.evaluation.baseline_pairs):
        text = f"The TF-IDF baselines train on {most:,} of the {len(train):,} pairs."
        notices.append(Notice(Kind.SKIPPED, text))
        train = (train if spare else shuffled(train, 0))[:most]
    for predictions in _tfidf(options.class_rule if spare else None, train, validation, test):
        for name, (classes, scores) in predictions.items():
            results[name] = BaselineMetrics(**dict(ordinal.class_metrics(classes, truth, scores)))
            columns[name] = classes
    folder.write_table("predictions.parquet", pa.table(columns))
    failed = sum(answers.failed for answers in asked.values())
    summary = BaselinesSummary(results=results, failed=failed)
    return Outcome(
        rows=Rows(read=len(test), kept=len(test)),
        summary=summary,
        models=[llm.model for llm in llms.values()],
        notices=notices,
        provides={"baselines": digest([recipe.fingerprint, summary.to_json()["results"]])},
    )


def _zero_shot(context: Context) -> dict[str, Llm]:
    return {
        name: other_llm(context.settings, name) for name in context.settings.evaluation.zero_shot
    }


def _tfidf(rule: str | None, *tables: pa.Table) -> list[dict[str, tuple[Indices, Floats]]]:
    import ray

    from raysys.ideate.reward.tfidf import baseline_predictions

    shared, task = [ray.put(table) for table in tables], ray.remote(baseline_predictions)
    tasks = [task.remote(kind, *shared, class_rule=rule) for kind in _FEATURES]
    return gather(tasks, "Fitting TF-IDF baselines")


def _question(bounds: list[float] | None) -> Question:
    starts = {k: f" (from {b:.3g} citations a year)" for k, b in enumerate(bounds or (), 1)}
    classes = ", ".join(f"{k} is {name}{starts.get(k, '')}" for k, name in enumerate(CLASSES))
    prompt = partial(_prompt, instructions=_INSTRUCTIONS.format(classes=classes))
    return Question("impact", prompt, Guess, answer_tokens=140)


def _prompt(pair: dict[str, Any], instructions: str) -> Prompt:
    return Prompt(instructions, [("goal", pair["goal"]), ("idea", pair["idea"])])


STAGE = Stage(
    needs=("pairs", "spare"),
    settings=("evaluation", *ASKS),
    recipe=recipe,
    build=build,
    llms=lambda context: _zero_shot(context).values(),
    side_by_side=True,
)
