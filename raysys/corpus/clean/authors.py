"""Reads authors' names, as "Family, Given" wherever the source tells the two apart."""

import re
from typing import Any

from raysys.corpus.clean.text import clean, match_key
from raysys.corpus.clean.values import as_token

MOST_AUTHORS = 100
_LONGEST_LIST, _LONGEST_NAME = 20_000, 200
_INITIALS = r"(?:[^\W\d_a-z]\.?[ -]?){1,3}"
_INITIALS_LAST = re.compile(rf"([^,]*[a-z][^,]*?),? ({_INITIALS})")
_ASIDE = re.compile(r"\s*\([^()]*\)")
_NOBODY = {"anonymous", "noauthornameavailable", "others", "etal", ""}


def as_authors(cell: Any) -> list[str] | None:
    """Reads a list of names or of a service's records, or names in one text."""
    items = cell if isinstance(cell, list) else _divided(as_token(cell)[:_LONGEST_LIST])
    names = (_name(item) for item in items[:MOST_AUTHORS])
    return [name for name in names if match_key(name) not in _NOBODY] or None


def family_name(author: str) -> str:
    return author.partition(",")[0] if "," in author else author.rpartition(" ")[2]


def _divided(text: str) -> list[str]:
    if text.startswith(("['", '["')):  # a list that was saved as text
        return re.split(r"""['"], ?['"]""", text[2:-2])
    text = _ASIDE.sub("", clean(text.replace("\n", " ")))
    if re.search("[;|]", text):
        return re.split("[;|]", text)
    names: list[str] = []
    for group in re.split(r",? (?:and|&) ", text):
        pieces = [piece.strip() for piece in group.split(",")]
        if len(pieces) == 2 and not all(" " in piece for piece in pieces):  # "Family, Given"
            pieces = [group]
        for piece in pieces:
            if names and re.fullmatch(rf"{_INITIALS}|Jr\.?", piece):
                piece = f"{names.pop()}, {piece}"
            names.append(piece)
    return names


def _name(item: Any) -> str:
    if isinstance(item, dict):
        parts = filter(None, map(item.get, ("non-dropping-particle", "family")))
        family = " ".join(map(as_token, parts))
        whole = item.get("author") or item.get("literal") or item
        item = f"{family}, {as_token(item.get('given'))}" if family else whole
    name = _ASIDE.sub("", clean(as_token(item)[:_LONGEST_NAME])).strip(" ,")
    if "\\" in name:  # as arXiv writes accents
        from raysys.corpus.clean.tex import tex_to_text

        name = tex_to_text(name)
    if (written := _INITIALS_LAST.fullmatch(name)) and written[2].isupper():  # "Smith JK"
        return f"{written[1]}, {' '.join(f'{c}.' for c in written[2] if c.isalpha())}"
    return name
