"""What every command does around its own work: shared flags, output and exit codes."""

import errno
import inspect
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

import typer

from raysys.cli.help import CommandsByJob, UsualFlagsFirst
from raysys.cli.options import GROUPS, overrides_from
from raysys.cli.show import dry_run
from raysys.config.load import SettingsOverrides
from raysys.errors import Unavailable, UserError
from raysys.notices import printable

if TYPE_CHECKING:
    from raysys.workspace.store import Workspace

app = typer.Typer(
    help="Forecast which research ideas are likely to matter, and train models to propose them.",
    epilog="Start with `raysys forecast demo`. `raysys COMMAND --help` lists a command's flags.",
    cls=CommandsByJob,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@dataclass(frozen=True)
class Invocation:
    location: str
    overrides: SettingsOverrides
    out: TextIO | None = None
    """Where a part of the result may be printed early. There is none with `--json`."""

    def show_now(self, show: Callable[..., None], *parts: Any) -> None:
        if self.out:
            with redirect_stdout(self.out):
                show(*parts)
            self.out.flush()

    @property
    def workspace(self) -> "Workspace":
        from raysys.workspace.store import Workspace

        return Workspace(self.location)

    def run(self, name: str, *arguments: Any, **named: Any) -> Any:
        """Calls the pipeline's command. Importing it only now keeps `--help` quick."""
        from raysys.pipeline import commands

        return getattr(commands, name)(self.workspace, self.overrides, *arguments, **named)


def command(show: Callable[[Any], None], *groups: str) -> Callable[[Callable[..., Any]], None]:
    """Registers `work(call, ...)` with the flags of `groups`; `show` prints its result."""

    def register(work: Callable[..., Any]) -> None:
        shared = [flag.parameter(group) for group in (*groups, "Output") for flag in GROUPS[group]]

        def run(**arguments: Any) -> None:
            flags = {parameter.name: arguments.pop(parameter.name) for parameter in shared}
            given = {k: v for k, v in flags.items() if v is not None and v is not False}
            out = None if "json" in given else sys.stdout
            try:
                with redirect_stdout(sys.stderr):  # whatever a library prints is not the result
                    call = Invocation(
                        given.get("workspace", "workspace"), overrides_from(given, groups), out
                    )
                    result = work(call, **arguments)
            except Exception as error:
                raise typer.Exit(_fail(error, "json" in given)) from None
            if "json" in given:
                print(json.dumps(result.to_json(), indent=2, allow_nan=False))
            else:
                (dry_run if hasattr(result, "dry_run") else show)(result)

        own = list(inspect.signature(work).parameters.values())[1:]
        vars(run).update(
            __signature__=inspect.Signature([*own, *shared]),
            __annotations__={p.name: p.annotation for p in (*own, *shared)},
        )
        app.command(work.__name__.replace("_", "-"), cls=UsualFlagsFirst, help=work.__doc__)(run)

    return register


def _fail(error: Exception, as_json: bool) -> int:
    from raysys.runtime.failures import explained

    error = explained(error)
    message = " ".join(str(error).split())
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = f"The disk is full ({message}): make room and run again to resume."
    elif isinstance(error, OSError) and not isinstance(error, Unavailable):
        message = f"Reading or writing failed ({message}): mend that and run again to resume."
    print(f"Error: {printable(message)}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    return 2 if isinstance(error, UserError) else 1
