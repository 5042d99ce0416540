"""DataFrames in and out of the Python API, and how its results look in a notebook."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from raysys.corpus.drafts.tables import Frame
from raysys.records import Json
from raysys.report.export import score_rows

if TYPE_CHECKING:
    import pandas

_SHOWN = ["rank", "id", "title", "percentile", "top10_chance", "topic", "note"]


def shaped_like(source: Any, scores: list[Any]) -> Any:
    """The scores as they are, or as a DataFrame with the source's index if it came from pandas."""
    return _frame(list(map(asdict, scores)), source.index) if _is_pandas(source) else scores


@contextmanager
def as_files(sources: Any) -> Iterator[Sequence[str | Path]]:
    """A DataFrame becomes JSON Lines, since Arrow refuses a column of mixed types."""
    if not isinstance(sources, Frame):
        yield [sources] if isinstance(sources, str | Path) else sources
        return
    frame: Any = sources if _is_pandas(sources) else pa.table(sources).to_pandas()
    if frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    with TemporaryDirectory(prefix="raysys-") as folder:
        file = Path(folder, "DataFrame.jsonl")
        frame.to_json(file, orient="records", lines=True, date_format="iso", double_precision=15)
        yield [file]


def _frame(scores: Sequence[Json], index: Any = None) -> "pandas.DataFrame":
    """It has the columns of `score --csv`."""
    import pandas

    frame = pandas.DataFrame(score_rows(scores), index=index)
    return frame.astype({"rank": "Int64"}) if "rank" in frame else frame


def _is_pandas(source: Any) -> bool:
    pandas = sys.modules.get("pandas")  # importing it would slow every `score`
    return pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)


class ForecastDocument(dict[str, Any]):
    """The JSON document of `forecast`."""

    def to_pandas(self) -> "pandas.DataFrame":
        """The drafts' scores, in the order given."""
        return _frame(self["scores"])

    def _repr_html_(self) -> str | None:
        if "trust" not in self:  # a dry run
            return None
        lines = [self["trust"], *self["notices"], f"Report: {self['report']}"]
        html = f"<h3>Forecast for {escape(self['field'])}</h3>"
        if self["scores"]:
            best_first = self.to_pandas().sort_values("rank")[_SHOWN].fillna({"note": ""})
            html += best_first.to_html(index=False, max_rows=20, na_rep="")
        return html + "".join(f"<p>{escape(line)}</p>" for line in lines)
