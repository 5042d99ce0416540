"""Sorts an abstract's sentences into goal, method and results, with no language model.

An abstract usually runs in that order, so a sentence without a cue takes the role of its place.
"""

import re
from collections import defaultdict
from typing import Literal

from raysys.corpus.clean.text import split_sentences

Role = Literal["goal", "method", "result"]


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_PAPER = (
    r"(?:(?:this|the present|our) (?:\w+ )?(?:paper|work|article|study|letter|research|note)"
    r"|the (?:paper|article))"
)
_AUTHORS = (
    rf"\b(?:we|{_PAPER})(?: (?:\w+ly|also|then|first|further|here|now|thus|therefore|have|will))*"
)
_PROPOSES = _pattern(
    rf"{_AUTHORS} (?:propos|present|introduc|develop|design|describ|deriv|formulat|devis|buil[dt]"
    r"|construct|extend|generali[sz]|combin|leverag|exploit|employ|appl[yi]|adopt|adapt|use|utili[sz]"
    r"|model|learn|train|cast|treat|defin|contribut|offer|suggest|creat|implement|provide an?\b"
    r"|give|show how|put forward)"
    r"|\b(?:is|are) (?:\w+ )?(?:proposed|presented|introduced|described)\b"
    r"|\b(?:our (?:key|main|core) (?:idea|insight|contribution)|the key idea)"
)
_AIMS = _pattern(
    rf"{_AUTHORS} (?:stud|consider|address|investigat|tackl|focus|aim|explor|examin|revisit|deal"
    r"|seek|ask|are interested|is concerned|concern|target|look at)"
    r"|\b(?:our|the) (?:\w+ )?(?:goal|aim|objective|purpose) (?:of|is)\b"
)
_AIMS_BY = _pattern(r"\b(?:by \w+ing|this (?:problem|issue|challenge|gap)s? (?:with|using|via))\b")
_OURS = _pattern(rf"\b(?:we|our|the proposed|{_PAPER})\b")
_EVALUATES = _pattern(
    rf"{_AUTHORS} (?:demonstrat|evaluat|validat|test|verif|compar|report|illustrat|benchmark|assess"
    r"|showcas|confirm|releas|conclude|discuss|experiment|achiev|(?:conduct|perform|present|provide"
    r"|run|carr\w+ out)\w* (?:\w+ ){0,3}(?:experiment|evaluation|result|simulation|stud|evidence))"
    r"|\b(?:experiment|evaluation|simulation|result|stud(?:y|ie)|finding|test|comparison)s?\b"
    r"[^.]{0,120}\b(?:show|demonstrat|indicat|suggest|confirm|reveal|validat|verif|illustrat|prove)"
    r"|\b(?:experimental(?:ly)?|empirical(?:ly)?|numerical) (?:results?|\w+ations?|stud|experiment)"
    r"|^(?:experimentally|empirically)|^(?:\w+ ){0,3}experiments\b"
    r"|\b(?:in|through) (?:\w+ )?experiments"
    r"|\b(?:is|are|was|were|been) (?:\w+ )?(?:evaluated|validated|tested|demonstrated|verified"
    r"|illustrated|compared|confirmed)\b"
    r"|https?:|www\.|github|\b(?:code|data\w*|models?|videos?)\b[^.]{0,50}\b(?:available|released)"
)
_FINDS = _pattern(
    rf"{_AUTHORS} (?:show(?! how)|prove|find|found|observ|establish|obtain)|\b(?:is|are) shown\b"
)
_AND_FINDS = re.compile(r"(?<=\band )(?:we )?(?:show|demonstrate|prove|evaluate|validate)\b")
_CLAIMS = _pattern(
    r"outperform|out-perform|surpass|state[ -]of[ -](?:the[ -])?art|\bSOTA\b|\d ?\\?%|\bpercent\b"
    r"|\b\d[\d.]* ?(?:x|\u00d7|times|fps)\b|orders? of magnitude"
    r"|\bdemonstrates\b|\bsuperior|\beffectiveness\b|\befficacy"
    r"|\b(?:better|faster|more \w+) than\b|\bcompetitive\b|\bpromising\b|\bon par\b|\bbeats?\b"
    r"|\b(?:significant|substantial|considerabl|dramatic|great|consistent|remarkabl)\w* "
    r"(?:improv|better|faster|boost|gain|reduc|increas|enhanc|speed)"
    r"|\b(?:achiev|yield|obtain|attain)\w* (?:\w+ ){0,3}"
    r"(?:performance|results|accuracy|improvement)"
    r"|\bimprov\w+ (?:up)?on\b|\bimprov\w+ over\b|best of our knowledge|\b(?:is|are) the first\b"
)
_CLAUSE = _pattern(r",? \b(?:which|that|and|while|but|yet|thereby)\b|[,;:] ")
_PRAISE = _pattern(
    r"\b(an?|our|this) (?:simple,? (?:yet|but|and) (?:\w+ly )?(?:effective|powerful|efficient)"
    r"|novel|innovative|powerful|elegant)(?:,| and)? (?=\w)"
)
_LEAD = _pattern(rf"^(?:in {_PAPER}|here),? (\w)")
_PURPOSE = _pattern(
    r"(?:^to|\bfor|\baiming (?:at|to)|\b(?:approach|method|framework|algorithm) to) "
    r"(.{15,}?)(?:, | (?:by|using|based|via|that|which|through|where|with)\b|\.?$)"
)
_LEAST_GOAL_WORDS = 4
_LEAST_IDEA_WORDS = 8


