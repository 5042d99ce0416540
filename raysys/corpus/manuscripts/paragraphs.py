"""A manuscript's paragraph, and the words by which its usual parts are known."""

import re
from dataclasses import dataclass

from raysys.corpus.manuscripts.reference_list import HEADING

_MARK = r"(?:\s*[:.|\u2014\u2013\uff1a]){1,3}\s*|\s*-+\s+|\s*$"
_NUMBER = r"(?:\d{1,2}|[IVX]{1,3})(?:\.\d)?[.)]?\s*\|?\s*"
_END = rf"(?:\s*\([^)]{{0,40}}\))?(?:{_MARK}|-(?=[A-Z]))"
_ABSTRACT = r"(?i:(?:structured |extended )?a ?b ?s ?t ?r ?a ?c ?t)"
_SUMMARY = (
    r"(?i:(?:executive |project |research )?s ?u ?m ?m ?a ?r ?y|synopsis|r[eé]sum[eé]|resum(?:en|o)"
    r"|zusammenfassung|kurzfassung|sommario|摘\s*要)"
)
LABELS = [
    re.compile(rf"(?:{_NUMBER})?{name}(?:{_END}|(?P<bare>\s+)(?=[A-Z\d\"\u201c]))")
    for name in (_ABSTRACT, _SUMMARY)
]
"""Labels of an abstract: first those that mean nothing else, then those that a section may have."""
_PART = (
    r"(?:background|introduction|context|importance|rationale|motivation|objectives?|aims?|purpose"
    r"|goals?|hypothesis|(?:study |research )?design|settings?|participants|patients|subjects"
    r"|interventions?|exposures?|(?:main |primary )?outcomes?(?: measures?)?|measure(?:ment)?s"
    r"|materials?|method(?:s|ology)?|approach|(?:main |key )?results?|(?:principal )?findings"
    r"|discussion|limitations|interpretation|conclusions?|significance|relevance|implications"
    r"|originality|value|data sources|study selection|availability|implementation)"
)
PART = re.compile(rf"(?i)({_PART}(?:(?:,? and |, | ?[/&] ?){_PART}){{0,3}})(?:{_MARK})")
"""A label within a structured abstract."""
_BODY = re.compile(
    rf"(?i:(?:{_NUMBER})?(?:i ?ntroduction|background|motivation|main(?: text)?)[.:]?$)"
    r"|(?:1|I)\.?\s+(?:Introduction|INTRODUCTION)\b"
)
_FIRST_SECTION = re.compile(r"(?:1|I)\.?\s+[A-Z][^.,@\d]{2,60}$")
_KEYWORDS = (
    r"(?:(?:additional|author|author's) )?k ?ey ?-?words?(?: and phrases)?|index terms"
    r"|ccs concepts|categories and subject descriptors|general terms|acm reference format"
    r"|acm classification(?: keywords)?|pacs(?: numbers?| nos?)?|jel(?: codes?| classifications?)?"
    r"|(?:\d{4} )?(?:ams |mathematics )?subject classifications?|msc(?: ?\d{4})?(?: codes)?"
    r"|mots[ -]cl[eé]f?s|palabras clave|schlüsselwörter|关键词"
)
AFTER = re.compile(
    rf"(?=[^a-z])(?i:{_KEYWORDS})(?:\s*[:.(\u2014\u2013\uff1a\u00b7-]|\s*$|\s+[A-Z\d\u2022])"
    r"|Key ?words |KEY ?WORDS |(?=[A-Z])(?i:(?:author summary|significance statement|highlights"
    r"|(?:table of )?contents|word count|abbreviations|citation|correspond(?:ence|ing author)"
    r"|e-?mail(?: address(?:es)?)?|doi|funding|contact|acknowledge?ments?)(?:\s*:|$))"
    r"|©|c\s?[\u20dd\u25cb]|Copyright (?:©|\(c\)|\d{4})|Permission to make"
    r"|(?:Appearing in )?Proceedings of the|(?:Manuscript r|R)eceived:? (?:\w+ )?\d"
)
"""What commonly follows an abstract."""
CAPTION = re.compile(r"(?:Fig(?:ure|\.)|FIG(?:URE|\.)|Table|TABLE) ?\d+\s*[.:|]")
TITLE_LABEL = re.compile(r"(?i)(?:(?:full|working|paper|manuscript|project) )?title\s*(?::\s*|$)")
_ADDRESS = re.compile(r"(?i)\S@\S|\b(?:universit\w+|department|institute|laboratory|school of)\b")
_BOILERPLATE = re.compile(
    r"(?i)creative commons|all rights reserved|permission to make|contributed equally"
    r"|this is a pdf file|not (?:been )?certified by peer review|dear (?:editor|dr|prof)"
)
_CHINESE = re.compile("[\u4e00-\u9fff]")


@dataclass(frozen=True)
class Paragraph:
    text: str
    size: float = 0
    """The size of its type, or any number that is larger for a higher heading. 0 is unknown."""
    heading: bool = False
    role: str = ""
    """What the file marks it as: title, subtitle, abstract, section (its heading) or banner."""
    apart: bool = False
    """Whether the layout sets it apart from the paragraph before."""
    keys: tuple[str, ...] = ()
    """Those of the references that the file marks it as citing."""

    @property
    def words(self) -> int:
        return len(self.text.split()) + len(_CHINESE.findall(self.text)) // 2

    @property
    def is_finished(self) -> bool:
        return bool(re.search(r"(?:[.?!\u3002][\"')\]\u201d\u2019\d,]*|://\S+)$", self.text[-200:]))

    @property
    def is_prose(self) -> bool:
        """Whether it is sentences, and not names, addresses, a title, a caption or a licence."""
        small = sum(word[0].isalpha() and not word[0].isupper() for word in self.text.split())
        return (
            self.role != "title"
            and self.words >= 20
            and small > 0.55 * len(self.text.split())
            and bool(re.search(r"[.?!](?:\s|$)|\u3002", self.text))
            and not (AFTER.match(self.text) or CAPTION.match(self.text))
            and not _BOILERPLATE.search(self.text)
            and len(_ADDRESS.findall(self.text)) * 25 < self.words
        )

    @property
    def starts_body(self) -> bool:
        """Whether it heads the first section. "1 Example Labs" is more often an address."""
        numbered = _FIRST_SECTION.match(self.text) and (self.heading or not self.size)
        return bool(_BODY.match(self.text) or numbered) and not _ADDRESS.search(self.text)

    def has_size_of(self, other: "Paragraph") -> bool:
        return abs(self.size - other.size) <= 0.06 * other.size


def opens_part(line: str) -> bool:
    """Whether a line starts a paragraph by its words alone."""
    if line[:1].islower():
        return line.replace(" ", "") == "abstract"
    return any(p.match(line) for p in (*LABELS, AFTER, _BODY, _FIRST_SECTION, TITLE_LABEL, HEADING))


def is_label(line: str) -> bool:
    """Whether a line is nothing but a usual heading."""
    headings = (*LABELS, _BODY, _FIRST_SECTION, HEADING)
    return opens_part(line) and any(heading.fullmatch(line) for heading in headings)
