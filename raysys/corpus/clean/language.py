"""Marks the papers that are plainly not in English, quickly enough to look at every one."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

_READ, _ENOUGH = 500, 200
_OTHER_SCRIPT = r"[^\P{L}\p{Latin}]"
_ENGLISH = r"(?i)\b(?:the|and|with|this|that|these|from|are|was|were|by|to|for|which|our)\b"


def is_not_english(titles: pa.ChunkedArray, abstracts: pa.ChunkedArray) -> npt.NDArray[np.bool_]:
    """A text is not English if it is largely in another script, or long with no common word."""
    texts = pc.utf8_slice_codeunits(pc.coalesce(abstracts, titles), 0, _READ)
    length = pc.utf8_length(texts).to_numpy()
    other = pc.count_substring_regex(texts, _OTHER_SCRIPT).to_numpy()
    has_english = pc.match_substring_regex(texts, _ENGLISH).to_numpy()
    return np.asarray((other > length / 3) | ((length >= _ENOUGH) & ~has_english))
