"""A stage's rows, each joined to its answer or its failure."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.llm.attempts import RequestSpec
from raysys.llm.journal.keys import find, groups, key_array
from raysys.llm.journal.store import RECORDS, Journal
from raysys.llm.schemas import arrow_type
from raysys.notices import Kind, Notice
from raysys.workspace.manifest import digest, tally


class Answers:
    def __init__(
        self, spec: RequestSpec, rows: pa.Table, journal: Journal, stopped: str | None = None
    ) -> None:
        """Refuses if too many rows failed. `stopped` is why some may have no outcome at all."""
        self._spec, self._journal, self._stopped = spec, journal, stopped
        index = journal.index()
        places = find(key_array(rows["key"]), key_array(index["key"]))
        self._rows = rows.drop_columns("key").filter(places >= 0)
        self._skipped = rows.drop_columns("key").filter(places < 0)
        if len(self._skipped) and not stopped:
            raise OSError(f"answers are missing from {journal.folder}")
        self._outcomes = index.take(places[places >= 0])
        self.failures = tally(self._outcomes["failure"])
        self.failed = sum(self.failures.values())
        self.cut = int(pc.sum(self._outcomes["cut"], min_count=0).as_py())
        # An outcome is known by when it arrived, so this changes exactly when one is replaced.
        self.digest = digest(int(self._outcomes["time"].to_numpy().view("i8").sum()))
        if self.failed + len(self._skipped) > spec.rules.max_failed * len(rows):
            raise UserError(stopped or self._mostly_failed())

    def __len__(self) -> int:
        return len(self._rows) + len(self._skipped)

    def parts(self) -> Iterator[pa.Table]:
        """The kept columns, the answer's fields, `failure`, `detail` and `cut`, in no set order."""
        for name, among in groups(self._outcomes["part"]):
            stored = self._journal.read(name).take(self._outcomes["row"].take(among))
            yield self._joined(self._rows.take(among), stored)
        if count := len(self._skipped):
            skipped = {"failure": "skipped", "detail": self._stopped, "cut": False}
            yield self._joined(self._skipped, pa.Table.from_pylist([skipped] * count, RECORDS))

    def _joined(self, table: pa.Table, stored: pa.Table) -> pa.Table:
        kind = arrow_type(self._spec.question.schema)
        parsed = pa.array([a and json.loads(a) for a in stored["answer"].to_pylist()], kind)
        for field, column in zip(kind, parsed.flatten(), strict=True):
            table = table.append_column(field.name, column)
        for column in ("failure", "detail", "cut"):
            table = table.append_column(column, stored[column])
        return table

    def table(self) -> pa.Table:
        return pa.concat_tables(self.parts())

    def notices(self) -> list[Notice]:
        subject = f"of {len(self):,} {self._spec.question.name} prompts"
        notices = []
        if self._stopped:
            notices.append(Notice(Kind.SKIPPED, self._stopped))
        if count := len(self._skipped):
            notices.append(Notice(Kind.SKIPPED, f"{count:,} {subject} were skipped."))
        if self.failed:
            failed = f"{self.failed:,} {subject} failed ({self._reasons()})"
            notices.append(Notice(Kind.FAILED, f"{failed}: --retry-failed asks again."))
        if self.cut:
            cut = f"{self.cut:,} {subject} were cut to the model's context."
            notices.append(Notice(Kind.CUT, cut))
        return notices

    def _reasons(self) -> str:
        return ", ".join(f"{reason} {count:,}" for reason, count in self.failures.items())

    def _mostly_failed(self) -> str:
        commonest = max(self.failures, key=self.failures.__getitem__)
        [one] = self._outcomes.filter(pc.field("failure") == commonest).slice(0, 1).to_pylist()
        detail = self._journal.read(one["part"])["detail"][one["row"]].as_py()[:300]
        return (
            f"{self.failed:,} of {len(self):,} {self._spec.question.name} prompts to "
            f"{self._spec.llm.model} failed ({self._reasons()}; such as: {detail}): "
            "mend that or choose another model, then run again with --retry-failed."
        )
