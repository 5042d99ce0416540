"""Templates in which users' text is always escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from raysys.report.figures import with_interval


def template(name: str, package: str = "raysys.report") -> Template:
    templates = Environment(
        loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["n"] = "{:,}".format
    templates.filters["fixed"] = lambda value, digits=2: f"{value:.{digits}f}"
    templates.filters["percent"] = "{:.1%}".format
    templates.filters["with_interval"] = with_interval
    return templates.get_template(name)
