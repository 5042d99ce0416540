"""The page and the API's documentation, which load nothing from elsewhere."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Response

from raysys.corpus.clean.text import MAX_TEXT
from raysys.report.templating import template
from raysys.serve.schemas import MOST_FILE_BYTES
from raysys.serve.uploads import SUFFIXES

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'none'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_LIMITS = {
    "minimum": "from {:,.0f}",
    "maximum": "up to {:,.0f}",
    "maxItems": "up to {:,} items",
    "maxLength": "up to {:,} characters",
}


def pages(specification: Callable[[], dict[str, Any]]) -> APIRouter:
    routes, static = APIRouter(include_in_schema=False), files("raysys.serve") / "static"
    shared = files("raysys.report") / "templates"
    styles = shared / "base.css", shared / "review.css", shared / "trends.css", static / "page.css"
    limits = {"most_text": MAX_TEXT, "most_bytes": MOST_FILE_BYTES, "suffixes": SUFFIXES}
    documentation = template("docs.html", "raysys.serve")
    for path, kind, content in (
        ("/", "text/html", template("page.html", "raysys.serve").render(limits).encode()),
        ("/page.js", "text/javascript", (static / "page.js").read_bytes()),
        ("/page.css", "text/css", b"".join(style.read_bytes() for style in styles)),
        ("/docs", "text/html", documentation.render(api=specification(), kind=_kind).encode()),
    ):
        routes.add_api_route(path, _giving(content, kind))
    return routes


def _giving(content: bytes, kind: str) -> Callable[[], Any]:
    async def give() -> Response:
        return Response(content, headers=_HEADERS, media_type=kind)

    return give


def _kind(schema: dict[str, Any]) -> str:
    """A JSON schema's type and limits, in words."""
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(schema["enum"])
    name = f"list of {_kind(schema['items'])}" if "items" in schema else schema.get("type", "any")
    limits = ", ".join(words.format(schema[key]) for key, words in _LIMITS.items() if key in schema)
    return f"{name} ({limits})" if limits else name
