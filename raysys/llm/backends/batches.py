"""Sending a plan as batch jobs, from the driver.

A job's rows are stored before it is created and deleted after its answers are in the journal, so a
later run finds every job that may have been paid for.
"""

import json
import time
import uuid
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.llm.attempts import Attempt, Failure, Reply, RequestSpec
from raysys.llm.backends.batch_api import ENDPOINT, BatchApi
from raysys.llm.backends.batch_queue import BatchQueue
from raysys.llm.backends.wire import cautious_tokens, request_body
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import cap_reached
from raysys.llm.budget.spending import Meter, Usage
from raysys.llm.journal.keys import Places
from raysys.llm.journal.plan import CallPlan
from raysys.llm.journal.store import Journal, Record, record
from raysys.runtime.progress import watching

_FINAL = ("completed", "failed", "expired", "cancelled")
_WAITING, _SUBMITTED, _DONE = range(3)


@dataclass
class _Job:
    label: str
    identifier: str
    rows: pa.Table
    """`key`, `cut` and `worst_cost`."""
    places: Places
    """Each row's place in the plan. -1 if an earlier run sent it and this one does not want it."""
    answered: int = 0

    @property
    def worst_cost(self) -> float:
        return float(self.rows["worst_cost"].to_numpy().sum())


class Batches:
    def __init__(
        self, spec: RequestSpec, plan: CallPlan, journal: Journal, account: Account, usage: Usage
    ) -> None:
        self._spec = replace(spec, price=spec.price.halved())
        self._plan, self._journal, self._account, self._usage = plan, journal, account, usage
        self._rules, self._folder = spec.rules, journal.batches
        self._api = BatchApi(spec.llm)
        self._state = np.full(len(plan.pending), _WAITING, np.int8)
        self._attempts: dict[int, Attempt] = {}
        self._jobs: dict[str, _Job] = {}
        self._queue = BatchQueue(self._rules.batch_requests, plan.pending["size"].to_numpy().sum())
        self._stopped: str | None = None

    def run(self) -> CallPlan:
        """Returns what is left to send. Without `--batch`, earlier jobs are only collected."""
        self._pick_up()
        pause = min(0.5, self._rules.poll_seconds)
        with watching("Waiting for batch jobs", len(self._state), self._progress):
            while self._submit() or self._jobs:
                time.sleep(pause)
                pause = min(1.5 * pause, self._rules.poll_seconds)
                for job in list(self._jobs.values()):
                    self._look_at(job)
        left = self._state != _DONE
        if left.any() and (self._stopped or self._rules.batch):
            raise UserError(self._stopped or cap_reached(self._account.total(), self._account.cap))
        return replace(self._plan, pending=self._plan.pending.filter(left))

    def _progress(self) -> tuple[int, str]:
        done = int((self._state == _DONE).sum()) + sum(j.answered for j in [*self._jobs.values()])
        return min(done, len(self._state)), self._usage.note()

    def _pick_up(self) -> None:
        for entry in self._folder.entries():
            if entry.extension == "parquet":
                label = entry.base_name.removesuffix(".parquet")
                if self._folder.exists(f"{label}.json"):
                    identifier = json.loads(self._folder.read(f"{label}.json"))["id"]
                else:
                    identifier = self._api.find(label, entry.mtime.timestamp())
                if identifier:
                    self._track(label, identifier, self._folder.read_table(entry.base_name))
                else:
                    self._folder.delete(entry.base_name)

    def _submit(self) -> bool:
        """Sends as many files as the cap and the provider's queue allow."""
        sent = False
        while self._rules.batch and not self._stopped and self._queue.may_have_room():
            lines, rows = self._next_file()
            if not rows:
                break
            label, table = uuid.uuid4().hex, pa.Table.from_pylist(rows)
            self._folder.write_table(f"{label}.parquet", table)
            self._track(label, self._api.submit(label, lines), table)
            sent = True
        return sent

    def _next_file(self) -> tuple[bytes, list[dict[str, Any]]]:
        spec, content, rows, tokens = self._spec, bytearray(), [], 0
        waiting = np.flatnonzero(self._state == _WAITING)[: self._queue.requests_a_file]
        committed = self._account.total() + sum(job.worst_cost for job in self._jobs.values())
        for place, key, prompt in self._plan.prompts(waiting):
            attempt = self._attempts.get(place, spec.first_attempt)
            call = spec.call(prompt, attempt, spec.context, cautious_tokens)
            request = {"custom_id": key, "method": "POST", "url": ENDPOINT}
            text = json.dumps(request | {"body": request_body(spec, call)}, ensure_ascii=False)
            line, worst = f"{text}\n".encode(), spec.worst_cost(call)
            committed += worst
            tokens += cautious_tokens(call.messages)
            is_full = len(content) + len(line) > self._rules.batch_bytes
            is_full |= tokens > self._queue.most_tokens
            if (content and is_full) or (worst and committed > self._account.cap):
                break
            content += line
            rows.append({"key": key, "cut": call.cut, "worst_cost": worst})
        return bytes(content), rows

    def _track(self, label: str, identifier: str, rows: pa.Table) -> None:
        self._folder.write(f"{label}.json", json.dumps({"id": identifier}).encode())
        places = pc.index_in(rows["key"], self._plan.pending["key"]).fill_null(-1).to_numpy()
        self._jobs[label] = _Job(label, identifier, rows, places)
        self._queue.submitted(label)
        self._mark(places, _SUBMITTED)

    def _look_at(self, job: _Job) -> None:
        remote = self._api.look(job.identifier)
        job.answered = remote.request_counts.completed if remote.request_counts else 0
        if remote.status not in ("validating", "failed"):
            self._queue.accepted(job.label)
        if remote.status not in _FINAL:
            return
        del self._jobs[job.label]
        self._queue.ended(job.label)
        self._mark(job.places, _WAITING)
        if remote.status == "failed":
            self._after_failure(job, remote.errors.data if remote.errors else None)
        else:
            self._collect(job, remote)
        self._folder.delete(f"{job.label}.parquet")
        self._folder.delete(f"{job.label}.json")

    def _after_failure(self, job: _Job, errors: Any) -> None:
        """Nothing was run or billed, so no row is marked as bad."""
        message = self._api.server.masked(str(errors[0].message) if errors else "no reason given")
        if not errors or errors[0].code != "token_limit_exceeded":
            self._stopped = f"A batch job failed ({message}): mend that and run again."
            return
        self._queue.refused(len(job.rows), message)
        if self._queue.stays_full:
            self._stopped = f"The batch queue stays full ({message}): run again when it has room."

    def _collect(self, job: _Job, remote: Any) -> None:
        replies: dict[str, Reply] = {}
        for line in self._api.lines(remote):
            try:
                replies[line["custom_id"]] = self._spec.validated(self._api.reply(line))
            except UserError as error:  # the answers beside it are still kept
                self._stopped = str(error)
        if remote.status == "cancelled":
            self._stopped = "A batch job was cancelled: run again to send what it left."
        unanswered = Reply(f"no answer from a batch job ({remote.status})", Failure.UNAVAILABLE)
        used, finished = Usage(), []
        records: list[Record] = []
        for place, row in zip(job.places.tolist(), job.rows.to_pylist(), strict=True):
            reply = replies.get(row["key"], unanswered)
            used.add(Usage.of(reply, self._spec.price, row["worst_cost"]))
            attempt = self._attempts.pop(place, self._spec.first_attempt)
            if following := attempt.after(reply, self._rules):
                self._attempts[place] = following
            else:
                records.append(record(row["key"], reply, row["cut"]))
                finished.append(place)
        self._account.write(self._account.share + used.cost)
        self._journal.add(records)
        self._usage.add(used)
        Meter(self._spec.llm.model).read(used, sum(bool(r["failure"]) for r in records))
        self._mark(np.array(finished, np.intp), _DONE)

    def _mark(self, places: Places, state: int) -> None:
        self._state[places[places >= 0]] = state
