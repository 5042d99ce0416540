"""A setup hook for Ray's workers, which holds a job at a known point until its node is killed."""

import os
import re
import threading
from pathlib import Path

HELD = "mnt/held"


def install():
    """On a node with HOLD_AFTER, a worker that has written a file that matches it never returns."""
    if not (pattern := os.environ.get("HOLD_AFTER")):
        return
    from raysys.workspace.folder import Folder

    write = Folder.write

    def write_and_hold(folder, name, data):
        write(folder, name, data)
        if re.search(pattern, folder.path_of(name)):
            Path("/", HELD).touch()
            threading.Event().wait()

    Folder.write = write_and_hold
