"""Stages run in several threads of the driver, and all share its standard error."""

import os
import subprocess
import sys
import threading
from contextvars import Context

import pyarrow as pa
import pytest

from raysys.runtime.running import dataset_of, stream
from raysys.runtime.tasks import stop_signal

OVERLAPPING = """
import os, sys, threading
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress

entered, may_leave = threading.Event(), threading.Event()

def second():
    with progress("second bar", 1) as advance, native_logs_in_a_file(), native_logs_in_a_file():
        entered.set()
        may_leave.wait()
        os.write(2, b"native noise\\n")
        print("a message", file=sys.stderr)
        advance(1)

thread = threading.Thread(target=second)
with progress("first bar", 1) as advance:
    with native_logs_in_a_file():
        thread.start()
        entered.wait()
    advance(1)
may_leave.set()
thread.join()
os.write(2, b"given back\\n")
assert sys.stderr is sys.__stderr__
"""


def test_the_first_thread_to_redirect_may_be_the_first_to_leave(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    arguments = [sys.executable, "-c", OVERLAPPING]
    shown = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
    for text in ("first bar ...", "second bar ...", "a message", "given back"):
        assert text in shown.stderr
    assert "native noise" not in shown.stderr and "\x1b" not in shown.stderr
    [log] = tmp_path.glob("raysys-driver-*.log")
    assert log.read_text() == "native noise\n"


def test_a_dataset_stops_when_its_thread_is_told_to(cluster):
    stop, context = threading.Event(), Context()
    context.run(stop_signal.set, stop)
    batches = stream(dataset_of(pa.table({"n": range(4)}), block=1), "Counting")
    assert len(context.run(next, batches)) == 1
    stop.set()
    with pytest.raises(KeyboardInterrupt):
        context.run(next, batches)
