"""Every call to a language model goes through one `LlmClient`, which lasts for one command."""

import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.llms import CallSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.llm.attempts import BAD_ANSWERS, Adjustment, RequestSpec
from raysys.llm.backends.batches import Batches, submitted_keys
from raysys.llm.budget.estimates import DryRun, Estimate
from raysys.llm.budget.ledger import Ledger, LedgerStatus
from raysys.llm.budget.spending import Meter, Spending, Usage, UsageReport
from raysys.llm.in_process import call_in_process
from raysys.llm.journal.answers import Answers
from raysys.llm.journal.keys import Keys, find, key_array
from raysys.llm.journal.plan import CallPlan, make_plan
from raysys.llm.journal.store import Journal
from raysys.llm.placement import place
from raysys.llm.prices import Price, terms_of
from raysys.llm.prompts import BYTES_A_TOKEN, Question
from raysys.llm.specs import Llm
from raysys.llm.worker import Caller, Job
from raysys.runtime.cluster import connect
from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import watching
from raysys.runtime.running import stream
from raysys.runtime.scaling import on_node
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    import ray.data


class LlmClient:
    def __init__(self, workspace: Workspace, settings: Settings, command: str) -> None:
        self.rules = settings.calls
        self.estimates: list[Estimate] = []
        self.unnamed: set[str] = set()
        """Models that the workspace was built with, and that this command does not name."""
        self._workspace, self._ray = workspace, settings.ray
        self._journals = workspace.root / "journal"
        self._spending = Spending(self._journals, f"spent-{command}.json", self.rules.max_cost)
        self._usage, self._priced = Usage(), True
        self._adjustments: defaultdict[str, set[Adjustment]] = defaultdict(set)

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
        asked about on Ray, and a table's in this process, which starts no Ray. `max_failed` takes
        the place of `calls.max_failed` for these rows.
        """
        spec, is_here = self._spec(llm, question, max_failed), isinstance(rows, pa.Table)
        if not is_here:
            connect(self._ray, self._workspace.root)
        label = re.sub(r"\W+", "-", llm.name)[-40:].strip("-")
        journal = Journal(self._journals / f"{question.name}/{label}-{digest(llm.identity)}")
        staged = self._journals / "staged"
        staged.remove()
        try:
            plan = make_plan(spec, rows, keep, self._settled(journal), staged)
            submitted = submitted_keys(journal)
            unsent = plan.pending.filter(find(key_array(plan.pending["key"]), submitted) < 0)
            if len(plan.pending):
                self._announce_plan(spec, len(plan.rows), unsent)
                if self.rules.batch or len(submitted):
                    plan = Batches(spec, plan, journal, self._spending, self._usage).run()
            if len(plan.pending):
                (self._call_here if is_here else self._call)(spec, plan, journal)
        finally:
            staged.remove()
        return Answers(spec, plan.rows, journal)

    def terms(self, llm: Llm, answers: bool = True) -> tuple[Price | None, int | None]:
        price, context = terms_of(llm, answers)
        if price is None and self.rules.max_cost is not None:
            raise UserError(
                f"--max-cost cannot hold, since the price of {llm.model} is not known: "
                "set llm.input_price and llm.output_price, in dollars for a million tokens."
            )
        return price, context

    def announce(self, estimate: Estimate) -> None:
        self.estimates.append(estimate)
        if self.rules.dry_run:
            raise DryRun
        allowed = self.rules.max_cost is not None or self.rules.retry_failed or self.rules.batch
        if estimate.calls and estimate.cost != 0 and estimate.model in self.unnamed and not allowed:
            flag = "--embedding-model" if estimate.stage == "embeddings" else "--llm"
            raise UserError(
                f"The workspace was built with a model that this command does not name, and more "
                f"calls are needed ({str(estimate).rstrip('.')}): allow them with --max-cost "
                f"DOLLARS, or with {flag} {estimate.model} on the stage's own command."
            )
        self._priced &= estimate.cost is not None
        print(estimate, file=sys.stderr)

    @contextmanager
    def ledger(
        self,
        llm: Llm,
        rows: int,
        label: str,
        failed_before: int = 0,
        rules: CallSettings | None = None,
    ) -> Iterator[Any]:
        """The actor that workers ask before each call. Progress and spend are shown meanwhile."""
        import ray

        here = on_node(ray.get_runtime_context().get_node_id())
        name, meter = f"ledger of {llm.model} ({uuid.uuid4().hex[:6]})", Meter(llm.model)
        actor = ray.remote(Ledger).options(name=name, num_cpus=0, label_selector=here)
        max_failed = (rules or self.rules).max_failed
        ledger: Any = actor.remote(llm, self._spending, rows, max_failed, failed_before)

        def look() -> tuple[int, str]:
            status: LedgerStatus = ray.get(ledger.status.remote())
            meter.read(status.usage, status.failed)
            return status.finished, status.usage.note(self._usage.cost)

        try:
            with native_logs_in_a_file(), watching(label, rows, look):
                yield ledger
        finally:
            with worker_errors():
                last: LedgerStatus = ray.get(ledger.close.remote())
            ray.kill(ledger)
            meter.read(last.usage, last.failed)
            self._take_stock(llm, last)
        if last.stopped and last.finished < rows:
            raise UserError(last.stopped)

    def finish(self) -> UsageReport:
        """Ends the command's account, and returns what this run used."""
        if self.estimates:
            self.close_account()
        unknown = {} if self._priced else {"cost": None, "assumed_cost": None}
        return UsageReport(**asdict(self._usage) | unknown)

    def close_account(self) -> None:
        """What the command has spent so far no longer counts against its cap."""
        self._spending.write(0)

    def _take_stock(self, llm: Llm, last: LedgerStatus) -> None:
        """Adds up what was used, and says once how requests had to be changed."""
        self._usage.add(last.usage)
        known = self._adjustments[digest(llm.identity)]
        for adjustment in sorted(last.adjustments - known):
            print(f"{llm.model} {adjustment}.", file=sys.stderr)
        known |= last.adjustments

    def _spec(self, llm: Llm, question: Question, max_failed: float | None) -> RequestSpec:
        price, context = self.terms(llm)
        if self.rules.batch and not llm.is_served:
            raise UserError(f"{llm.model} has no Batch API: leave out --batch.")
        has_thought = Adjustment.THINKING in self._adjustments[digest(llm.identity)]
        thinks = has_thought or llm.is_known_to_think
        own = {} if max_failed is None else {"max_failed": max_failed}
        return RequestSpec(question, llm, self.rules.model_copy(update=own), price, context, thinks)

    def _settled(self, journal: Journal) -> Keys:
        """Keys that are not asked again. A failure that was not an answer always is."""
        index = journal.index()
        final = pa.array([None] if self.rules.retry_failed else [None, *BAD_ANSWERS], pa.string())
        return key_array(index["key"].filter(pc.is_in(index["failure"], final)))

    def _announce_plan(self, spec: RequestSpec, rows: int, unsent: pa.Table) -> None:
        each = unsent["size"].to_numpy() / BYTES_A_TOKEN
        tokens = int(np.minimum(each, spec.context or np.inf).sum())
        output = len(unsent) * spec.longest_answer(spec.first_attempt, spec.context)
        price = spec.price and (spec.price.halved() if self.rules.batch else spec.price)
        cost = price.of(tokens, output) if price else None
        name = spec.question.name
        self.announce(Estimate(name, spec.llm.model, rows, len(unsent), tokens, output, cost))

    def _call(self, spec: RequestSpec, plan: CallPlan, journal: Journal) -> None:
        import ray.data

        llm, label = spec.llm, f"Asking for {spec.question.name}"
        key = ray.put(llm.key() if llm.is_served else None)
        connect(self._ray, self._workspace.root, models=not llm.is_served)
        placed = place(llm, len(plan.pending))
        chunks, again = plan.chunks(placed.chunk_length), _asked_before(plan, journal)
        with self.ledger(llm, len(plan.pending), label, again, spec.rules) as ledger:
            job = Job(spec, ledger, key, plan.staged, journal.folder, placed.device)
            calls = ray.data.from_items(chunks, override_num_blocks=len(chunks)).map_batches(
                Caller,
                fn_constructor_args=(job, placed.slots),
                batch_format="pyarrow",
                **placed.options(),
            )
            run_until_stopped(calls, label, ledger)

    def _call_here(self, spec: RequestSpec, plan: CallPlan, journal: Journal) -> None:
        rows, again = len(plan.pending), _asked_before(plan, journal)
        ledger = Ledger(spec.llm, self._spending, rows, spec.rules.max_failed, again)

        def look() -> tuple[int, str]:
            status = ledger.status()
            return status.finished, status.usage.note(self._usage.cost)

        try:
            with watching(f"Asking for {spec.question.name}", rows, look):
                call_in_process(spec, plan, journal.folder, ledger)
        finally:
            last = ledger.close()
            self._take_stock(spec.llm, last)
        if last.stopped and last.finished < rows:
            raise UserError(last.stopped)


def _asked_before(plan: CallPlan, journal: Journal) -> int:
    return int((find(key_array(plan.pending["key"]), key_array(journal.index()["key"])) >= 0).sum())


def run_until_stopped(calls: "ray.data.Dataset", label: str, ledger: Any) -> list[pa.Table]:
    """After a stop, the calls in flight still finish and are stored."""
    import ray

    receipts = []
    for receipt in stream(calls, label):
        receipts.append(receipt)
        status: LedgerStatus = ray.get(ledger.status.remote())
        if status.stopped and not status.in_flight:
            break
    return receipts
