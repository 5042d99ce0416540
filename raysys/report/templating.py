"""Templates in which users' text is always escaped."""

import re
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from raysys.forecast.scoring.results import SCORED_ON
from raysys.report.figures import WARNING_LABELS, standing, with_interval


def template(name: str, package: str = __package__) -> Template:
    """The templates of another package can use the report's too."""
    return _environment(package).get_template(name)


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters |= {
        "n": "{:,}".format,
        "fixed": lambda value, digits=2: f"{value:z.{digits}f}",
        "signed": lambda value: f"{value:+z.2f}".replace("-", "\N{MINUS SIGN}"),
        "percent": "{:.1%}".format,
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "with_interval": with_interval,
        "with_code": _with_code,
        "standing": standing,
    }
    templates.globals.update(SCORED_ON=SCORED_ON, WARNING_LABELS=WARNING_LABELS)
    return templates


def _with_code(message: str) -> Markup:
    """A message whose backticks become `<code>`."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))
