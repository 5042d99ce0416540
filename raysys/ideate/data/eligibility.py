"""Which papers may be sampled, a batch at a time."""

from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.ideation import SampleSettings
from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.selection import access_rules, date_rules, field_rules
from raysys.forecast.data.field import day_number
from raysys.ideate.data.labels import DAYS_A_YEAR
from raysys.ideate.data.minhash import HASHES, signature
from raysys.ideate.data.stratify import CANDIDATES
from raysys.ideate.data.surveys import may_be_survey, says_it_is_survey
from raysys.stats import Floats
from raysys.workspace.manifest import content_key

COLUMNS = ["id", "title", "abstract", "full_text", "published", "precision", "citations", "survey"]


def screen(batch: pa.Table, settings: SampleSettings, counted_on: date) -> pa.Table:
    """`CANDIDATES`, with the first `reason` that rules a paper out, and two signs of a survey."""
    titles, abstracts = batch["title"].to_pylist(), batch["abstract"].fill_null("").to_pylist()
    texts = pc.coalesce(batch["abstract"], pc.utf8_slice_codeunits(batch["full_text"], 0, 3000))
    age = age_in_years(batch, counted_on)
    rules = {
        **date_rules(batch, settings.since, settings.until),
        **field_rules(batch, settings.fields),
        **access_rules(batch, settings.open_access),
        "no citation count": batch["citations"].is_null().to_numpy(),
        "too young": age < settings.min_age_years,
        "no abstract or full text": texts.is_null().to_numpy(),
    }
    reasons = np.select(list(rules.values()), list(rules), "")
    kept = [None if why else text for why, text in zip(reasons, texts.to_pylist(), strict=True)]
    rates = batch["citations"].to_numpy() / np.maximum(age, settings.min_age_years)
    table = candidates(batch, kept, rates, pa.nulls(len(batch)), settings.seed)
    marked = batch["survey"].to_numpy()
    signs: dict[str, Any] = {
        "reason": reasons,
        "survey": marked | np.array(list(map(says_it_is_survey, abstracts)), bool),
        "maybe_survey": marked | np.array(list(map(may_be_survey, titles, abstracts)), bool),
    }
    for name, values in signs.items():
        table = table.append_column(name, pa.array(values))
    return table


def candidates(
    rows: pa.Table, texts: list[str | None], rates: Floats, labels: pa.Array, seed: int
) -> pa.Table:
    signatures = [signature(text) if text else np.zeros(HASHES, np.uint32) for text in texts]
    luck = [content_key(f"{seed} {identifier}") for identifier in rows["id"].to_pylist()]
    own = [pa.array(rates, from_pandas=True), labels, luck, signatures]
    return pa.table(
        [*rows.select(["id", "published", "precision"]).columns, *own], schema=CANDIDATES
    )


def age_in_years(rows: pa.Table, counted_on: date) -> Floats:
    """From the middle of the year or month, where the day is not known."""
    start, end = (days.astype(np.float64) for days in periods(rows))
    return np.asarray((day_number(counted_on) - (start + end) / 2) / DAYS_A_YEAR)
