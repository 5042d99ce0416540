"""A language model's verdict on each claim. One that its own evidence does not back is dropped."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

import pyarrow as pa

from raysys.corpus.drafts import Draft
from raysys.corpus.drafts.records import counted
from raysys.forecast.library.word_vectors import WORD
from raysys.llm.client import LlmClient
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.review.claims import claims_in
from raysys.review.results import Claim, CorpusPaper, PriorWork, Review, Reviews, Verdict
from raysys.review.reviewer import Reviewer

_DRAFTS_OWN_OFFERED = 3
_LEAST_QUOTED_WORDS = 5

_INSTRUCTIONS = """\
A researcher wants to know whether one claim of a draft has been made before. You are given the \
draft, the claim, and the titles and abstracts of some numbered papers. The draft is there only to \
make the claim clear. Go by these papers alone, and not by what you remember.

Choose the paper that comes closest to the claim, and give its number. Copy from that paper, word \
for word and with nothing left out in the middle, the sentence that shows it best. Then give a \
verdict:
- done: the paper does or finds what the claim says, in whatever words.
- partly: it does or finds a substantial part of that, or the same in another setting.
- not found: none of the papers does. A shared topic is not enough. Give 0 for the paper, and an \
empty quote."""


class ClaimVerdict(Answer):
    paper: int
    quote: str
    verdict: Literal["done", "partly", "not found"]


def _prompt(row: dict[str, Any]) -> Prompt:
    papers = [(f"paper-{number}", text) for number, text in enumerate(row["papers"], 1)]
    return Prompt(_INSTRUCTIONS, [("draft", row["draft"]), ("claim", row["claim"]), *papers])


QUESTION = Question("verdict", _prompt, ClaimVerdict, 200)


def add_verdicts(reviews: Reviews, reviewer: Reviewer, client: LlmClient, llm: Llm) -> None:
    """Makes one call for each claim that has papers to compare with."""
    asked = [
        (f"{review.title}\n{review.abstract}".strip(), claim, offered)
        for review in reviews.reviews
        for claim in review.claims
        if (offered := _offered(review, claim))
    ]
    if asked:
        notices = judge_claims(asked, reviewer, client, llm)
        reviews.llm, reviews.notices = llm.model, [*reviews.notices, *notices]


def judge_claims(
    asked: Sequence[tuple[str, Claim, list[PriorWork]]],
    reviewer: Reviewer,
    client: LlmClient,
    llm: Llm,
    max_failed: float | None = None,
) -> list[Notice]:
    """Gives each claim its verdict, from its draft's text and the papers beside it."""
    texts = reviewer.texts(sorted({paper.id for *_, offered in asked for paper in offered}))
    rows = {
        "place": range(len(asked)),
        "draft": [draft for draft, *_ in asked],
        "claim": [claim.text for _, claim, _ in asked],
        "papers": [[texts[paper.id] for paper in offered] for *_, offered in asked],
    }
    answers, unbacked = client.ask(llm, QUESTION, pa.table(rows), ["place"], max_failed), 0
    for answer in answers.table().to_pylist():
        _, claim, offered = asked[answer["place"]]
        if answer["failure"]:
            claim.dropped = f"The call failed ({answer['failure']})."
        elif isinstance(checked := _checked(answer, offered, texts), Verdict):
            claim.verdict = checked
        else:
            claim.dropped, unbacked = checked, unbacked + 1
    notices = list(answers.notices())
    if unbacked:
        message = f"{unbacked:,} of {len(asked):,} verdicts were dropped for lack of a true quote."
        notices.append(Notice(Kind.TRUST, message))
    return notices


def _offered(review: Review, claim: Claim) -> list[PriorWork]:
    papers = [*claim.prior_work, *review.prior_work[:_DRAFTS_OWN_OFFERED]]
    return list({paper.id: paper for paper in papers}.values())


def _checked(
    answer: Mapping[str, Any], offered: list[PriorWork], texts: Mapping[str, str]
) -> Verdict | str:
    """The verdict, or why it is dropped."""
    if answer["verdict"] == "not found":
        return Verdict(verdict="not found", paper=None, quote=None)
    if not 1 <= answer["paper"] <= len(offered):
        return "The language model named no paper that it was shown."
    paper = offered[answer["paper"] - 1]
    if not (quote := stored_quote(answer["quote"], texts[paper.id])):
        return "The language model did not quote the paper that it named."
    return Verdict(verdict=answer["verdict"], paper=CorpusPaper(**dict(paper)), quote=quote)


def stored_quote(quote: str, text: str) -> str | None:
    """The stretch of `text` that has exactly the quote's words, whatever their case or commas."""
    wanted = [word.casefold() for word in WORD.findall(quote.replace("&lt;", "<"))]
    matches = list(WORD.finditer(text))
    words = [word[0].casefold() for word in matches]
    if not wanted or len(wanted) < min(_LEAST_QUOTED_WORDS, len(words)):
        return None
    for start in range(len(words) - len(wanted) + 1):
        if words[start : start + len(wanted)] == wanted:
            end = matches[start + len(wanted) - 1].end()
            return text[matches[start].start() : end + text.startswith(tuple(".?!)"), end)]
    return None


def disclosure(drafts: Sequence[Draft], llm: Llm) -> Notice:
    """Says what text the verdicts take, and where it goes."""
    from_body = sum(bool(section) for draft in drafts for section in claims_in(draft).values())
    host = urlsplit(str(llm.base_url)).netloc
    place = "on this machine" if llm.is_on_this_machine else f"at {host}, off this machine"
    return Notice(
        Kind.SETTINGS,
        f"For verdicts, {llm.model} ({place}) is sent each draft's title and abstract, "
        f"{counted(from_body, 'sentence')} from introductions and conclusions, and the abstracts "
        "of the closest papers. The rest of the text and the references are not sent.",
    )
