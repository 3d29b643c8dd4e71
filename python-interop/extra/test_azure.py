"""`az://` addresses, against Azurite on loopback.

    npm install azurite && pip install azure-storage-blob
    PATH=$PWD/node_modules/.bin:$PATH python-interop/tools/loopback-only \
        pytest python-interop/extra/test_azure.py

It runs the command and the package that are built, as by `scripts/test`.
"""

import base64
import io
import os
import socket
import subprocess
import sys
import time
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import BlobServiceClient

from build_native import SOURCE

sys.path.insert(0, str(SOURCE))

import arrow_pickle as ap  # noqa: E402

ACCOUNT, KEY = "tester", base64.b64encode(b"not a secret").decode()


@pytest.fixture(scope="module")
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    server = subprocess.Popen(
        ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags],
        env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
    )
    try:
        for _ in range(1200):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0 or server.poll() is not None:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/{ACCOUNT}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def container(endpoint, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
    service = BlobServiceClient(endpoint, {"account_name": ACCOUNT, "account_key": KEY})
    container = service.create_container(uuid.uuid4().hex)
    container.address = f"az://{container.container_name}"
    for day in (1, 2):
        put(container, f"in/day={day}/a b.parquet", obj=ap.from_objects([{"n": day}]))
    return container


def put(container, name, **columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    container.upload_blob(name, sink.getvalue())


def get(container, name):
    return pq.read_table(io.BytesIO(container.download_blob(name).readall()))


def command(*args):
    return subprocess.run(
        [sys.executable, "-m", "arrow_pickle", *args], cwd=SOURCE, capture_output=True, text=True
    )


def test_a_directory_a_glob_and_a_file_are_read(container):
    rows = [{"obj": {"n": day}, "day": day} for day in (1, 2)]
    assert ap.read_table(f"{container.address}/in").to_pylist() == rows
    assert ap.read_table(f"{container.address}/in/day=2*").to_pylist() == rows[1:]
    assert ap.read_table(f"{container.address}/in/day=1/a b.parquet")["obj"][0]["n"].as_py() == 1
    long_form = f"abfss://{container.container_name}@{ACCOUNT}.dfs.core.windows.net/in"
    assert len(command("cat", long_form, "--format=jsonl").stdout.splitlines()) == 2
    with pytest.raises(ap.NotFoundError):
        ap.read_table(f"{container.address}/absent")


def test_a_directory_is_written_and_replaced_only_on_request(container):
    job = ["unpack", f"{container.address}/in", f"{container.address}/out"]
    assert command(*job).returncode == 0
    assert get(container, "out/day=2/a b.parquet").to_pylist() == [{"obj": {"n": 2}}]
    assert "already exists" in command(*job).stderr
    container.delete_blob("in/day=1/a b.parquet")
    done = command(*job, "--overwrite")
    assert done.returncode == 0, done.stderr
    assert list(container.list_blob_names(name_starts_with="out")) == ["out/day=2/a b.parquet"]
    assert "inside the input" in command(*job[:2], f"{container.address}/in/x").stderr


def test_a_large_file_goes_up_in_parts(container):
    noise = [np.random.default_rng(seed).bytes(1 << 20) for seed in range(20)]
    put(container, "large.parquet", obj=ap.from_objects(noise))
    done = command("unpack", f"{container.address}/large.parquet", f"{container.address}/b.parquet")
    assert done.returncode == 0, done.stderr
    assert get(container, "b.parquet")["obj"].to_pylist() == noise
    assert len(container.get_blob_client("b.parquet").get_block_list()[0]) > 1


def test_a_wrong_key_is_an_error(container, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"wrong").decode())
    with pytest.raises(ap.StorageError, match="Authorization"):
        ap.read_table(f"{container.address}/in")
