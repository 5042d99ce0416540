"""Features of how a title and its abstract are written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.forecast.data.field import Mask, Papers
from raysys.stats import Floats

_WORD = r"\S+"
# Each feature's name, its weight before the corpus has had a say, and the pattern that it counts.
_IN_TITLE = (
    ("title length", -0.03, _WORD),
    ("colon in the title", 0.04, r"^[^:]*:"),
    ("named method", -0.02, r"^\S+(?: \S+)?:"),
    ("question in the title", 0.0, r"\?$|\? "),
)
_IN_TEXT = (
    ("length", 0.03, _WORD),
    ("commas", 0.04, r","),
    ("numbers", 0.0, r"\s\d[\d,.]*"),
    ("formulas", -0.02, r"[$\\]"),
    ("code or data offered", 0.0, r"https?://|www\.|github|open[- ]source|publicly available"),
    ("claims to be better", 0.0, r"state[- ]of[- ]the[- ]art|outperform|surpass|superior"),
    ("calls its topic recent", 0.0, r"recent|increasingly|emerg(?:ing|ed)"),
)
PRIORS = {name: weight for name, weight, _ in (*_IN_TITLE, *_IN_TEXT)}
OF_THE_TITLE = [name for name, _, _ in _IN_TITLE]

# Anyone can add words. So a text can lose by being sparser than usual, and gains nothing by being
# fuller, by its links or by its claims.
RANGES = dict.fromkeys(("length", "commas"), (-2.0, 0.0))
MOST_WEIGHT = (
    dict.fromkeys(RANGES, 0.05)
    | {"colon in the title": 0.04, "named method": -0.02, "question in the title": 0.02}
    | dict.fromkeys(("numbers", "code or data offered", "claims to be better"), 0.0)
    | {"calls its topic recent": 0.0}
)


def has_form(papers: Papers) -> Mask:
    """Whether each paper has both a title and an abstract."""
    title, text = (pc.utf8_length(c).to_numpy() for c in (papers.titles, papers.texts))
    return np.asarray((title > 0) & (text > title))


def features(papers: Papers) -> Floats:
    """A row of features for each paper."""
    columns = [_count(papers.titles, pattern) for _, _, pattern in _IN_TITLE]
    columns += [_count(papers.texts, pattern) for _, _, pattern in _IN_TEXT]
    return np.asarray(np.log1p(np.stack(columns, axis=1)))


def _count(texts: pa.Array, pattern: str) -> Floats:
    if pattern == _WORD:  # splitting is several times as fast as so many matches
        words = pc.ascii_split_whitespace(texts)
        owners = pc.list_parent_indices(words).filter(pc.not_equal(words.flatten(), ""))
        return np.bincount(owners.to_numpy(), minlength=len(texts)).astype(np.float64)
    if pattern.startswith("^"):  # counting would match it again where the last match ended
        counts = pc.match_substring_regex(texts, pattern)
    else:
        counts = pc.count_substring_regex(texts, pattern, ignore_case=True)
    return np.asarray(counts.to_numpy(zero_copy_only=False), np.float64)
