"""The layout of `--help`: commands by job, and each command's usual flags first."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

JOBS = {
    "Map a field": ("forecast", "trends", "report"),
    "Review a draft": ("review", "score"),
    "Get ideas": ("ideate",),
    "Train an ideator": ("align", "train-reward", "sft", "rl", "judge"),
    "Use it from a browser or an agent": ("serve", "mcp"),
    "Check the workspace and the machine": ("status", "doctor", "settings"),
    "Experiment with FAME": ("sweep", "study"),
    "Run one step": ("ingest", "signals", "embed", "graph", "backtest", "fit", "sample", "extract"),
}
"""A command that is not listed comes at the end of the last job."""

_PAID = ("--llm", "--max-cost", "--dry-run")
_USUAL = {
    "forecast": ("--field", "--since", "--until", "--limit", "--counted-on", "--column"),
    "ingest": ("--field", "--since", "--until", "--limit", "--counted-on", "--column"),
    "review": _PAID,
    "ideate": _PAID,
    "align": ("--counted-on", "--preset", "--steps", "--judge", "--max-cost", "--dry-run"),
    "train-reward": ("--size", "--split", "--pairs"),
    "sft": ("--policy-model", "--preset"),
    "rl": ("--steps", "--preset"),
    "judge": ("--judge", "--source", "--max-cost", "--dry-run"),
    "serve": ("--port", "--host", "--llm", "--max-cost"),
    "doctor": ("--preset", "--address"),
    "settings": ("--preset", "--config", "--set"),
    "sweep": ("--trials", "--cutoffs"),
    "study": ("--only", "--cutoffs"),
    "signals": ("--services",),
    "embed": ("--embedding-model",),
    "graph": _PAID,
    "backtest": ("--forecasters", "--cutoffs", "--window"),
    "fit": ("--forecaster",),
    "sample": ("--size", "--split"),
    "extract": ("--pairs", *_PAID),
    "pick-prompt": ("--judge", *_PAID),
}
"""Shared flags that follow a command's own in its first panel."""
_ALWAYS_USUAL = ("--workspace", "--json")
_PANELS = {
    "Reading papers": ("ingest", "select", "shards", "services", "signals"),
    "Models": ("embed", "graph", "fit", "impact"),
    "Language model": ("llm", "calls"),
    "Settings": ("preset", "config", "set", "ray"),
    "Pairs": ("extract", "pick"),
    "Reward model": ("reward", "evaluation"),
    "SFT": ("policy", "sft"),
    "RL": ("rl",),
}
"""The sections whose flags are not in a panel of the section's own name."""


def panel_of(setting: str) -> str:
    section = setting.partition(".")[0]
    shared = (panel for panel, sections in _PANELS.items() if section in sections)
    return next(shared, section.capitalize())


class CommandsByJob(TyperGroup):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        job_of = {name: job for job, names in JOBS.items() for name in names}
        listed = {name: self.commands[name] for name in job_of}
        self.commands = listed | dict(self.commands)
        for name, command in self.commands.items():
            if isinstance(command, TyperCommand):
                command.rich_help_panel = job_of.get(name, list(JOBS)[-1])

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_metavars(super().get_params(ctx))


class UsualFlagsFirst(TyperCommand):
    def __init__(self, name: str, **arguments: Any) -> None:
        super().__init__(name, **arguments)
        positional = [param for param in self.params if isinstance(param, TyperArgument)]
        options = {param.opts[0]: param for param in self.params if isinstance(param, TyperOption)}
        first = [flag for flag, option in options.items() if not option.rich_help_panel]
        first += [*_USUAL.get(name, ()), *_ALWAYS_USUAL]
        for flag in first:
            options[flag].rich_help_panel = None
        self.params = [*positional, *({flag: options[flag] for flag in first} | options).values()]
        # Typer's panel of arguments always shows their Python types, so they are put in the text.
        for argument in positional:
            argument.hidden = True
            label = argument.metavar or str(argument.name).upper()
            self.help = f"{self.help}\n\n{label}: {argument.help}"

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_metavars(super().get_params(ctx))


def _with_metavars(parameters: list[Any]) -> list[Any]:
    """Without a metavar, Typer would show an option's Python type."""
    for option in parameters:
        if isinstance(option, TyperOption) and option.metavar is None:
            option.metavar = "" if option.is_flag else str(option.name).upper()
    return parameters
