"""The `serve` command."""

import os
import socket
import sys
import threading
from contextlib import suppress

from raysys.config.settings import ServeSettings, Settings
from raysys.errors import UserError
from raysys.llm.specs import is_loopback
from raysys.records import Record
from raysys.runtime.cluster import connect, is_own
from raysys.runtime.logs import native_logs_in_a_file, python_logs_to_a_file
from raysys.runtime.progress import progress
from raysys.serve.access import TOKEN, token_digest
from raysys.workspace.store import Workspace

_NAME = "raysys"
_LONGEST_REQUEST_SECONDS = 900


class ServeResult(Record):
    url: str


def serve_until_stopped(workspace: Workspace, settings: Settings) -> ServeResult:
    options = settings.serve
    if not (token_digest() or is_loopback(options.host)):
        raise UserError(
            f"Serving on {options.host} needs a bearer token: put a long random one in {TOKEN}."
        )
    os.environ.setdefault("RAY_SERVE_LOG_TO_STDERR", "0")
    from ray import serve

    from raysys.serve.app import application, check

    check(workspace, settings)
    if is_own(settings.ray):
        _check_port(options)
    connect(settings.ray, workspace.root, models=True)
    host = f"[{options.host}]" if ":" in options.host else options.host
    url = f"http://{host}:{options.port}"
    http = options.model_dump(include={"host", "port"})
    with native_logs_in_a_file():
        python_logs_to_a_file("ray.serve")
        serve.start("HeadOnly", http | {"request_timeout_s": _LONGEST_REQUEST_SECONDS})
        try:
            with suppress(KeyboardInterrupt):
                with progress("Loading models"):
                    serve.run(application(workspace, settings), name=_NAME)
                print(f"Serving {workspace.root} at {url} (Ctrl-C stops it)", file=sys.stderr)
                threading.Event().wait()
        finally:
            serve.delete(_NAME)  # lets requests finish; a shared cluster keeps its other apps
    return ServeResult(url=url)


def _check_port(options: ServeSettings) -> None:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        socket.create_server((options.host, options.port), family=family).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on {options.host}:{options.port} ({error.strerror}): "
            "choose another --port or --host."
        ) from None
