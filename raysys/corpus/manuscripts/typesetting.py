"""Undoes typesetting: words broken at the ends of lines, ligatures and loose accents."""

import re
import unicodedata
from collections.abc import Sequence

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN = re.compile(r"(?<!\w)\w+[-\u2010\xad]\s*\n\s*\w+")
_HYPHENS = ("-", "\u2010")
_ALWAYS_HYPHENATED = {"self", "well", "non", "cross", "real", "large", "high", "low", "open"}
_SECOND_HALVES = {"based", "driven", "aware", "level", "scale", "world", "specific", "dimensional"}
_ACCENTS = str.maketrans(
    "\xb4`\xa8\u02c6\u02dc\u02c7\xb8", "\u0301\u0300\u0308\u0302\u0303\u030c\u0327"
)
_ACCENTED = re.compile(r"(?<=\w)`[aeo]|[\xb4\xa8\u02c6\u02dc\u02c7\xb8] ?[A-Za-z\u0131]")

# Fonts that do not say which letters a glyph stands for. TeX's have fixed places for ligatures.
_TEX = {"\x0b": "ff", "\x0c": "fi", "\x0e": "ffi", "\x0f": "ffl"}
_TEX |= {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
_CALIBRI = {"\u019f": "ti", "\u01a9": "tt"}
_LIGATURES = str.maketrans(_TEX | _CALIBRI)
_LOST = re.compile(r"[\x00\ufffd\ue000-\uf8ff]")
_LIKELY = {  # the letters around each ligature, which stands at the underscore
    "ffi": r"(?:e|di|su|\b(?:un)?o|tra)_c(?!at)|\ba_(?:n|li|rm|x)|(?:su|gra)_[xt]|para_n",
    "ffl": r"\bo_(?:in|oa)|(?:shu|ba|mu|ra)_(?:e|ing)|\b[ae]_(?:uen|ict)",
    "ff": r"(?:\b(?:in|un|side)?[ae]|di|\bo|su|bu|sta|sti|stu|co|sca|je|ho|ta)"
    r"_(?:[aeiour]|s(?:et|pr|ho)|s?\b)|_s?\b",
    "fl": r"(?<!i)_a|_(?:[iouy]|e(?:[xewa]|ct|sh))|[ao]_a",
}


class LineJoiner:
    """Joins lines. The rest of the document shows whether a hyphen belongs to its word."""

    def __init__(self, document: str) -> None:
        whole = _BROKEN.sub(" ", unicodedata.normalize("NFKC", document)).lower()
        self._words = set(_WORD.findall(whole))
        self._words |= {part for word in self._words for part in word.split("-")}

    def __call__(self, lines: Sequence[str]) -> str:
        pieces: list[str] = []
        for line in lines:
            if pieces:
                pieces[-1] = self._ending(pieces[-1], line)
            pieces.append(line)
        return "".join(pieces)

    def _ending(self, line: str, following: str) -> str:
        """Returns `line` as it stands before the next one."""
        last = line.rpartition(" ")[2][-200:]
        if line.endswith("\xad"):
            return line[:-1]
        if re.search(r"://|\b10\.\d{4}|\bdoi\.|(?i:doi:10\.|https?:)$", last):
            goes_on = last[-1] in "/-_:" or (last[-1] == "." and re.match(r"[a-z\d]", following))
            return line if goes_on else f"{line} "
        if (len(last) > 1 and last[-1] in "\u2013\u2014/") or "\u4e00" <= last[-1:] <= "\u9fff":
            return line
        if not (len(last) > 1 and last.endswith(_HYPHENS)) or re.match(r"(?:and|or) ", following):
            return f"{line} "
        before, after = _WORD.findall(last), _WORD.match(following)
        if not (before and after and last[-2].isalpha()):
            return line
        left, right = before[-1].lower().split("-")[-1], after[0].lower().split("-")[0]
        if left + right in self._words and f"{left}-{right}" not in self._words:
            return line[:-1]
        is_compound = (
            f"{left}-{right}" in self._words
            or following[0].isupper() != last[-2].isupper()
            or left in _ALWAYS_HYPHENATED
            or right in _SECOND_HALVES
            or (min(len(left), len(right)) > 3 and {left, right} <= self._words)
            or ("-" in before[-1] + after[0] and {left, right} <= self._words)
        )
        return line if is_compound else line[:-1]


def repaired(text: str) -> str:
    """Restores ligatures, from the letters around them if need be, and puts accents on letters."""
    if text.isascii() and text.isprintable():
        return text
    text = _ACCENTED.sub(
        lambda m: m[0][-1].replace("\u0131", "i") + m[0][0].translate(_ACCENTS), text
    )
    return unicodedata.normalize("NFKC", " ".join(filter(None, map(_word, text.split(" ")))))


def _word(word: str) -> str:
    if not re.search(r"[a-z]", word):
        return _LOST.sub("", word)
    word = (word[0] + word[1:].replace("\u014c", "ft")).translate(_LIGATURES)

    def likely(lost: re.Match[str]) -> str:
        before, after = word[: lost.start()][-9:], word[lost.end() :][:9]
        if not (after[:1].islower() or before[-1:].islower()):
            return ""
        context = f"{before}\0{after}".lower().replace("_", " ").replace("\0", "_")
        return next((letters for letters in _LIKELY if re.search(_LIKELY[letters], context)), "fi")

    return _LOST.sub(likely, word)
