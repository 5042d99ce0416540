"""What a command has spent, stored so that its cap holds across a kill and between processes.

Each spender has a file of its own, its share. It stores what it wants to spend, and then reads the
other shares: of two rivals for the rest of the cap, at least one sees the other.
"""

import json
import uuid
from contextlib import suppress
from typing import Any

from raysys.errors import UserError
from raysys.workspace.folder import Folder


class Account:
    """An upper bound in dollars, over one command's runs since it last finished."""

    def __init__(self, cap: float, folder: Folder | None = None, command: str = "") -> None:
        """With no folder, the account lasts only as long as this object."""
        self.cap, self._folder, self._command = cap, folder, command
        self._file = f"spent-{command}.{uuid.uuid4().hex}.json"
        self.share = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in a Ray worker, is another spender."""
        return Account, (self.cap, self._folder, self._command)

    def total(self) -> float:
        return self.share + self._other_shares()

    def write(self, share: float) -> None:
        if self._folder and share != self.share:
            self._folder.write(self._file, json.dumps({"dollars": share}).encode())
        self.share = share

    def raise_share(self, wanted: float) -> None:
        """Raises the share to `wanted`, or as far as the cap allows."""
        before = self.share
        allowed = min(wanted, self.cap - self._other_shares())
        if allowed > before:
            self.write(allowed)
            still_allowed = min(allowed, self.cap - self._other_shares())
            self.write(max(before, still_allowed))

    def close(self) -> None:
        """What has been spent so far no longer counts against the cap."""
        if self._folder:
            for name in self._files(self._folder):
                self._folder.delete(name)
        self.share = 0

    def _other_shares(self) -> float:
        if not self._folder:
            return 0
        names = [name for name in self._files(self._folder) if name != self._file]
        return sum(_read_share(self._folder, name) for name in names)

    def _files(self, folder: Folder) -> list[str]:
        names = [entry.base_name for entry in folder.entries()]
        return [name for name in names if name.startswith(f"spent-{self._command}.")]


def _read_share(folder: Folder, name: str) -> float:
    try:
        with suppress(FileNotFoundError):  # another run has just closed the account
            return float(json.loads(folder.read(name))["dollars"])
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{folder}/{name} is damaged, so what was spent is not known: delete it, and its "
            "dollars no longer count against the cap."
        ) from None
    return 0