def goal_and_idea(title: str, abstract: str) -> tuple[str, str] | None:
    """Returns a paper's goal and idea, or None if no sentence says what was done."""
    sentences = split_sentences(abstract)
    roles = _roles(sentences)
    if "method" not in roles:  # then what the authors say of their own work is all that there is
        about_ours = (n for n, sentence in enumerate(sentences) if n and _OURS.search(sentence))
        first = next(about_ours, len(roles))
        roles[first:] = ["method" if role == "goal" else role for role in roles[first:]]
    by_role = defaultdict(list)
    for role, sentence in zip(roles, sentences, strict=True):
        by_role[role].append(sentence)

    methods = list(filter(None, map(_unclaimed, by_role["method"])))
    if not methods:  # in a theory paper, what is proved is the idea
        proofs = [s for s in by_role["result"] if _FINDS.search(s) and not _EVALUATES.search(s)]
        methods = list(filter(None, map(_unclaimed, proofs)))[:2]
    idea = " ".join(map(_plain, methods))
    if len(idea.split()) < _LEAST_IDEA_WORDS:
        return None
    goal = " ".join(map(_plain, by_role["goal"]))
    goal = goal or _purpose(methods[0]) or title.rpartition(": ")[2]
    return (goal, idea) if goal else None


def _roles(sentences: list[str]) -> list[Role]:
    roles: list[Role] = []
    place: Role = "goal"
    for number, sentence in enumerate(sentences):
        is_ours, aims = _OURS.search(sentence), _AIMS.search(sentence)
        proposes, evaluates = _PROPOSES.search(sentence), _EVALUATES.search(sentence)
        if proposes and not (
            evaluates and (place != "goal" or evaluates.start() <= proposes.start())
        ):
            # "We apply it to ..." after the results is one more result.
            role: Role = "result" if place == "result" and "method" in roles else "method"
        elif place == "goal" and not is_ours and (number < 3 or not evaluates):
            role = "goal"
        elif place == "goal" and aims and not evaluates:
            role = "method" if _AIMS_BY.search(sentence) else "goal"
        elif evaluates or _FINDS.search(sentence) or place == "result":
            role = "result"
        else:
            role = "method"
        roles.append(role)
        if role == "result" and not (evaluates and "method" in roles):
            place = "result" if place == "result" else "method"  # more method may follow a finding
        else:
            place = role
    return roles


def is_claim(sentence: str) -> bool:
    """Whether it only reports results, so that no idea from here would have it."""
    return _unclaimed(sentence) is None


def _unclaimed(sentence: str) -> str | None:
    """Cuts a sentence before the clause that makes a claim, if it then still proposes something."""
    claim = _CLAIMS.search(sentence) or _EVALUATES.search(sentence) or _AND_FINDS.search(sentence)
    if claim is None:
        return sentence
    for clause in reversed(list(_CLAUSE.finditer(sentence, 0, claim.start() + 1))):
        head = sentence[: clause.start()].rstrip(", ")
        proposal = _PROPOSES.search(head)
        has_object = proposal and len(head[proposal.end() :].split()) > 4
        if has_object and head.count("(") == head.count(")"):
            return f"{head}."
    return None


def _plain(sentence: str) -> str:
    def article(praise: re.Match[str]) -> str:
        if praise[1].lower() not in ("a", "an"):
            return f"{praise[1]} "
        vowel = re.match(r"[aeio]|u(?!ni[fqtv]|s[ae]|ti)", praise.string[praise.end() :], re.I)
        return praise[1][0] + ("n " if vowel else " ")

    sentence = _LEAD.sub(lambda lead: lead[1].upper(), sentence)
    if not _OURS.search(sentence) and not _PROPOSES.search(sentence):
        return sentence  # "a novel view" may be the subject matter
    return _PRAISE.sub(article, sentence)


def _purpose(sentence: str) -> str | None:
    """Makes a goal from what a method is said to be for, when an abstract opens with its method."""
    purpose = _PURPOSE.search(sentence)
    if not purpose or len(purpose[1].split()) < _LEAST_GOAL_WORDS:
        return None
    return f"{purpose[1][0].upper()}{purpose[1][1:]}."
