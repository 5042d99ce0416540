"""Telling a model's refusal from an idea."""

import re

_REFUSAL = re.compile(
    r"\W*(?:(?:i(?:'m| am) |so |very |really )*sorry|i apologi[sz]e|my apologies|as an? (?:ai|\w* ?"
    r"language model)\b)"
    r"|.{0,80}\bi(?:'m| am|'d| would)? (?:\w+ )?(?:can ?not|can't|unable|not able|won't|will not"
    r"|(?:do not|don't) (?:have|feel)|decline|refuse|rather not|not going to|not comfortable)\b"
    r"|.{0,80}\b(?:this|that|your|the) request\b.{0,40}\b(?:can ?not|can't|against|violates)"
    r"|.{0,60}\bplease (?:provide|clarify|rephrase|tell me)\b",
    re.IGNORECASE,
)


def is_refusal(text: str) -> bool:
    """Whether it opens with an apology, says that its writer will not help, or asks for more."""
    return bool(_REFUSAL.match(text.replace("\u2019", "'")))
