"""Scores as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from raysys.notices import printable

_OWN = ("id", "title", "score", "percentile", "topic", "note")
_OF_NEIGHBOUR = ("id", "title", "similarity")
_OF_PAIR = ("id", "reward", "percentile", "label", "impact", "note")
_OUTLOOK = ("top10_chance", "percentile_low", "percentile_high", "basis")
_RANKING = ("rank", "tied_with", "top50_chance", "subject_score", "draft_score")
_NEIGHBOURS = (1, 2, 3)


def scores_csv(scores: Sequence[dict[str, Any]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    if "reward" in scores[0]:
        writer.writerow(
            [*_OF_PAIR, *(f"probability_{k}" for k in range(len(scores[0]["probabilities"])))]
        )
        writer.writerows(
            map(_inert, [*(s[key] for key in _OF_PAIR), *s["probabilities"]]) for s in scores
        )
        return out.getvalue()
    near = [f"nearest_{place}_{key}" for place in _NEIGHBOURS for key in _OF_NEIGHBOUR]
    early = next((list(own["early_citations"]) for own in scores if "early_citations" in own), [])
    last = ["warnings", "warned_sentences", *(f"early_{key}" for key in early)]
    writer.writerow([*_OWN, *near, *_OUTLOOK, *_RANKING, *last])
    for draft in scores:
        cells = [paper[key] for paper in draft["nearest"] for key in _OF_NEIGHBOUR]
        cells += [None] * (len(near) - len(cells))
        low, high = draft["percentile_range"] or (None, None)
        cells += [draft["top10_chance"], low, high, draft["basis"]]
        cells += [draft[key] for key in _RANKING]
        cells.append("; ".join(warning["kind"] for warning in draft["warnings"]))
        cells.append(" | ".join(filter(None, (own["sentence"] for own in draft["warnings"]))))
        cells += [draft.get("early_citations", {}).get(key) for key in early]
        writer.writerow(map(_inert, [*(draft[key] for key in _OWN), *cells]))
    return out.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, and a terminal obey an escape."""
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell)
