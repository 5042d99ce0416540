"""The flag of each setting that has one. A command has the flags of the settings that it reads."""

from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

import typer

from raysys.config.load import SettingsOverrides, parse_yaml
from raysys.errors import UserError

_KINDS = {"": bool, "N": int, "0..1": float, "DOLLARS": float}


class Flag(NamedTuple):
    usage: str
    """Its name, then what it takes, if anything. Three dots after that mean that it repeats."""
    help: str
    convert: Callable[[Any], Any] = lambda value: value

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    def parameter(self, panel: str) -> Parameter:
        takes, repeats = self.usage.partition(" ")[2], self.usage.endswith("...")
        kind: Any = list[str] if repeats else _KINDS.get(takes, str)
        option = typer.Option(
            self.name,
            *(["-w"] if self.name == "--workspace" else []),
            help=f"{self.help} Repeats." if repeats else self.help,
            metavar=takes.removesuffix("..."),
            rich_help_panel=panel,
        )
        annotation = Annotated[kind | None, option]
        return Parameter(self.key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _pairs(items: list[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise UserError(f"'{item}' has no '=': write it as NAME=VALUE.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in items)}


def _list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _names(text: str) -> list[str]:
    return _list(text.lower())


def _years(text: str) -> str:
    return text.strip().lower().removesuffix("y")


COMMON = {
    "workspace": Flag("--workspace DIR", "A folder or s3:// address (default: workspace)."),
    "json": Flag("--json", "Print one JSON document and nothing else."),
    "verbose": Flag("--verbose", "Print all of the result, and not only its first screen."),
    "preset": Flag("--preset NAME", "laptop, gpu, paper or paper-8gpu (default: by hardware)."),
    "config": Flag("--config FILE", "A YAML file of settings."),
    "set": Flag("--set KEY=VALUE...", "Any setting, as fame.steps=500."),
}
FLAGS = COMMON | {
    "ray.address": Flag("--address HOST:PORT", "An existing Ray cluster, or auto."),
    "ingest.columns": Flag(
        "--column FIELD=NAME...", "Name a field's column, as title=Heading.", _pairs
    ),
    "ingest.date_order": Flag("--date-order dmy|mdy", "How to read 01/02/2024."),
    "ingest.counted_on": Flag("--counted-on YYYY-MM-DD", "When citations were counted."),
    "ingest.exclude_surveys": Flag("--exclude-surveys", "Leave out surveys."),
    "select.since": Flag("--since DATE", "The first date of publication."),
    "select.until": Flag("--until DATE", "The last date of publication."),
    "select.fields": Flag("--field NAME...", "A field of study."),
    "select.open_access": Flag("--open-access", "Only open-access papers."),
    "select.limit": Flag("--limit N", "Keep this many, at random (a query: 95,000)."),
    "shards.datasets": Flag(
        "--datasets NAMES",
        "For s2-datasets, with commas: abstracts, citations, s2orc_v2, s2orc.",
        _names,
    ),
    "services.refresh": Flag("--refresh", "Fetch again what is from before today."),
    "signals.services": Flag(
        "--services NAMES", "With commas: s2, openalex, github, altmetric.", _names
    ),
    "signals.counts_from": Flag(
        "--counts-from s2|openalex|corpus", "Whose citation counts to use where they are fetched."
    ),
    "embed.model": Flag(
        "--embedding-model NAME", "A sentence-transformers model, or openai:MODEL."
    ),
    "graph.candidates": Flag(
        "--candidates KIND", "references, or neighbours where a corpus has none."
    ),
    "graph.min_confidence": Flag(
        "--min-confidence 0..1", "The confidence that a verified edge needs."
    ),
    "fit.forecaster": Flag("--forecaster NAME", "The forecaster that scores drafts.", str.lower),
    "impact.horizon": Flag("--horizon YEARS", "Count citations within this many years.", _years),
    "backtest.forecasters": Flag(
        "--forecasters NAMES",
        "With commas: default, kernel, fame, svr, ridge, xgboost, mlp, transformer, tgcn, "
        "fame-no-spine and the other ablations, llm, llm+fame, tournament.",
        _names,
    ),
    "backtest.cutoffs": Flag(
        "--cutoffs RANGE", "The dates to test from, as 2016..2021 or 2024-06..2025-11."
    ),
    "backtest.window": Flag("--window LENGTH", "The test period, as 12m."),
    "backtest.seeds": Flag("--seeds N", "Runs of each random forecaster."),
    "backtest.labels": Flag(
        "--labels hindsight|known", "Train on today's counts, or on those known at each cutoff."
    ),
    "sweep.trials": Flag("--trials N", "Trials in the search of FAME's settings."),
    "sweep.divisions": Flag("--divisions N", "Steps along a side of the simplex."),
    "sweep.windows": Flag("--tuning-windows N", "Earlier windows to tune on."),
    "study.experiments": Flag(
        "--only NAMES", "With commas: baselines, ablations, labels, drafts, views, signals.", _names
    ),
    "study.horizon": Flag("--horizon YEARS", "Years of the fixed-horizon target.", _years),
    "study.ratings": Flag("--ratings FILE", "A file that rates some papers."),
    "study.rating_columns": Flag("--rating NAME...", "A column of that file."),
    "sample.size": Flag("--size N", "Papers in both halves together."),
    "sample.since": Flag("--since DATE", "The first date of publication."),
    "sample.until": Flag("--until DATE", "The last date of publication."),
    "sample.fields": Flag("--field NAME...", "A field of study or venue."),
    "sample.open_access": Flag("--open-access", "Only open-access papers."),
    "sample.classes": Flag(
        "--classes fixed|quantile", "Fixed bounds on citations a year, or five equal shares."
    ),
    "sample.split": Flag("--split random|time", "How to choose the test papers."),
    "sample.seed": Flag("--seed N", "The seed of the sample and the split."),
    "extract.prompt": Flag("--prompt NAME", "The extraction prompt."),
    "extract.pairs": Flag("--pairs FILE", "Your own goals and ideas."),
    "pick.judges": Flag("--judge SPEC...", "A language model that marks."),
    "pick.prompts": Flag("--prompts NAMES", "The prompts to compare, with commas.", _list),
    "pick.papers": Flag("--papers N", "Papers to try each prompt on."),
    "reward.model": Flag("--reward-model NAME", "A Hugging Face encoder or decoder."),
    "reward.epochs": Flag("--epochs N", "Passes over the training pairs."),
    "reward.workers": Flag("--workers N", "Data-parallel workers."),
    "evaluation.zero_shot": Flag("--zero-shot SPEC...", "A language model to compare with."),
    "policy.model": Flag("--policy-model NAME", "An instruction-tuned decoder."),
    "policy.context_papers": Flag(
        "--context-papers N", "Earlier papers that the policy reads with each goal."
    ),
    "sft.pairs": Flag("--sft-pairs N", "The most pairs to learn from."),
    "sft.epochs": Flag("--sft-epochs N", "Passes over the pairs."),
    "rl.steps": Flag("--steps N", "Updates of the policy in RL."),
    "rl.staleness": Flag("--staleness N", "How far rollouts may lag; 0 is in step."),
    "sampling.engine": Flag("--engine auto|vllm|transformers", "The library that generates text."),
    "judge.judges": Flag("--judge SPEC...", "A language model that judges."),
    "judge.goals": Flag("--goals N", "Held-out goals to write ideas for."),
    "judge.sources": Flag(
        "--source NAME...", "real, base, sft, rl, a language model, or that with +literature."
    ),
    "ideate.samples": Flag("--samples N", "Ideas to choose from."),
    "ideate.seed": Flag("--seed N", "Another seed gives other ideas."),
    "ideate.rounds": Flag("--rounds N", "Times to revise the best (default: 0)."),
    "ideate.literature": Flag("--no-literature", "Send --llm the goal alone.", lambda _: False),
    "llm.model": Flag(
        "--llm SPEC",
        "The language model: MODEL after openai:, anthropic:, gemini:, openrouter:, ollama:, "
        "vllm: or local:; a name; or none.",
    ),
    "llm.base_url": Flag("--base-url URL", "The model's server."),
    "calls.max_cost": Flag(
        "--max-cost DOLLARS", "The most that this command may spend (default: 5)."
    ),
    "calls.dry_run": Flag("--dry-run", "Give calls, tokens and price, and call nothing."),
    "calls.batch": Flag("--batch", "Use OpenAI's Batch API, at half price."),
    "calls.retry_failed": Flag("--retry-failed", "Ask again where a call failed."),
    "serve.host": Flag("--host ADDRESS", "Any address but loopback needs RAYSYS_TOKEN."),
    "serve.port": Flag("--port N", "The port to listen on (default: 8000)."),
    "serve.min_replicas": Flag("--min-replicas N", "The fewest copies of each model."),
    "serve.max_replicas": Flag("--max-replicas N", "The most copies of each model."),
}


def flags_for(settings: Iterable[str]) -> dict[str, Flag]:
    """The flags of these sections and dotted settings. Where two share a name, the first has it."""
    flags: dict[str, Flag] = {}
    for wanted in (*settings, "workspace", "json", "verbose"):
        for setting, flag in FLAGS.items():
            is_free = all(flag.name != taken.name for taken in flags.values())
            if is_free and wanted in (setting, setting.partition(".")[0]):
                flags[setting] = flag
    return flags


def overrides_from(given: Mapping[str, Any]) -> SettingsOverrides:
    """`given` holds the values of the flags that were used, by setting."""
    assigned = _pairs(given.get("set", []))
    overrides = {key: parse_yaml(value, f"--set {key}") for key, value in assigned.items()}
    overrides |= {key: FLAGS[key].convert(given[key]) for key in given if key not in COMMON}
    config = given.get("config")
    if config and config.startswith("s3://"):
        from raysys.workspace.remote import local_file

        config = local_file(config)
    return SettingsOverrides(given.get("preset"), config, overrides)
