"""Messages advise the command line's flags. This rewords that advice for a program or a page."""

import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from raysys.errors import UserError
from raysys.notices import Notice

SETTINGS = {
    "--base-url": "llm.base_url",
    "--batch": "calls.batch",
    "--candidates": "graph.candidates",
    "--column": "ingest.columns",
    "--counted-on": "ingest.counted_on",
    "--counts-from": "signals.counts_from",
    "--cutoffs": "backtest.cutoffs",
    "--date-order": "ingest.date_order",
    "--embedding-model": "embed.model",
    "--field": "select.fields",
    "--forecaster": "fit.forecaster",
    "--forecasters": "backtest.forecasters",
    "--horizon": "impact.horizon",
    "--labels": "backtest.labels",
    "--limit": "select.limit",
    "--llm": "llm.model",
    "--max-cost": "calls.max_cost",
    "--open-access": "select.open_access",
    "--refresh": "services.refresh",
    "--retry-failed": "calls.retry_failed",
    "--samples": "ideate.samples",
    "--since": "select.since",
    "--until": "select.until",
    "--window": "backtest.window",
}
_IN_PYTHON = {flag: f'settings["{key}"]' for flag, key in SETTINGS.items()} | {
    **{f"--{name}": f"`{name}`" for name in ("title", "text", "improve", "policy")},
    "--from": "`own_work`",
    "--no-literature": 'settings["ideate.literature"] = False',
    "-n": "`n`",
    "-w": "`workspace`",
}
_ON_PAGE = {
    "--retry-failed asks again": "sending the same request again retries them",
    "run again with --retry-failed": "send the request again",
    "raise --samples for more": "ask again for more",
    "use a stronger one, or --no-literature": "the server needs a stronger one",
    ", no more than --samples": "",
    "-n cannot": "n cannot",
}
_ADVICE = re.compile(
    r"`[^`]*`|--column (?P<field>\w+)=(?P<name>NAME)?|--set (?P<key>[\w.]+)=(?P<value>[\w-]+)"
    r"|(?<![\w-])--?[a-z][a-z-]*"
)
_Given = ParamSpec("_Given")
_Returned = TypeVar("_Returned")


def in_python(message: str) -> str:
    """A whole command in backticks stays as it is."""

    def reworded(advice: re.Match[str]) -> str:
        if advice["field"]:
            return f'settings["ingest.columns"] = {{"{advice["field"]}": "{advice["name"] or ""}"}}'
        if advice["key"]:
            return f'settings["{advice["key"]}"] = "{advice["value"]}"'
        return _IN_PYTHON.get(advice[0], advice[0])

    return _ADVICE.sub(reworded, message)


def on_page(message: str) -> str:
    """A visitor can only send a request again. Any other flag is for whoever runs the server."""
    for advice, reworded in _ON_PAGE.items():
        message = message.replace(advice, reworded)
    has_flag = any(advice[0].startswith("--") for advice in _ADVICE.finditer(message))
    return f"{message} Only whoever runs this server can change that." if has_flag else message


def reworded(notices: list[Notice], reword: Callable[[str], str]) -> list[Notice]:
    return [Notice(notice.kind, reword(notice)) for notice in notices]


def for_python(method: Callable[_Given, _Returned]) -> Callable[_Given, _Returned]:
    """Rewords the errors of a function of the Python API, and the notices of its result."""

    @wraps(method)
    def call(*arguments: _Given.args, **named: _Given.kwargs) -> _Returned:
        try:
            result = method(*arguments, **named)
        except UserError as error:
            error.args = tuple(in_python(a) if isinstance(a, str) else a for a in error.args)
            raise
        if isinstance(result, dict) and "notices" in result:
            result["notices"] = list(map(in_python, result["notices"]))
        elif hasattr(result, "notices"):
            result.notices = reworded(result.notices, in_python)
        return result

    return call
