"""A stage's rows, each joined to its answer or its failure."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.llm.attempts import RequestSpec
from raysys.llm.journal.keys import find, groups, key_array
from raysys.llm.journal.store import Journal
from raysys.notices import Kind, Notice
from raysys.workspace.manifest import digest, tally

_TYPES = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
}


class Answers:
    def __init__(self, spec: RequestSpec, rows: pa.Table, journal: Journal) -> None:
        """Refuses if too many rows failed."""
        self._spec, self._rows, self._journal = spec, rows.drop_columns("key"), journal
        index = journal.index()
        places = find(key_array(rows["key"]), key_array(index["key"]))
        if (places < 0).any():
            raise OSError(f"answers are missing from {journal.folder}")
        self._outcomes = index.take(places)
        self.failures = tally(self._outcomes["failure"])
        self.failed = sum(self.failures.values())
        self.cut = int(pc.sum(self._outcomes["cut"], min_count=0).as_py())
        # An outcome is known by when it arrived, so this changes exactly when one is replaced.
        self.digest = digest(int(self._outcomes["time"].to_numpy().view("i8").sum()))
        if self.failed > spec.rules.max_failed * len(rows):
            raise UserError(self._mostly_failed())

    def __len__(self) -> int:
        return len(self._rows)

    def parts(self) -> Iterator[pa.Table]:
        """The kept columns, the answer's fields, `failure`, `detail` and `cut`, in no set order."""
        kind = _arrow_type(self._spec.question.schema, self._spec.question.schema)
        for name, among in groups(self._outcomes["part"]):
            stored = self._journal.read(name).take(self._outcomes["row"].take(among))
            parsed = pa.array([a and json.loads(a) for a in stored["answer"].to_pylist()], kind)
            table = self._rows.take(among)
            for field, column in zip(kind, parsed.flatten(), strict=True):
                table = table.append_column(field.name, column)
            for column in ("failure", "detail", "cut"):
                table = table.append_column(column, stored[column])
            yield table

    def table(self) -> pa.Table:
        return pa.concat_tables(self.parts())

    def notices(self) -> list[Notice]:
        subject = f"of {len(self):,} {self._spec.question.name} prompts"
        notices = []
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


def _arrow_type(schema: dict[str, Any], root: dict[str, Any]) -> pa.DataType:
    if "$ref" in schema:
        return _arrow_type(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:  # a type or null
        return _arrow_type(schema["anyOf"][0], root)
    if schema["type"] == "object":
        return pa.struct({n: _arrow_type(s, root) for n, s in schema["properties"].items()})
    if schema["type"] == "array":
        return pa.list_(_arrow_type(schema["items"], root))
    return _TYPES[schema["type"]]
