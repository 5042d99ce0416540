"""Public buckets, on a loopback store that refuses a signature or else demands one."""

import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from raysys.corpus.readers.files import files_at

KEY, BODY = "data/works/part_0000.jsonl", b'{"id": "https://openalex.org/W1"}\n'
LISTING = (
    f"<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>{KEY}</Key>"
    f"<Size>{len(BODY)}</Size></Contents></ListBucketResult>"
).encode()


@pytest.mark.parametrize(
    ("bucket", "signed"), [("openalex", False), ("anonymous@other", False), ("openalex", True)]
)
def test_a_bucket_is_read_in_the_one_way_that_it_allows(monkeypatch, bucket, signed):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 200, LISTING if "list-type" in self.path else BODY
            if ("Authorization" in self.headers) != signed:
                status, body = 403, b"<Error><Code>AccessDenied</Code></Error>"
            elif self.path.rstrip("/").endswith("/works"):
                status, body = 404, b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            [file], _ = files_at(f"s3://{bucket}/data/works", Path("workspace"))
            with pickle.loads(pickle.dumps(file)).opened() as stream:  # as a worker gets it
                assert stream.read() == BODY
        finally:
            server.shutdown()
