"""Cuts a full text down to its body, without references, acknowledgements and appendices."""

import re

_NUMBER = r"(?:#{1,4} *|(?:\d{1,2}|[IVX]{1,4}|[A-H])[.)]? +)?"
_REFERENCES = re.compile(
    rf"^[ \t]*{_NUMBER}(?:R ?(?i:eferences(?: cited| and notes)?)|B ?(?i:ibliography)"
    r"|(?i:literature|works) (?i:cited))[ \t]*:?[ \t\r]*$",
    re.MULTILINE,
)
# A line of running text can start with "Appendix A." too, so a heading follows a blank line.
_OTHER = re.compile(
    rf"(?:(?<=\n\n)|(?<=\n\r\n)|(?<=\f))[ \t]*{_NUMBER}"
    r"(?:A ?(?i:cknowledge?ments?)\b"
    r"|(?:A ?(?i:ppendix|ppendices)|S(?i:upplementary materials?))"
    r"(?:(?: [A-Z1-9][.:]?|:)(?: +[A-Z][^\n.]{0,70})?)?(?<!\.)[ \t\r]*$)"
    rf"|^{_NUMBER}Acknowledge?ments?[ \t\r]*$",
    re.MULTILINE,
)
_RUN_IN = re.compile(r"\b(?:References|REFERENCES) (?=\[1\]|1\. [A-Z]|[A-Z][\w'-]+, [A-Z]\.)")
_LEAST_BEFORE_REFERENCES = 0.08
_LEAST_BEFORE_OTHER = 0.25


def body_of(text: str) -> str:
    """Returns the body. A heading near the start is in a table of contents, and is passed over."""
    start = int(_LEAST_BEFORE_REFERENCES * len(text))
    if references := _REFERENCES.search(text, start) or _RUN_IN.search(text, start):
        text = text[: references.start()]
    other = _OTHER.search(text, int(_LEAST_BEFORE_OTHER * len(text)))
    return text[: other.start() if other else None].strip()
