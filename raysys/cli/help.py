"""The layout of `--help`: one screen of commands by job, or of a command's usual flags."""

from inspect import Parameter
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

JOBS = {
    "Review a draft": {
        "review": "Missing citations, closest prior work and a forecast",
        "score": "Rank drafts by their forecast of citations",
        "search": "Find papers by words, by meaning or like another",
    },
    "Map a field": {
        "forecast": "Read a field's papers, and learn what gets cited",
        "update": "Add its new papers",
        "trends": "Show which topics are rising or fading",
    },
    "Get ideas": {
        "ideate": "Propose ideas for a research goal",
        "align": "Train a model that proposes ideas",
    },
    "Use it from a browser or an agent": {
        "serve": "Serve a page and an HTTP API",
        "mcp": "Offer search and review to an agent",
    },
}
OTHERS = {
    "Inspect": ("status", "report", "doctor", "settings"),
    "Experiment": ("sweep", "study"),
    "Train by steps": ("sample", "extract", "pick-prompt", "train-reward", "sft", "rl", "judge"),
    "Map by steps": (),
}
"""These are only named. The last has every command that is not listed."""
WIDTH = 80

_PAID = ("--llm", "--max-cost", "--dry-run")
_USUAL = {
    "forecast": ("--field", "--since", "--until", "--limit", "--counted-on", "--column"),
    "ingest": ("--field", "--since", "--until", "--limit", "--counted-on", "--column"),
    "review": ("--llm",),
    "update": ("--counted-on", "--max-cost"),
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
_ALWAYS_USUAL = ("--workspace", "--json", "--verbose", "--help-all")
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
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.width = WIDTH
        formatter.write_usage("raysys", "[--version] COMMAND ...")
        formatter.write_text(self.help)
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(f"{name:8}", text) for name, text in commands.items()])
        listed = {name for names in (*JOBS.values(), *OTHERS.values()) for name in names}
        steps = [name for name in self.commands if name not in listed]
        formatter.write_paragraph()
        formatter.write_dl([(f"{job}:", ", ".join(OTHERS[job] or steps)) for job in OTHERS])
        formatter.write_paragraph()
        formatter.write_text(self.epilog)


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

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.width = WIDTH
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        formatter.write_usage(f"raysys {self.name}", " ".join([*map(_usage, arguments), "[FLAGS]"]))
        formatter.write_text(self.help)
        panels: dict[str | None, list[tuple[str, str]]] = {None: []}
        for param in self.params:
            if isinstance(param, TyperArgument):
                panels[None].append((_usage(param).strip("[.]"), param.help or ""))
            elif isinstance(param, TyperOption):
                takes = "" if param.is_flag else param.metavar or str(param.name).upper()
                row = f"{', '.join(param.opts)} {takes}".strip(), param.help or ""
                panels.setdefault(param.rich_help_panel, []).append(row)
        for title, rows in panels.items():
            if title is None or "all" in ctx.meta:
                with formatter.section(title or "Usual flags"):
                    formatter.write_dl(rows, col_max=22)


def _show_all(ctx: typer.Context, wanted: bool) -> None:
    if wanted:
        ctx.meta["all"] = True
        print(ctx.get_help())
        raise typer.Exit


_ALL = typer.Option(
    "--help-all", callback=_show_all, is_eager=True, help="List every flag.", rich_help_panel="Help"
)
HELP_ALL = Parameter(
    "help_all", Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, _ALL]
)


def _usage(argument: TyperArgument) -> str:
    name = (argument.metavar or str(argument.name).upper()) + "..." * (argument.nargs != 1)
    return name if argument.required else f"[{name}]"
