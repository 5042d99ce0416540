"""Runs the pandoc that pip installed, in its sandbox: it sees its input, and no file or network."""

import json
import subprocess
import sys
from importlib.metadata import distribution

from raysys.corpus.manuscripts.tree import Document
from raysys.errors import UserError

MAX_SECONDS = 30
MAX_MEMORY = "1g"
_OUT_OF_MEMORY = 251


class Unparsable(UserError):
    """The source breaks the rules of its format."""


def parse(source: bytes, syntax: str) -> Document:
    """`syntax` is pandoc's name for the format, with its extensions."""
    program = str(distribution("pypandoc_binary").locate_file("pypandoc/files/pandoc"))
    command = [program, "+RTS", f"-M{MAX_MEMORY}", "-RTS", "--sandbox", "--quiet"]
    command += ["--from", syntax, "--to", "json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        if sys.platform == "linux":  # it then ends even if this process is killed first
            import resource

            resource.prlimit(process.pid, resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
        try:
            output, errors = process.communicate(source, MAX_SECONDS)
        except subprocess.TimeoutExpired:
            output = errors = b""
        finally:
            process.kill()
    if process.returncode < 0 or process.returncode == _OUT_OF_MEMORY:
        raise UserError("takes too much time or memory to read: give its PDF instead.")
    if process.returncode:
        problem = " ".join(errors.decode(errors="replace").split())[:200]
        raise Unparsable(f"cannot be read ({problem}): mend it, or give its PDF instead.")
    tree = json.loads(output)
    return Document(tree["meta"], tree["blocks"])
