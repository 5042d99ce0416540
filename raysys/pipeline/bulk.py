"""Scoring tables of any size with Ray Data, into a folder of Parquet files.

One task reads each file, as `score` would. Any core scores a part, and stores it at once, so the
same command resumes.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
import ray.data
from ray import cloudpickle

from raysys.config.load import SettingsOverrides
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder
from raysys.corpus.drafts.tables import read_table
from raysys.corpus.readers.files import File, files_at
from raysys.errors import UserError
from raysys.forecast.scoring.scorer import open_model
from raysys.notices import Kind, Notice
from raysys.pipeline.api import model_in_worker, refuse_paid_vectors
from raysys.pipeline.settings import settings_for
from raysys.report.export import score_rows
from raysys.runtime.cluster import connect
from raysys.runtime.running import drain
from raysys.stage import Result
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace, refuse_job_folder

_SIZES = 8192, 256
"""The drafts that are read at once, and those in one part."""
_MOST_NOTICES = 5
_ORIGIN = "_origin.json"
"""Arrow and pandas pass over a name that starts so."""
_NUMBERS = (
    *("score", "percentile", "percentile_low", "percentile_high", "top10_chance", "top50_chance"),
    *("subject_score", "draft_score"),
)
_TEXTS = ("topic", "basis", "note", "warnings", "nearest_1_id", "nearest_1_title")
SCHEMA = pa.schema(
    dict.fromkeys(("id", "title"), pa.string())
    | dict.fromkeys(_NUMBERS, pa.float64())
    | dict.fromkeys(_TEXTS, pa.string())
)


class BulkResult(Result):
    drafts: int
    out: str


def score_tables(
    workspace: Workspace, overrides: SettingsOverrides, sources: list[str], out: str
) -> BulkResult:
    settings, model = settings_for(workspace, overrides), open_model(workspace)
    refuse_paid_vectors(model)
    files = [file for name in sources for file in _files(name, Path(workspace.root.path))]
    fingerprint = workspace.require("model", "fit").fingerprint
    job = _Job(str(workspace.root), fingerprint, settings.ingest, files, Folder.at(out), *_SIZES)
    job.claim_folder()
    connect(settings.ray, workspace.root)
    numbers = ray.data.range(len(files), override_num_blocks=len(files))
    parts = numbers.map_batches(job.read, batch_size=1, batch_format="pyarrow")
    parts = parts.repartition(target_num_rows_per_block=1)
    scored = parts.map_batches(job.score, batch_size=1, batch_format="pyarrow")
    receipts = drain(scored, "Scoring", None)
    remarks = sorted({text for receipt in receipts for text in receipt["notices"]})
    if (more := len(remarks) - _MOST_NOTICES) > 0:
        remarks[_MOST_NOTICES:] = [f"There were {more:,} more such notes."]
    notices = [*(Notice(Kind.INPUT, text) for text in remarks), *model.notices]
    drafts = sum(receipt["done"] for receipt in receipts)
    return BulkResult(drafts=drafts, out=str(job.out), notices=notices)


def _files(name: str, workspace: Path) -> list[File]:
    if files := files_at(name, workspace)[0]:
        return files
    raise UserError(f"There is no table of drafts at {name}: check the path.")


@dataclass(frozen=True)
class _Job:
    workspace: str
    fingerprint: str
    """Of its model."""
    settings: IngestSettings
    files: list[File]
    out: Folder
    read_at_once: int
    part_size: int

    def claim_folder(self) -> None:
        """It must be empty, or hold scores of the same drafts by the same model."""
        refuse_job_folder(self.out, "--out-dir")
        drafts = digest([self.settings.model_dump(), *(file.digest() for file in self.files)])
        origin = json.dumps({"model": self.fingerprint, "drafts": drafts}).encode()
        is_ours = self.out.exists(_ORIGIN) and self.out.read(_ORIGIN) == origin
        is_file = self.out.filesystem.get_file_info(self.out.path).is_file
        if not is_ours and (is_file or self.out.sizes()):
            raise UserError(f"{self.out} holds something else: name a new folder with --out-dir.")
        self.out.write(_ORIGIN, origin)

    def read(self, batch: pa.Table) -> Iterator[pa.Table]:
        """A row for each part of one file. The parts' names sort in the order of the drafts."""
        number = batch["id"][0].as_py()
        file = self.files[number]
        table, label = file.path.name, file.path.name if len(self.files) > 1 else ""
        records = file.records(DraftColumnFinder(self.settings.columns))
        for start in count(0, self.read_at_once):
            if not (rows := list(islice(records, self.read_at_once))) and start:
                return
            drafts, notices, _ = read_table(
                table, iter(rows), self.settings, True, len(rows), label, table, start + 1
            )
            remarks = pa.array([notices[1:]], pa.list_(pa.string()))
            for offset in range(0, len(drafts), self.part_size):
                name = f"{number:05}-{start + offset:012}.parquet"
                part = cloudpickle.dumps(drafts[offset : offset + self.part_size])
                yield pa.table({"name": [name], "drafts": [part], "notices": remarks})

    def score(self, batch: pa.Table) -> pa.Table:
        [part] = batch.to_pylist()
        drafts = cloudpickle.loads(part["drafts"])
        if not self.out.exists(part["name"]):
            scores = model_in_worker(self.workspace, self.fingerprint).score(drafts)
            rows = score_rows(list(map(asdict, scores)))
            self.out.write_table(part["name"], pa.Table.from_pylist(rows, SCHEMA))
        return pa.table({"done": [len(drafts)], "notices": batch["notices"]})
