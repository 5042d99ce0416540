"""Which sentences of a draft are its claims: what it says that it does or finds."""

import re

from raysys.corpus.clean.text import split_sentences

MOST_CLAIMS = 5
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
