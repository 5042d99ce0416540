"""Finds what releases up to a272c20 fetched for a query. Their folders' names lack the plan."""

from collections.abc import Mapping
from typing import Any

from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

_DEFAULT_LIMIT = 5000


def earlier_fetch(
    service: Folder, url: str, query: str, selection: Mapping[str, Any], is_default_limit: bool
) -> tuple[Folder, int] | None:
    """Returns the folder that the same command filled, and the limit that it had then."""
    limits = [selection["limit"], _DEFAULT_LIMIT] if is_default_limit else [selection["limit"]]
    for limit in limits:
        folder = service / digest([url, query, {**selection, "limit": limit}])
        if folder.sizes().keys() - {"begun.json"}:
            return folder, limit
    return None
