"""Tells what kind of work a row is, from its document types, title and abstract."""

import re
from collections.abc import Sequence

from raysys.corpus.clean.text import match_key

_RETRACTED_TYPES = {"retracted", "retractedpublication", "retractedarticle"}
_RETRACTED = re.compile(
    r"^\W?retracted(?: (?:article|chapter|paper))?\s*(?:[:\])]|[-\u2013\u2014] )\s*"
    r"|\s*[(\[]retracted(?: article\b[^()]*)?[)\]]$",
    re.IGNORECASE,
)


def is_retracted(title: str, types: Sequence[str]) -> bool:
    return bool(_RETRACTED.search(title)) or not _RETRACTED_TYPES.isdisjoint(map(match_key, types))
