"""Cleans titles and abstracts, and makes the keys by which they are compared."""

import html
import re
import unicodedata

from raysys.workspace.manifest import content_key

# Only known tags are markup: "<subject, verb, object>" and "a<b and c>d" are the author's text.
_ATTRIBUTES = r"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+))*\s*/?>"""
_BLOCK_TAG = re.compile(
    r"</?(?:p|br|hr|div|li|ul|ol|h[1-6]|sec|title|abstract\w*|jats:(?:p|sec|title|list[\w-]*))"
    + _ATTRIBUTES,
    re.IGNORECASE,
)
_INLINE_TAG = re.compile(
    r"</?(?:a|b|i|u|em|strong|sub|sup|inf|span|font|small|tt|code|sc|scp|italic|bold|underline"
    r"|monospace|tex|tex-math|formula|inline-formula|math|uri|xref|ext-link|\w+:[\w-]+)"
    + _ATTRIBUTES,
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"<<ETX>>|\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ud800-\udfff]")
_ENTITY = re.compile(r"&#?\w+;")
_TEX_STYLE = re.compile(r"\\(?:emph|text(?:bf|it|sc|tt|rm)|url)\{([^{}]*)\}")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

_NOTICE = re.compile(
    r"(?=[©(ACPT])(?:"  # the first letters of what follows, which makes a search four times as fast
    r"(?:Crown\s+)?(?:Copyright:?\s*)?(?:©|\([Cc]\)\s*(?=(?:19|20)\d\d\b))"
    r"|(?:Crown\s+)?(?:Copyright|COPYRIGHT):?\s+(?:\([Cc]\)|(?:19|20)\d\d\b)"
    r"|(?:(?<=[.?!] )|^)(?:Published by [A-Z]|All [Rr]ights [Rr]eserved"
    r"|This article is protected by copyright|This is an open[ -]access article"
    r"|\(PsycI(?:NFO|nfo) Database Record))"
)
_LONGEST_NOTICE = 600
_SENTENCE_END = re.compile(r"\.\s+(?=[A-Z©][^.])")
_BOUNDARY = re.compile(
    r"(?<=[.?!])"  # first, so that the rest is seldom tried
    r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bal\.)(?<!\bvs\.)(?<!\bcf\.)(?<!\bFig\.)(?<!\b[A-Z]\.)"
    r"(?<!w\.r\.t\.)(?<!a\.k\.a\.)(?<!\bNo\.)"
    r"(?:\s+(?=[\"(]?[A-Z0-9$])|(?<=[a-z]{3}\.)(?=[A-Z][a-z]+ ))"
)
_LABEL = re.compile(r"^(?:Abstract|ABSTRACT)(?:\s*[:.\u2014\u2013]\s*|\s+(?=[A-Z]))")
_NO_TEXT = {"[no abstract available]", "no abstract available", "[no title available]"}
_PLACEHOLDER = re.compile(
    r"\W*(?:(?:there is |this (?:\w+ ){1,2}(?:has|contains) )?no (?:abstract|summary)"
    r"(?: text)?(?: (?:is|was|has been))?(?: (?:available|provided|found|given|included|required))?"
    r"|(?:an |the )?(?:abstract|summary) (?:is |was )?(?:not (?:\w+ )?(?:available|provided|found"
    r"|included|required|applicable)|unavailable|missing|withheld)"
    r"|this (?:\w+ ){1,2}does not (?:have|contain|include) an abstract|without (?:an )?abstract)"
    r"(?:[^\w\s-].{0,60}| (?:for (?:this|the)|so|from|in this|at)\b.{0,300})?"
    r"|\W*(?:abstract|not available|unavailable|not applicable|not provided|international audience"
    r"|peer[ -]reviewed|(?:click to (?:in|de)crease image size ?)+)\W*",
    re.IGNORECASE,
)
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
MAX_TEXT = 20_000
MISSING = {"", "-", "--", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "null", "none"}


def clean(text: str) -> str:
    """Returns plain text on one line, which is empty if the cell only says that it has none."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _HIDDEN.sub("", text)
    text = _INLINE_TAG.sub("", _BLOCK_TAG.sub(" ", text))
    text = _TEX_STYLE.sub(r"\1", text)
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_QUOTES).split())
    return "" if text.lower() in MISSING or text.lower() in _NO_TEXT else text


def clean_abstract(text: str) -> str:
    """Cleans an abstract and removes the publisher's notice, which gives away year and venue.

    Words that only stand in for an abstract give none.
    """
    text = _without_notice(_LABEL.sub("", clean(text)))
    return "" if len(text) < 400 and _PLACEHOLDER.fullmatch(text) else text


def _without_notice(text: str) -> str:
    while _NOTICE.match(text):
        end = _SENTENCE_END.search(text)
        text = text[end.end() :] if end else ""
    for notice in _NOTICE.finditer(text, max(0, len(text) - _LONGEST_NOTICE)):
        before, after = text[: notice.start()].rstrip(), text[notice.end() :].lstrip()
        if not _is_authors_text(notice[0].strip(), before, after):
            return before
    return text


def _is_authors_text(mark: str, before: str, after: str) -> bool:
    """Knows "the Matlab© toolbox", and the item in "(b) size and (c) 2000 cases"."""
    in_sentence = before[-1:] not in '.?!)"'
    if mark == "©":
        return in_sentence and not after[:4].isdigit()
    if mark not in ("(c)", "(C)"):
        return False
    follows_item = before.rfind("(b)" if mark.islower() else "(B)") > before.rfind(mark)
    counts_things = bool(re.match(r"\d{4}[ -](?!by\b)[a-z]", after))
    return follows_item + in_sentence + counts_things > 1


def with_subtitle(title: str, subtitle: str) -> str:
    if not subtitle or match_key(title).endswith(match_key(subtitle)):
        return title
    joint = "" if not title else " " if title[-1] in ":.?!" else ": "
    return f"{title}{joint}{subtitle}"


def paper_text(title: str, abstract: str | None) -> str:
    """Joins a title and an abstract into the text that encoders and forecasters read."""
    joint = "" if not (title and abstract) else " " if title[-1] in ".?!" else ". "
    return f"{title}{joint}{abstract or ''}"[:MAX_TEXT]


def split_sentences(text: str) -> list[str]:
    return [sentence for piece in _BOUNDARY.split(text) if (sentence := piece.strip(' "'))]


def abstract_key(abstract: str | None) -> str | None:
    return content_key(match_key(abstract)) if abstract else None


def match_key(text: str) -> str:
    """Keeps only letters and digits, without case or accents, so that two spellings match."""
    if text.isascii():
        return text.encode().translate(None, _PUNCTUATION).lower().decode()
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def shortens(short: str, name: str) -> bool:
    """Whether leaving out some of the name's letters gives `short`."""
    letters = iter(name)
    return all(letter in letters for letter in short)


def first_words(text: str, count: int) -> str:
    return " ".join(text.split()[:count])
