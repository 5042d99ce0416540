"""Scores as flat rows, and as CSV that a spreadsheet opens safely."""

import csv
import io
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from raysys.notices import printable
from raysys.records import Json

_OF_PAIR = ("id", "reward", "percentile", "label", "impact", "note")
_OF_DRAFT = ("id", "title", "score", "percentile", "topic", "note")
_OF_NEIGHBOUR = ("id", "title", "similarity")
_RANKING = ("basis", "rank", "tied_with", "top50_chance", "subject_score", "draft_score")


def score_rows(scores: Sequence[Json]) -> list[Json]:
    return [_pair_row(score) if "reward" in score else _draft_row(score) for score in scores]


def scores_csv(scores: Sequence[Json]) -> str:
    rows = score_rows(scores)
    out = io.StringIO()
    writer = csv.DictWriter(out, max(rows, key=len), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)
    return out.getvalue()


def _pair_row(pair: Json) -> Json:
    chances = {f"probability_{k}": chance for k, chance in enumerate(pair["probabilities"])}
    return {key: pair[key] for key in _OF_PAIR} | chances


def _draft_row(draft: Json) -> Json:
    row = {key: draft[key] for key in _OF_DRAFT}
    for place, paper in zip_longest((1, 2, 3), draft["nearest"]):
        row |= {f"nearest_{place}_{key}": paper and paper[key] for key in _OF_NEIGHBOUR}
    row["top10_chance"] = draft["top10_chance"]
    row["percentile_low"], row["percentile_high"] = draft["percentile_range"] or (None, None)
    row |= {key: draft[key] for key in _RANKING}
    row["warnings"] = "; ".join(warning["kind"] for warning in draft["warnings"])
    sentences = (warning["sentence"] for warning in draft["warnings"])
    row["warned_sentences"] = " | ".join(filter(None, sentences))
    return row | {f"early_{key}": cell for key, cell in draft.get("early_citations", {}).items()}


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, and a terminal obey an escape."""
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell)
