"""Parses a query as people type it, so that each service can be asked in its own syntax.

`NOT` binds tightest, then `AND`, which words side by side also mean, then `OR`.
"""

import re
from collections import deque
from dataclasses import dataclass

from raysys.errors import UserError

_DEEPEST = 20
_FIELDS = r"(?:ti|au|abs|cat): ?|(?:title|co|jr|rn|id|doi|all|submittedDate|lastUpdatedDate):(?=\S)"
_TOKEN = re.compile(
    r"(?P<bracket>[()])"
    r"|(?P<OR>\|+|OR(?![^\s\"()|]))"
    r"|(?P<NOT>(?:AND)?NOT(?![^\s\"()|])|(?<![^\s(|])[-!](?=[\w\"(]))"
    r"|(?P<AND>AND(?![^\s\"()|]))"
    rf"|(?P<field>{_FIELDS})"
    r'|(?P<term>"[^"]*"(?:~\d+)?(?:~"[^"]*")*|\[[\d-]+ TO [\d-]+\]|[^\s"()|]+)'
)
_CURLY_QUOTES = str.maketrans("“”„«»", '"""""')


@dataclass(frozen=True)
class Term:
    text: str
    """A word, or a phrase with its quotes."""
    field: str | None = None
    """One of arXiv's prefixes, as `ti`."""


@dataclass(frozen=True)
class AllOf:
    wanted: tuple["Query", ...]
    unwanted: tuple["Query", ...] = ()


@dataclass(frozen=True)
class AnyOf:
    options: tuple["Query", ...]


Query = Term | AllOf | AnyOf
Tokens = deque[tuple[str, str]]
"""Each token's kind and text."""


class BadQuery(UserError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"The query {problem}.")


def parse(text: str) -> Query:
    """Returns the query's tree, in which every `AllOf` wants something."""
    text = text.translate(_CURLY_QUOTES)
    if text.count('"') % 2:
        raise BadQuery("has a quote that is not closed: close it, or remove it")
    tokens = Tokens()
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match[0]
        if kind != "term":
            tokens.append((word if kind == "bracket" else kind, word))
        elif any(map(str.isalnum, word)):
            word = re.sub(r"\?(?!\?*\w)", "", word)  # it is a wildcard only inside a word
            word = word.replace("|", " ").replace("!", "")  # OpenAlex refuses them even in quotes
            word = word.lstrip("-+")
            tokens.append(("term", word.lower() if word in ("AND", "OR", "NOT") else word))
    query = _any_of(tokens, None, 0)
    if tokens:
        raise BadQuery("closes a bracket that it did not open: pair its brackets")
    return _not_only_negative(query)


def terms_of(query: Query) -> list[Term]:
    if isinstance(query, Term):
        return [query]
    parts = query.options if isinstance(query, AnyOf) else query.wanted + query.unwanted
    return [term for part in parts for term in terms_of(part)]


def written(query: Query, either: str, without: str) -> str:
    """Writes a query for a service that has no fields, and that needs all words side by side."""

    def operand(part: Query) -> str:
        text = written(part, either, without)
        return text if isinstance(part, Term) else f"({text})"

    if isinstance(query, AnyOf):
        return either.join(map(operand, query.options))
    if isinstance(query, AllOf):
        return without.join([" ".join(map(operand, query.wanted)), *map(operand, query.unwanted)])
    if query.field:
        raise BadQuery(f"has '{query.field}:', which only arXiv knows: leave it out, or use arxiv:")
    return query.text


def _any_of(tokens: Tokens, field: str | None, depth: int) -> Query:
    if depth > _DEEPEST:
        raise BadQuery(f"has brackets more than {_DEEPEST} deep: simplify it")
    options = [_all_of(tokens, field, depth)]
    while _take(tokens, "OR"):
        options.append(_all_of(tokens, field, depth))
    return AnyOf(tuple(map(_not_only_negative, options))) if len(options) > 1 else options[0]


def _all_of(tokens: Tokens, field: str | None, depth: int) -> Query:
    wanted: list[Query] = []
    unwanted: list[Query] = []
    while True:
        negated, part = _take(tokens, "NOT"), _operand(tokens, field, depth)
        if negated:
            unwanted.append(_not_only_negative(part))
        elif isinstance(part, AllOf):
            wanted += part.wanted
            unwanted += part.unwanted
        else:
            wanted.append(part)
        if not _take(tokens, "AND") and (not tokens or tokens[0][0] in ("OR", ")")):
            is_one = len(wanted) == 1 and not unwanted
            return wanted[0] if is_one else AllOf(tuple(wanted), tuple(unwanted))


def _operand(tokens: Tokens, field: str | None, depth: int) -> Query:
    field = (_take(tokens, "field") or "").rstrip(": ") or field
    if text := _take(tokens, "term"):
        return Term(text, field)
    if not _take(tokens, "("):
        place = f"before '{tokens[0][1]}'" if tokens else "at its end"
        raise BadQuery(f"lacks a word {place}: add one, or remove the operator or bracket")
    inside = _any_of(tokens, field, depth + 1)
    if not _take(tokens, ")"):
        raise BadQuery("has a bracket that is not closed: pair its brackets")
    return inside


def _take(tokens: Tokens, kind: str) -> str | None:
    return tokens.popleft()[1] if tokens and tokens[0][0] == kind else None


def _not_only_negative(query: Query) -> Query:
    if isinstance(query, AllOf) and not query.wanted:
        raise BadQuery("has NOT with nothing to look for: write it as 'maps NOT genes'")
    return query
