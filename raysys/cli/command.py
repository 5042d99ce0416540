"""What every command does around its own work: shared flags, output and exit codes."""

import errno
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TextIO

import typer

from raysys.cli import terminal
from raysys.cli.help import HELP_ALL, CommandsByJob, UsualFlagsFirst, panel_of
from raysys.cli.options import flags_for, overrides_from
from raysys.cli.show import dry_run
from raysys.config.load import SettingsOverrides
from raysys.errors import Unavailable, UserError
from raysys.pipeline.catalogue import offered_by, stage_named

if TYPE_CHECKING:
    from raysys.workspace.store import Workspace

Show = Callable[[Any], None]
Work = Callable[..., Any]

SETTINGS = ("preset", "config", "set")
ON_RAY = (*SETTINGS, "ray.address")


class Commands(CommandsByJob):
    """A command's flags follow from its stages, which are imported only once it is named."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, name and COMMANDS[name].parser(), rest


app = typer.Typer(
    help="Review drafts against a field's papers, and forecast which ideas will matter.",
    epilog="Start with `raysys forecast demo`. `raysys COMMAND --help` lists its flags.",
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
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


@dataclass(frozen=True)
class Command:
    name: str
    work: Work
    """It takes an `Invocation`, and then the command's own arguments."""
    show: Show
    settings: Sequence[str]
    stages: Sequence[str]

    def parser(self) -> Any:
        """The command as Typer runs it, with the flags of its stages' settings and of its own."""
        read = [key for name in offered_by(self.stages) for key in stage_named(name).settings]
        flags = flags_for([*read, *self.settings])

        def run(**arguments: Any) -> None:
            del arguments[HELP_ALL.name]
            values = {setting: arguments.pop(flag.key) for setting, flag in flags.items()}
            given = {k: v for k, v in values.items() if v is not None and v is not False}
            self._run(given, arguments)

        parameters = list(inspect.signature(self.work).parameters.values())[1:]
        parameters += [flag.parameter(panel_of(setting)) for setting, flag in flags.items()]
        parameters.append(HELP_ALL)
        vars(run).update(
            __signature__=inspect.Signature(parameters),
            __annotations__={parameter.name: parameter.annotation for parameter in parameters},
        )
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(self.name, cls=UsualFlagsFirst, help=self.work.__doc__)(run)
        return typer.main.get_command(alone)

    def _run(self, given: dict[str, Any], arguments: dict[str, Any]) -> None:
        as_json, location = "json" in given, given.get("workspace", "workspace")
        terminal.verbose.set("verbose" in given)
        out = None if as_json else sys.stdout
        try:
            with redirect_stdout(sys.stderr):  # whatever a library prints is not the result
                result = self.work(Invocation(location, overrides_from(given), out), **arguments)
        except Exception as error:
            raise typer.Exit(_fail(error, as_json)) from None
        if as_json:
            print(json.dumps(result.to_json(), indent=2, allow_nan=False))
        elif table := getattr(result, "csv", None):
            print(table, end="")
        else:
            (dry_run if hasattr(result, "dry_run") else self.show)(result)


COMMANDS: dict[str, Command] = {}


def command(show: Show, *settings: str, stages: Sequence[str] = ()) -> Callable[[Work], None]:
    """Registers the function as the command of its name. `show` prints its result."""

    def register(work: Work) -> None:
        name = work.__name__
        COMMANDS[name] = Command(name, work, show, (*settings, *(ON_RAY if stages else ())), stages)
        app.command(name, help=work.__doc__)(lambda: None)  # for the list that `--help` gives

    return register


def _fail(error: Exception, as_json: bool) -> int:
    from raysys.runtime.failures import explained

    error = explained(error)
    message = " ".join(str(error).split())
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message = f"The disk is full ({message}): make room and run again to resume."
    elif isinstance(error, OSError) and not isinstance(error, Unavailable):
        message = f"Reading or writing failed ({message}): mend that and run again to resume."
    terminal.error(message)
    if as_json:
        print(json.dumps({"error": message}))
    return 2 if isinstance(error, UserError) else 1
