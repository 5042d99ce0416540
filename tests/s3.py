"""SeaweedFS fixtures."""

import json
import os
import subprocess
import uuid
from contextlib import contextmanager, suppress

import pytest
from pyarrow import fs

from tests.support import free_port, program, wait_for


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3"), "127.0.0.1") as endpoint:
        yield endpoint


@contextmanager
def seaweed(folder, host):
    """An S3 server with one bucket."""
    keys = {
        "accessKey": os.environ["AWS_ACCESS_KEY_ID"],
        "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"],
    }
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    arguments = [
        *("server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
        *(f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=40"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"{host}:{ports['s3.port']}"
    client = fs.S3FileSystem(endpoint_override=endpoint, scheme="http", allow_bucket_creation=True)

    def is_ready():
        with suppress(OSError):
            client.create_dir("bucket")
            with client.open_output_stream("bucket/ready") as file:
                file.write(b"1")
            return True
        return False

    with (folder / "log").open("w") as log:
        server = subprocess.Popen([program("weed"), *arguments], stdout=log, stderr=log, cwd=folder)
    try:
        wait_for(is_ready)
        yield endpoint
    finally:
        server.kill()
        server.wait()


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return str(tmp_path / "workspace")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{request.getfixturevalue('s3_endpoint')}")
    return f"s3://bucket/{uuid.uuid4().hex}"
