"""Which sentences of a draft are its claims: what it says that it does or finds."""

import re
from collections.abc import Iterator
from itertools import chain, zip_longest

from raysys.corpus.clean.text import split_sentences
from raysys.corpus.drafts import Draft
from raysys.corpus.manuscripts.body import Passage, without_marks

MOST_CLAIMS, MOST_FROM_BODY = 5, 3
_LEAST_WORDS = 6

_OWN_WORK = re.compile(
    r"\b(?:[Ww]e|[Oo]ur|[Mm]y|I(?= [a-z]|'[dlm])|[Hh]ere,?(?= )"
    r"|[Tt]h(?:is|e present|e current) (?:paper|work|study|article|project|thesis|proposal|review)"
    r"|(?:is|are|was|were) (?:proposed|presented|introduced|described)"
    r"|(?:Results?|RESULTS?|Findings|FINDINGS|Conclusions?|CONCLUSIONS?)(?=:| [A-Z]))\b"
)
_CONTRIBUTION = re.compile(
    r"\b(?:propos|present|introduc|develop|describ|design|build|built|deriv|devis|contribut|prove"
    r"|show|find|found|reveal|conclu|suggest|result|novel|new\b|idea\b|plan\b|want\b)",
    re.IGNORECASE,
)
_HOUSEKEEPING = re.compile(
    r"\b(?:is|are|be) (?:\w+ )?(?:available|released|found|at) (?:\w+ ){0,2}\S*(?:https?:|\w\.\w)"
    r"|\b(?:code|data|materials?) (?:\w+ ){0,3}available\b|\bfuture (?:work|research)\b"
    r"|\b(?:evaluat|validat|demonstrat|illustrat|discuss)\w* (?:it|them|our|the (?:\w+ and )?"
    r"(?:effectiveness|usefulness|utility|usability|efficacy|applicability|implications|approach))\b",
    re.IGNORECASE,
)
_SECTIONS = (
    re.compile(r"(?i)introduction|\bcontributions?$"),
    re.compile(r"(?i)conclu|^[\W\d]*(?:summary|discussion)\b"),
)
_STATES = re.compile(
    r"(?i)\b(?:we|I|this (?:paper|work|study|article)) (?:\w+ ){0,2}(?:propos|present|introduc"
    r"|develop|describ|design|buil[dt]|deriv|devis|contribut|prove|show|find|found)"
    r"|\bour (?:\w+ )?(?:contributions?|findings?|results?) (?:is|are|show|suggest|reveal)|^\u2022"
)
_SIGNPOST = re.compile(
    r"(?i)\b(?:sec(?:tion|\.)|fig(?:ure|\.)|table|appendix|as follows|we will)|:$"
)
_ANY_PAPER = (
    "abilit accura achiev advant algori analys applic approa art baseli benchm benefi best better"
    " case cases compar compet compre conclu conduc confir contri data datase demons design develo"
    " differ domain ease easily easy effect effica effici empiri evalua existi experi expert extens"
    " fast faster feasib feedba find findin found framew good help helpfu helps high highly improv"
    " indica interv intuit learn main method model models new novel outper overal paper partic"
    " perfor positi potent powerf practi prefer presen previo promis propos protot provid qualit"
    " quanti range real receiv report resear result robust satisf scalab scenar sets show showed"
    " shown shows signif simple soluti state strong studie study substa succes sugges superi suppor"
    " synthe system task tasks techni test tested tests tool tools usabil usable usage use used"
    " useful user users using utilit valida valuab variet variou verify wide work works world"
)
"""The first six letters of the words in which any paper praises itself."""
_FEWEST_OWN_WORDS, _REPEATED = 2, 0.6


def claims_in(draft: Draft) -> dict[str, str | None]:
    """The abstract's claims, and what the introduction and the conclusion add, with its section."""
    stated = filter(_says_something, claims_of(draft.title, draft.abstract))
    claims: dict[str, str | None] = dict.fromkeys(stated)
    most = len(claims) + MOST_FROM_BODY
    for text, section in _stated_in(draft.body):
        words = _subject_words(text)
        repeats = any(len(words & _subject_words(c)) > _REPEATED * len(words) for c in claims)
        if len(claims) < most and _says_something(text) and not repeats:
            claims[text] = section
    return claims or ({draft.title: None} if draft.title else {})


def _stated_in(body: tuple[Passage, ...]) -> Iterator[tuple[str, str]]:
    """The introduction and the conclusion take turns, so that neither uses every place."""
    by_section = (
        [
            (text, passage.section)
            for passage in body
            if section.search(passage.section)
            for text in split_sentences(without_marks(passage.text))
            if _STATES.search(text) and _LEAST_WORDS <= len(text.split()) <= 70
            if not (_HOUSEKEEPING.search(text) or _SIGNPOST.search(text))
        ]
        for section in _SECTIONS
    )
    return filter(None, chain.from_iterable(zip_longest(*by_section)))


def _says_something(text: str) -> bool:
    """Whether it is more than "the system is effective and easy to use"."""
    return len(_subject_words(text)) >= max(_FEWEST_OWN_WORDS, len(text.split()) / 7)


def _subject_words(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = set(re.findall(r"[^\W\d_]{3,}", text.lower())) - ENGLISH_STOP_WORDS
    return {word[:6] for word in words} - set(_ANY_PAPER.split())


def claims_of(title: str, abstract: str) -> list[str]:
    """Up to `MOST_CLAIMS` sentences, in the draft's order. A bare title is its own claim.

    What comes before the draft first speaks of itself is taken to be background.
    """
    sentences = [text for text in split_sentences(abstract) if len(text.split()) >= _LEAST_WORDS]
    first = next((n for n, text in enumerate(sentences) if _OWN_WORK.search(text)), 0)
    later = [text for text in sentences[first + 1 :] if not _HOUSEKEEPING.search(text)]
    stated = list(dict.fromkeys(sentences[first : first + 1] + later))
    chosen = sorted(stated, key=lambda text: not _CONTRIBUTION.search(text))[:MOST_CLAIMS]
    return [text for text in stated if text in chosen] or [title or abstract]
