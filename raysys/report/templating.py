"""Templates in which users' text is always escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template


def template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader("raysys.report"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["n"] = "{:,}".format
    templates.filters["fixed"] = lambda value, digits=2: f"{value:.{digits}f}"
    templates.filters["percent"] = "{:.1%}".format
    return templates.get_template(name)
