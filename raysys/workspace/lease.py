"""One writer at a time, on stores that have no lock.

A writer announces itself, then lists the announcements: of two rivals, at least one sees the other.
"""

import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
from pydantic import BaseModel, ValidationError

from raysys.errors import UserError
from raysys.workspace.folder import Folder

RENEW_SECONDS = 10
EXPIRY_SECONDS = 60
_ATTEMPTS = 4  # two writers that start together both step back, then one wins


class Holder(BaseModel):
    host: str
    machine: str
    pid: int
    started: float

    @classmethod
    def this_process(cls) -> "Holder":
        return cls(
            host=socket.gethostname(), machine=_machine(), pid=os.getpid(), started=_started(None)
        )

    def is_alive(self, silent_seconds: float) -> bool:
        if self.machine != _machine():
            return silent_seconds < EXPIRY_SECONDS
        try:
            zombie = psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
            return not zombie and abs(_started(self.pid) - self.started) < 2
        except psutil.NoSuchProcess:
            return False


class Lease:
    def __init__(self, workspace: Folder) -> None:
        self._workspace = workspace
        self._folder = workspace / "leases"
        self.name = f"{uuid.uuid4().hex}.json"
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> None:
        for attempt in count(1):
            self._announce()
            rival = self._rival()
            if rival is None:
                self._heartbeat.start()
                return
            self._folder.delete(self.name)
            if attempt == _ATTEMPTS:
                raise UserError(
                    f"{self._workspace} is being written by process {rival.pid} on {rival.host}: "
                    "wait for it to finish, or choose another workspace with -w."
                )
            time.sleep(random.SystemRandom().uniform(0, 0.3))

    def confirm(self) -> None:
        """A writer that was silent for too long may have been replaced, and must not commit."""
        if not self._folder.exists(self.name):
            raise UserError(f"Another writer took over {self._workspace}: run the command again.")

    def release(self) -> None:
        self._released.set()
        self._heartbeat.join()
        self._folder.delete(self.name)

    def _announce(self) -> None:
        self._folder.write(self.name, Holder.this_process().model_dump_json().encode())

    def _renew(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(OSError):  # the next beat tries again, and `confirm` guards commits
                if self._folder.exists(self.name):
                    self._announce()

    def _rival(self) -> Holder | None:
        written = {
            entry.base_name: entry.mtime
            for entry in self._folder.entries()
            if entry.extension == "json"
        }
        now = written.pop(self.name)  # the store's clock, so machines need not agree
        for name, renewed in written.items():
            holder = _holder(self._folder, name)
            if holder and holder.is_alive((now - renewed).total_seconds()):
                return holder
            self._folder.delete(name)
        return None


def holders(workspace: Folder) -> dict[str, Holder]:
    """The live writers, by their leases' names. It writes nothing, so goes by this clock."""
    folder, live = workspace / "leases", {}
    for entry in (entry for entry in folder.entries() if entry.extension == "json"):
        holder = _holder(folder, entry.base_name)
        if holder and holder.is_alive(time.time() - entry.mtime.timestamp()):
            live[entry.base_name] = holder
    return live


def _holder(leases: Folder, name: str) -> Holder | None:
    """A lease is written whole, so a file that cannot be read as one has no writer behind it."""
    with suppress(FileNotFoundError, ValidationError):
        return Holder.model_validate_json(leases.read(name))
    return None


def _started(pid: int | None) -> float:
    """Seconds after boot, which a change of the clock does not move."""
    return float(psutil.Process(pid).create_time() - psutil.boot_time())


def _machine() -> str:
    """Equal for two processes only if each can look up the other's process id."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    if boot.exists():
        return f"{boot.read_text().strip()}/{Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()
