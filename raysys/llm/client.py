"""A command's questions to language models. One `LlmClient` lasts for one command."""

import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.llm.attempts import BAD_ANSWERS, Adjustment, RequestSpec
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import Estimate
from raysys.llm.budget.gate import Gate
from raysys.llm.budget.ledger import LedgerStatus, call_ledger
from raysys.llm.in_process import call_in_process
from raysys.llm.journal.answers import Answers
from raysys.llm.journal.keys import Keys, find, key_array
from raysys.llm.journal.plan import CallPlan, make_plan
from raysys.llm.journal.store import Journal
from raysys.llm.placement import calls_on_ray
from raysys.llm.prompts import BYTES_A_TOKEN, Question
from raysys.llm.specs import Llm
from raysys.runtime.cluster import connect
from raysys.runtime.progress import watching
from raysys.runtime.running import stream
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    import ray.data


class LlmClient(Gate):
    """A gate whose account is stored in the workspace, beside the journal of its answers."""

    def __init__(self, workspace: Workspace, settings: Settings, command: str) -> None:
        self._workspace, self._ray = workspace, settings.ray
        self._journals = workspace.root / "journal"
        super().__init__(settings.calls, Account(settings.calls.cap, self._journals, command))
        self.cancelled = threading.Event()
        """Another thread sets it to end the calls that this process is making."""
        self.stopped: str | None = None
        """Why calls ended early, in work that goes on with the answers that it has."""

    def ask(
        self,
        llm: Llm,
        question: Question,
        rows: "ray.data.Dataset | pa.Table",
        keep: Sequence[str],
        max_failed: float | None = None,
    ) -> Answers:
        """Puts the question for each of `rows`, of which there must be some.

        `keep` names the small columns that come back beside the answers. A dataset's rows are
        asked about on Ray, and a table's in this process, which starts no Ray.

        `max_failed` is for work that a person waits for, and that can use some of its answers. The
        cap, a quota or the first time-out then ends the calls, and the rows left count as failed.
        At 1, the question is optional, and is skipped if its price is above the cap.
        """
        on_ray = not isinstance(rows, pa.Table)
        label = re.sub(r"\W+", "-", llm.name)[-40:].strip("-")
        journal = Journal(self._journals / f"{question.name}/{label}-{digest(llm.identity)}")
        staged, may_stop = self._journals / "staged", max_failed == 1
        with self._turn:
            spec = self._spec(llm, question, max_failed)
            if on_ray:
                connect(self._ray, self._workspace.root)
            staged.remove()
            plan = make_plan(spec, rows, keep, self._settled(journal), staged)
            try:
                if len(plan.pending) and not self.stopped:
                    self.announce(_estimate(spec, plan, journal.submitted_keys()))
                    may_stop = max_failed is not None
                    self._call(spec, plan, journal, on_ray)
            except UserError as error:
                if not may_stop:
                    raise
                self.stopped = str(error)
            finally:
                staged.remove()
            return Answers(spec, plan.rows, journal, self.stopped)

    def _spec(self, llm: Llm, question: Question, max_failed: float | None) -> RequestSpec:
        price, context = self.terms(llm)
        if self.rules.batch and not llm.is_served:
            raise UserError(f"{llm.model} has no Batch API: leave out --batch.")
        has_thought = Adjustment.THINKING in self._adjustments[digest(llm.identity)]
        thinks = has_thought or llm.is_known_to_think
        is_patient = max_failed is None
        rules = self.rules.model_copy(update={} if is_patient else {"max_failed": max_failed})
        return RequestSpec(question, llm, rules, price, context, thinks, is_patient)

    def _settled(self, journal: Journal) -> Keys:
        """Keys that are not asked again. A failure that was not an answer always is."""
        index = journal.index()
        final = pa.array([None] if self.rules.retry_failed else [None, *BAD_ANSWERS], pa.string())
        return key_array(index["key"].filter(pc.is_in(index["failure"], final)))

    def _call(self, spec: RequestSpec, plan: CallPlan, journal: Journal, on_ray: bool) -> None:
        if self.rules.batch or len(journal.submitted_keys()):
            from raysys.llm.backends.batches import Batches

            plan = Batches(spec, plan, journal, self.account, self._usage).run()
        if not (rows := len(plan.pending)):
            return
        llm, label, max_failed = spec.llm, f"Asking for {spec.question.name}", spec.rules.max_failed
        earlier = find(key_array(plan.pending["key"]), key_array(journal.index()["key"]))
        failed_before = int((earlier >= 0).sum())
        if on_ray:
            connect(self._ray, self._workspace.root, models=not llm.is_served)
            with self.ledger(llm, rows, label, failed_before, max_failed) as actor:
                run_until_stopped(calls_on_ray(spec, plan, journal.folder, actor), label, actor)
        else:
            with (
                self.ledger_here(llm, rows, failed_before, max_failed) as ledger,
                watching(label, rows, lambda: self._progress(ledger.status())),
            ):
                call_in_process(spec, plan, journal.folder, ledger, self.cancelled)


def _estimate(spec: RequestSpec, plan: CallPlan, submitted: Keys) -> Estimate:
    """Of the calls that are neither answered nor in a batch job."""
    unsent = plan.pending.filter(find(key_array(plan.pending["key"]), submitted) < 0)
    each = unsent["size"].to_numpy() / BYTES_A_TOKEN
    tokens = int(np.minimum(each, spec.context or np.inf).sum())
    output = len(unsent) * spec.longest_answer(spec.first_attempt, spec.context)
    price = spec.price.halved() if spec.rules.batch else spec.price
    cost, name = price.at_most(tokens, output), spec.question.name
    return Estimate(name, spec.llm.model, len(plan.rows), len(unsent), tokens, output, cost)


def run_until_stopped(calls: "ray.data.Dataset", label: str, ledger: Any) -> list[pa.Table]:
    """After a stop, the calls in flight still finish and are stored."""
    receipts = []
    for receipt in stream(calls, label):
        receipts.append(receipt)
        status: LedgerStatus = call_ledger(ledger, "status")
        if status.stopped and not status.in_flight:
            break
    return receipts
