"""Flags that several commands share, and how they become settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Annotated, Any

import typer

from raysys.config.load import SettingsOverrides, parse_yaml
from raysys.errors import UserError


@dataclass(frozen=True)
class Flag:
    name: str
    help: str
    metavar: str | None = None
    kind: Any = str
    setting: str | None = None
    convert: Callable[[Any], Any] = lambda value: value
    short: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    def parameter(self, panel: str) -> Parameter:
        option = typer.Option(
            self.name, *self.short, help=self.help, metavar=self.metavar, rich_help_panel=panel
        )
        annotation = Annotated[self.kind | None, option]  # type: ignore[name-defined]
        return Parameter(self.key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _pairs(items: list[str]) -> dict[str, str]:
    for item in items:
        if "=" not in item:
            raise UserError(f"'{item}' has no '=': write it as NAME=VALUE.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in items)}


def _names(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _years(text: str) -> str:
    return text.strip().lower().removesuffix("y")


GROUPS = {
    "Output": (
        Flag(
            "--workspace", "A folder or s3:// address (default: workspace).", "DIR", short=("-w",)
        ),
        Flag("--json", "Print one JSON document and nothing else.", kind=bool),
    ),
    "Settings": (
        Flag("--preset", "laptop, gpu, paper or paper-8gpu (default: by hardware).", "NAME"),
        Flag("--config", "A YAML file of settings.", "FILE"),
        Flag("--set", "Any setting, as fame.steps=500. Repeats.", "KEY=VALUE", list[str]),
    ),
    "Cluster": (
        Flag("--address", "An existing Ray cluster, or auto.", "HOST:PORT", str, "ray.address"),
    ),
    "Reading files": (
        Flag(
            "--column",
            "Name a field's column, as title=Heading. Repeats.",
            "FIELD=NAME",
            list[str],
            "ingest.columns",
            _pairs,
        ),
        Flag("--date-order", "How to read 01/02/2024.", "dmy|mdy", str, "ingest.date_order"),
    ),
    "Corpus": (
        Flag(
            "--counted-on", "When citations were counted.", "YYYY-MM-DD", str, "ingest.counted_on"
        ),
        Flag("--exclude-surveys", "Leave out surveys.", None, bool, "ingest.exclude_surveys"),
    ),
    "Published papers": (
        Flag(
            "--counted-on",
            "When their citations were counted (default: as the file says, or today).",
            "YYYY-MM-DD",
            str,
            "ingest.counted_on",
        ),
    ),
    "Selection": (
        Flag("--since", "The first date of publication.", "DATE", str, "select.since"),
        Flag("--until", "The last date of publication.", "DATE", str, "select.until"),
        Flag("--field", "A field of study. Repeats.", "NAME", list[str], "select.fields"),
        Flag("--open-access", "Only open-access papers.", None, bool, "select.open_access"),
    ),
    "Sources": (
        Flag("--limit", "Keep this many, at random (a query: 95,000).", "N", int, "select.limit"),
        Flag(
            "--datasets",
            "For s2-datasets, with commas: abstracts, citations, s2orc_v2, s2orc.",
            "NAMES",
            str,
            "shards.datasets",
            _names,
        ),
    ),
    "Services": (
        Flag("--refresh", "Fetch again what is from before today.", None, bool, "services.refresh"),
    ),
    "Counts": (
        Flag(
            "--counts-from",
            "Whose citation counts to use where they are fetched.",
            "s2|openalex|corpus",
            str,
            "signals.counts_from",
        ),
    ),
    "Signals": (
        Flag(
            "--services",
            "With commas: s2, openalex, github, altmetric.",
            "NAMES",
            str,
            "signals.services",
            _names,
        ),
    ),
    "Embedding": (
        Flag(
            "--embedding-model",
            "A sentence-transformers model, or openai:MODEL.",
            "NAME",
            str,
            "embed.model",
        ),
    ),
    "Graph": (
        Flag(
            "--candidates",
            "references, or neighbours where a corpus has none.",
            "KIND",
            str,
            "graph.candidates",
        ),
        Flag(
            "--min-confidence",
            "The confidence that a verified edge needs.",
            "0..1",
            float,
            "graph.min_confidence",
        ),
    ),
    "Sample": (
        Flag("--size", "Papers in both halves together.", "N", int, "sample.size"),
        Flag("--since", "The first date of publication.", "DATE", str, "sample.since"),
        Flag("--until", "The last date of publication.", "DATE", str, "sample.until"),
        Flag("--field", "A field of study or venue. Repeats.", "NAME", list[str], "sample.fields"),
        Flag("--open-access", "Only open-access papers.", None, bool, "sample.open_access"),
        Flag(
            "--classes",
            "Fixed bounds on citations a year, or five equal shares.",
            "fixed|quantile",
            str,
            "sample.classes",
        ),
        Flag("--split", "How to choose the test papers.", "random|time", str, "sample.split"),
        Flag("--seed", "The seed of the sample and the split.", "N", int, "sample.seed"),
    ),
    "Pairs": (
        Flag("--prompt", "The extraction prompt.", "NAME", str, "extract.prompt"),
        Flag("--pairs", "Your own goals and ideas.", "FILE", str, "extract.pairs"),
        Flag(
            "--counted-on",
            "When their citations were counted.",
            "YYYY-MM-DD",
            str,
            "ingest.counted_on",
        ),
    ),
    "Prompts": (
        Flag("--judge", "A language model that marks. Repeats.", "SPEC", list[str], "pick.judges"),
        Flag(
            "--prompts",
            "The prompts to compare, with commas.",
            "NAMES",
            str,
            "pick.prompts",
            lambda text: text.replace(",", " ").split(),
        ),
        Flag("--papers", "Papers to try each prompt on.", "N", int, "pick.papers"),
    ),
    "Reward model": (
        Flag("--reward-model", "A Hugging Face encoder or decoder.", "NAME", str, "reward.model"),
        Flag("--epochs", "Passes over the training pairs.", "N", int, "reward.epochs"),
        Flag("--workers", "Data-parallel workers.", "N", int, "reward.workers"),
        Flag(
            "--zero-shot",
            "A language model to compare with. Repeats.",
            "SPEC",
            list[str],
            "evaluation.zero_shot",
        ),
    ),
    "SFT": (
        Flag("--policy-model", "An instruction-tuned decoder.", "NAME", str, "policy.model"),
        Flag("--sft-pairs", "The most pairs to learn from.", "N", int, "sft.pairs"),
        Flag("--sft-epochs", "Passes over the pairs.", "N", int, "sft.epochs"),
        Flag(
            "--context-papers",
            "Earlier papers that the policy reads with each goal.",
            "N",
            int,
            "policy.context_papers",
        ),
    ),
    "RL": (
        Flag("--steps", "Updates of the policy in RL.", "N", int, "rl.steps"),
        Flag("--staleness", "How far rollouts may lag; 0 is in step.", "N", int, "rl.staleness"),
    ),
    "Sampling": (
        Flag(
            "--engine",
            "The library that generates text.",
            "auto|vllm|transformers",
            str,
            "sampling.engine",
        ),
    ),
    "Judging": (
        Flag(
            "--judge", "A language model that judges. Repeats.", "SPEC", list[str], "judge.judges"
        ),
        Flag("--goals", "Held-out goals to write ideas for.", "N", int, "judge.goals"),
    ),
    "Ideas": (
        Flag("--samples", "Ideas to choose from.", "N", int, "ideate.samples"),
        Flag("--seed", "Another seed gives other ideas.", "N", int, "ideate.seed"),
        Flag("--rounds", "Times to revise the best (default: 1).", "N", int, "ideate.rounds"),
        Flag(
            "--no-literature",
            "Send --llm the goal alone.",
            None,
            bool,
            "ideate.literature",
            lambda given: not given,
        ),
    ),
    "Comparison": (
        Flag(
            "--source",
            "real, base, sft, rl, a language model, or that with +literature. Repeats.",
            "NAME",
            list[str],
            "judge.sources",
        ),
    ),
    "Served language model": (
        Flag("--llm", "Writes the ideas, in place of a trained policy.", "SPEC", str, "llm.model"),
        Flag("--base-url", "The server of an openai: model.", "URL", str, "llm.base_url"),
        Flag(
            "--max-cost",
            "The most to spend in all (default: 5).",
            "DOLLARS",
            float,
            "calls.max_cost",
        ),
    ),
    "Language model": (
        Flag(
            "--llm",
            "The language model: MODEL after openai:, anthropic:, gemini:, openrouter:, ollama:, "
            "vllm: or local:; a name; or none.",
            "SPEC",
            str,
            "llm.model",
        ),
        Flag("--batch", "Use OpenAI's Batch API, at half price.", None, bool, "calls.batch"),
        Flag("--retry-failed", "Ask again where a call failed.", None, bool, "calls.retry_failed"),
    ),
    "Calls": (
        Flag("--base-url", "The model's server.", "URL", str, "llm.base_url"),
        Flag(
            "--max-cost",
            "The most that this command may spend (default: 5).",
            "DOLLARS",
            float,
            "calls.max_cost",
        ),
        Flag(
            "--dry-run",
            "Give calls, tokens and price, and call nothing.",
            None,
            bool,
            "calls.dry_run",
        ),
    ),
    "Model": (
        Flag(
            "--forecaster",
            "The forecaster that scores drafts.",
            "NAME",
            str,
            "fit.forecaster",
            str.lower,
        ),
    ),
    "Target": (
        Flag(
            "--horizon",
            "Count citations within this many years.",
            "YEARS",
            str,
            "impact.horizon",
            _years,
        ),
    ),
    "Windows": (
        Flag(
            "--cutoffs",
            "The dates to test from, as 2016..2021 or 2024-06..2025-11.",
            "RANGE",
            str,
            "backtest.cutoffs",
        ),
        Flag("--window", "The test period, as 12m.", "LENGTH", str, "backtest.window"),
        Flag("--seeds", "Runs of each random forecaster.", "N", int, "backtest.seeds"),
        Flag(
            "--labels",
            "Train on today's counts, or on those known at each cutoff.",
            "hindsight|known",
            str,
            "backtest.labels",
        ),
    ),
    "Backtest": (
        Flag(
            "--forecasters",
            "With commas: default, kernel, fame, svr, ridge, xgboost, mlp, transformer, tgcn, "
            "fame-no-spine and the other ablations, llm, llm+fame, tournament.",
            "NAMES",
            str,
            "backtest.forecasters",
            _names,
        ),
    ),
    "Server": (
        Flag(
            "--host", "Any address but loopback needs RAYSYS_TOKEN.", "ADDRESS", str, "serve.host"
        ),
        Flag("--port", "The port to listen on (default: 8000).", "N", int, "serve.port"),
        Flag("--min-replicas", "The fewest copies of each model.", "N", int, "serve.min_replicas"),
        Flag("--max-replicas", "The most copies of each model.", "N", int, "serve.max_replicas"),
    ),
    "Sweep": (
        Flag("--trials", "Trials in the search of FAME's settings.", "N", int, "sweep.trials"),
        Flag("--divisions", "Steps along a side of the simplex.", "N", int, "sweep.divisions"),
        Flag("--tuning-windows", "Earlier windows to tune on.", "N", int, "sweep.windows"),
    ),
    "Study": (
        Flag(
            "--only",
            "With commas: baselines, ablations, labels, drafts, views, signals.",
            "NAMES",
            str,
            "study.experiments",
            _names,
        ),
        Flag(
            "--horizon", "Years of the fixed-horizon target.", "YEARS", str, "study.horizon", _years
        ),
        Flag("--ratings", "A file that rates some papers.", "FILE", str, "study.ratings"),
        Flag(
            "--rating", "A column of that file. Repeats.", "NAME", list[str], "study.rating_columns"
        ),
    ),
}
_FLAGS = {flag.name: flag for flag in (*GROUPS["Calls"], *GROUPS["Settings"])}
GROUPS["Spending"] = (_FLAGS["--max-cost"], _FLAGS["--dry-run"])
GROUPS["Cap"] = (_FLAGS["--max-cost"], _FLAGS["--set"])


def overrides_from(given: dict[str, Any], groups: Sequence[str]) -> SettingsOverrides:
    """`given` holds the flags that were used, by key."""
    assigned = _pairs(given.get("set", []))
    overrides = {key: parse_yaml(value, f"--set {key}") for key, value in assigned.items()}
    for flags in map(GROUPS.__getitem__, groups):
        overrides |= {
            f.setting: f.convert(given[f.key]) for f in flags if f.setting and f.key in given
        }
    config = given.get("config")
    if config and config.startswith("s3://"):
        from raysys.workspace.remote import local_file

        config = local_file(config)
    return SettingsOverrides(given.get("preset"), config, overrides)
