"""How each service reads a query. Each function turns one into a test of a paper.

A paper is a mapping from arXiv's prefixes to text; `all` is its title and abstract.
A query that the service would refuse raises `ValueError`.
"""

import re
from fnmatch import fnmatchcase
from functools import cache

STOP_WORDS = re.compile(
    "a|an|and|are|as|at|be|but|by|for|if|in|into|is|it|no|not|of|on|or|such|that|the|their|then|"
    "there|these|they|this|to|was|will|with"
)
PREFIX = "(?:abs|all|au|cat|co|doi|id|jr|rn|submittedDate|ti):"


def has(field, phrase):
    wanted = re.findall(r"[\w*?]+", phrase.lower())

    @cache
    def occurs(text):
        words = re.findall(r"\w+", text.lower())
        starts = range(len(words) - len(wanted) + 1)
        return any(all(map(fnmatchcase, words[start:], wanted)) for start in starts)

    return lambda paper: occurs(paper.get(field, ""))


def joined(operator, left, right):
    return {
        "AND": lambda paper: left(paper) and right(paper),
        "OR": lambda paper: left(paper) or right(paper),
        "ANDNOT": lambda paper: left(paper) and not right(paper),
    }[operator]


def whole(expression, tokens):
    try:
        test = expression()
    except IndexError:
        raise ValueError("the query ends early") from None
    if tokens:
        raise ValueError(f"unexpected {tokens[0]}")
    return test


def arxiv(query):
    """Operators have no precedence and group to the right. A missing one is OR."""
    query = re.sub(r"submittedDate:\[([\d-]+) TO ([\d-]+)\]", r'submittedDate:"\1 \2"', query)
    tokens = re.findall(rf'"[^"]*"|[()]|{PREFIX}|[^"()\s]+', query)

    def expression():
        left = operand()
        if not tokens or tokens[0] == ")":
            return left
        operator = tokens.pop(0) if tokens[0] in ("AND", "OR", "ANDNOT", "NOT") else "OR"
        return joined("ANDNOT" if operator == "NOT" else operator, left, expression())

    def operand():
        token, field = tokens.pop(0), "all"
        if token == "(":
            inside = expression()
            tokens.pop(0)
            return inside
        if re.fullmatch(PREFIX, token):
            field, token = token[:-1], tokens.pop(0)
        if token in ("(", ")", "AND", "OR", "ANDNOT", "NOT") or re.fullmatch(PREFIX, token):
            raise ValueError(f"unexpected {token}")
        return term(field, token.strip('"'))

    def term(field, value):
        if field == "submittedDate":
            first, _, last = value.partition(" ")
            return lambda paper: first <= paper["submitted"] <= last.ljust(12, "9")
        if field == "cat":
            return lambda paper: fnmatchcase(paper["cat"], value)
        if field in ("all", "ti", "abs") and (len(value) == 1 or STOP_WORDS.fullmatch(value)):
            return lambda paper: False
        return has(field, value)

    return whole(expression, tokens)


def left_to_right(tokens, either, without):
    """Neither Lucene nor Elasticsearch's simple syntax gives AND precedence over OR."""

    def expression():
        test = operand()
        while tokens and tokens[0] != ")":
            operator = {either: "OR", without: "ANDNOT"}.get(tokens[0])
            if operator:
                tokens.pop(0)
            test = joined(operator or "AND", test, operand())
        return test

    def operand():
        token = tokens.pop(0)
        if token in (")", either, without):
            raise ValueError(f"unexpected {token}")
        if token != "(":
            return has("all", token)
        inside = expression()
        tokens.pop(0)
        return inside

    return whole(expression, tokens)


def openalex(query, exact):
    if "|" in query or any(word.startswith("!") for word in query.split()):
        raise ValueError("The search parameter does not support the | or ! operator.")
    if re.search(r"[*?]", query) and not exact:
        raise ValueError("Wildcards (* or ?) require exact (no-stem) search.")
    tokens = re.findall(r'"[^"]*"|[()]|[^"()\s]+', query)
    return left_to_right([token for token in tokens if token != "AND"], "OR", "NOT")


def semantic_scholar(query):
    """`OR` and `NOT` are words like any other."""
    tokens = re.findall(r'"[^"]*"|[()|]|(?<!\S)-|[^"()|\s]+', query)
    return left_to_right(tokens, "|", "-")
