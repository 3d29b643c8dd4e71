"""The command against an S3 server on loopback: moto's, behind a switch that can stop it."""

import io
import json
import os
import pickle
import signal
import socket
import subprocess
import threading
import uuid

import boto3
import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from conftest import FEATURES

pytestmark = pytest.mark.skipif(
    FEATURES is not None and "object-store" not in FEATURES, reason="built without object-store"
)

MARKER = "ARROW-PICKLE-UNFINISHED.parquet"
MOTO = DomainDispatcherApplication(create_backend_app)


class Server:
    """A bucket of its own, the requests made for it, and a way to fail at one of them."""

    def __init__(self):
        self.bucket = f"bucket-{uuid.uuid4().hex}"
        self.lock = threading.Lock()
        self.start()
        self.client.create_bucket(Bucket=self.bucket)

    def start(self):
        self.requests, self.trigger = [], lambda request: False
        self.authorizations = set()
        self.stalled, self.stopped = threading.Event(), threading.Event()
        self.http = make_server("127.0.0.1", 0, self.answer, threaded=True)
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()
        endpoint = f"http://127.0.0.1:{self.http.server_port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            region_name="us-east-1",
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
        )
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith("AWS_")},
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_MAX_ATTEMPTS": "2",
            "NO_PROXY": "127.0.0.1",
        }

    def stop(self):
        self.stopped.set()
        self.http.shutdown()

    def restart(self):
        """The objects are still there afterwards."""
        self.stop()
        self.start()

    def fail_at(self, text, count=1, how="stop"):
        """From the `count`th request that has `text` in it, the server is gone or never answers."""
        self.requests, self.how = [], how
        self.trigger = lambda _: sum(text in request for request in self.requests) >= count

    def answer(self, environ, start_response):
        request = "{REQUEST_METHOD} {PATH_INFO}?{QUERY_STRING}".format(**environ)
        with self.lock:
            self.requests.append(request)
            self.authorizations.add(environ.get("HTTP_AUTHORIZATION"))
            if not self.trigger(request):
                return MOTO(environ, start_response)
            if self.how == "lose the answer":
                self.trigger = lambda _: False
                list(MOTO(environ, lambda *_: None))
                start_response("500 Internal Server Error", [])
                return []
        self.stalled.set()
        if self.how == "stall":
            self.stopped.wait()
        else:
            self.stop()
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionAbortedError

    def url(self, key=""):
        return f"s3://{self.bucket}/{key}"

    def put(self, key, body):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=body)

    def put_directory(self, prefix, directory):
        for path in directory.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(directory).as_posix()}", path.read_bytes())

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=prefix
        )
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])


@pytest.fixture
def s3():
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def run(cli, s3):
    return lambda *args, **options: cli(*args, env=s3.env, timeout=600, **options)


@pytest.fixture
def error_of(run):
    def error_of(*args):
        done = run(*args, check=False)
        assert done.returncode == 2, done.stderr
        return done.stderr

    return error_of


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A file of 40 MB in 2,000 pages, which takes several requests to read and to write."""
    cells = np.random.default_rng(0).bytes(40_000_000)
    cells = [cells[at : at + 2000] for at in range(0, len(cells), 2000)]
    path = tmp_path_factory.mktemp("large") / "large.parquet"
    table = pa.table({"id": range(len(cells)), "cell": cells})
    pq.write_table(table, path, data_page_size=1, write_batch_size=10, use_dictionary=False)
    return path


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


def rows_of(run, path, *flags):
    lines = run("cat", path, "--format", "jsonl", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("case", ["partitioned", "type_drift", "ipc_file_lz4", "ipc_stream"])
def test_a_dataset_reads_as_it_does_from_disk(run, s3, corpus, case):
    s3.put_directory("data", corpus / "ray" / case)
    expected = rows_of(run, corpus / "ray" / case)
    assert expected
    for key in ("data", "data/", "dat?"):
        assert rows_of(run, s3.url(key)) == expected


def test_over_a_thousand_objects(run, s3):
    for index in range(1050):
        s3.put(f"in/part-{index}.parquet", parquet(id=[index]))
    s3.requests.clear()
    run("convert", s3.url("in"), s3.url("all.parquet"))
    assert pq.read_table(io.BytesIO(s3.get("all.parquet")))["id"].to_pylist() == [*range(1050)]
    assert any("continuation-token" in request for request in s3.requests)
    assert len(s3.requests) < 2 * 1050 + 20


def test_keys_are_taken_as_they_are_written(run, s3):
    root = "my data/100% [é]+#?"
    names = ["k=a b/x 1.parquet", "k=a%2Fb/x%202.parquet", "k=50%25/%.parquet"]
    for index, name in enumerate(names):
        s3.put(f"{root}/{name}", parquet(id=[index]))
    for stray in ("", "k=a b/", "empty/", "_SUCCESS"):
        s3.put(f"{root}/{stray}", b"")
    s3.put(f"{root}/notes.txt", b"not data")
    s3.put(f"{root}-other/x.parquet", parquet(id=[9]))
    expected = [{"id": 2, "k": "50%"}, {"id": 0, "k": "a b"}, {"id": 1, "k": "a/b"}]
    assert rows_of(run, s3.url(root)) == expected
    assert rows_of(run, s3.url(f"{root}/k=a*/*.parquet")) == expected[1:]
    assert rows_of(run, s3.url(f"{root}/{names[1]}")) == [{"id": 1}]
    run("convert", s3.url(root), s3.url("out %41"))
    assert s3.keys("out") == sorted(f"out %41/{name}" for name in names)


def test_a_large_file_takes_few_requests_each_way(run, s3, large):
    run("convert", large, s3.url("out.arrow"))
    assert pa.ipc.open_file(s3.get("out.arrow")).read_all() == pq.read_table(large)
    assert 1 < sum("partNumber" in request for request in s3.requests) <= 5
    s3.put("in.parquet", large.read_bytes())
    s3.requests.clear()
    run("convert", s3.url("in.parquet"), s3.url("out"))
    assert sum("in.parquet" in r for r in s3.requests if r.startswith("GET")) <= 15
    assert pq.read_table(io.BytesIO(s3.get("out/in.parquet"))) == pq.read_table(large)
    assert not s3.uploads()


def test_overwriting_replaces_the_whole_directory(run, error_of, s3, corpus):
    first, second = corpus / "ray" / "partitioned", corpus / "ray" / "many_files"
    run("convert", first, s3.url("out"))
    assert "--overwrite" in error_of("convert", second, s3.url("out"))
    assert "is the input" in error_of("convert", s3.url("out/"), s3.url("out"), "--overwrite")
    assert rows_of(run, s3.url("out")) == rows_of(run, first)
    run("convert", second, s3.url("out"), "--overwrite")
    assert s3.keys() == sorted(f"out/{path.name}" for path in second.glob("*.parquet"))


def test_what_is_missing_is_named(error_of, s3, corpus):
    source = corpus / "ray" / "many_files"
    for args in (
        ["cat", "s3://absent/data"],
        ["cat", "s3://absent/*.parquet"],
        ["convert", source, "s3://absent/out"],
        ["convert", source, "s3://absent/out.parquet"],
    ):
        message = error_of(*args)
        assert args[-1] in message and "NoSuchBucket" in message
    assert f"{s3.url('nothing')}: no such file" in error_of("cat", s3.url("nothing"))
    assert "not the name of a bucket" in error_of("cat", "s3:///data")


def test_a_broken_object_is_named(error_of, s3):
    s3.put("in/a.parquet", parquet(id=[1]))
    for body in (b"", parquet(id=[2])[:-9]):
        s3.put("in/b.parquet", body)
        assert s3.url("in/b.parquet") in error_of("cat", s3.url("in"))


def test_checkpoints_json_and_pickle_files_read_as_they_do_from_disk(run, s3, corpus, tmp_path):
    for name in ("state_dict.pt", "legacy.pt"):
        s3.put(name, (corpus / "torch" / name).read_bytes())
        assert rows_of(run, s3.url(name)) == rows_of(run, corpus / "torch" / name)
        assert "clean" in run("audit", s3.url(name)).stdout
    files = corpus.parent / "pickle_files"
    s3.put_directory("files", files)
    for name in ("webdataset", "numpy_2/stored.npz", "joblib_1/*z*.joblib", "python_2/list*"):
        assert rows_of(run, s3.url(f"files/{name}")) == rows_of(run, files / name)
        assert "clean" in run("audit", s3.url(f"files/{name}")).stdout
    items = ["x" * (1 << 20) + str(n) for n in range(20)]
    s3.put("large.pkl", pickle.dumps(items))
    assert rows_of(run, s3.url("large.pkl")) == [{"obj": item} for item in items]
    s3.put("rows.jsonl", b'{"a": [1]}\n')
    run("pack", s3.url("rows.jsonl"), tmp_path / "out.parquet", "--columns=a")
    assert rows_of(run, tmp_path / "out.parquet") == [{"a": [1]}]


def test_every_command_takes_s3(run, s3, corpus, tmp_path):
    source = corpus / "ray" / "partitioned"
    s3.put_directory("in", source)
    for command in ("inspect", "audit"):
        ours, local = (run(command, p, "--json", check=False) for p in (s3.url("in"), source))
        assert ours.returncode == local.returncode < 2
        assert ours.stdout.replace(s3.url("in"), str(source)) == local.stdout
    run("unpack", s3.url("in"), s3.url("unpacked"), "--save-plan", s3.url("plan.json"))
    run("unpack", source, tmp_path / "unpacked", "--save-plan", tmp_path / "plan.json")
    assert s3.get("plan.json") == (tmp_path / "plan.json").read_bytes()
    run("pack", s3.url("unpacked"), s3.url("packed"), "--columns", "obj")
    for name in ("unpacked", "packed"):
        assert rows_of(run, s3.url(name)) == rows_of(run, tmp_path / "unpacked")


@pytest.mark.skipif(FEATURES is not None and "datafusion" not in FEATURES, reason="needs SQL")
def test_sql_takes_s3(run, s3, corpus):
    s3.put_directory("in", corpus / "ray" / "partitioned")
    query = "select year, sum(obj.index) total from t group by 1 order by 1"
    run("sql", query, f"--table=t={s3.url('in')}", "--output", s3.url("totals.parquet"))
    totals = pq.read_table(io.BytesIO(s3.get("totals.parquet")))
    assert totals["total"].to_pylist() == [0 + 1 + 2 + 3, 4 + 5]


@pytest.mark.skipif(FEATURES is not None and "vision" not in FEATURES, reason="needs vision")
def test_preprocess_takes_s3(run, s3, corpus):
    fixtures = corpus.parent / "vision"
    s3.put("photos.parquet", (fixtures / "photos.parquet").read_bytes())
    flags = ["--model", fixtures / "model", "--images=image", "--prompts=prompt"]
    run("preprocess", s3.url("photos.parquet"), s3.url("inputs.parquet"), *flags)
    made = pq.read_table(io.BytesIO(s3.get("inputs.parquet")))
    expected = pq.read_table(fixtures / "expected.parquet")
    assert made["pixel_values"].to_pylist() == expected["pixel_values"].to_pylist()


@pytest.mark.parametrize("how", ["stop", "stall"])
def test_a_server_that_fails_during_a_read(error_of, s3, large, tmp_path, how):
    s3.put("in.parquet", large.read_bytes())
    s3.env["AWS_TIMEOUT"] = "4s"
    s3.fail_at("GET", 12, how)
    message = error_of("convert", s3.url("in.parquet"), tmp_path / "out.parquet")
    assert f"{s3.url('in.parquet')}: the store failed" in message
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("out", ["out.arrow", "out"])
def test_a_server_that_stops_during_a_write(run, error_of, s3, large, corpus, out):
    older = corpus / "ray" / "many_files"
    run("convert", older, s3.url(out))
    s3.fail_at("partNumber", 3)
    assert "the store failed" in error_of("convert", large, s3.url(out), "--overwrite")
    s3.restart()
    assert rows_of(run, s3.url(out)) == rows_of(run, older)


def test_a_directory_that_is_half_published_is_refused(run, error_of, s3, corpus):
    source = corpus / "ray" / "many_files"
    s3.fail_at("PUT", 4)
    assert "marked as unfinished" in error_of("convert", source, s3.url("out"))
    s3.restart()
    assert len(s3.keys()) == 3
    for key in ("out", "out/*.parquet"):
        assert "has not finished" in error_of("cat", s3.url(key))
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(io.BytesIO(s3.get(f"out/{MARKER}")))
    run("convert", source, s3.url("out"), "--overwrite")
    assert rows_of(run, s3.url("out")) == rows_of(run, source)


def test_ctrl_c_aborts_the_upload(cli, s3, large):
    s3.put("in.parquet", large.read_bytes())
    s3.how = "stall"
    s3.trigger = lambda request: (
        request.startswith("GET")
        and "in.parquet" in request
        and any("partNumber" in earlier for earlier in s3.requests)
    )
    command = [cli, "convert", s3.url("in.parquet"), s3.url("out.arrow")]
    with subprocess.Popen(command, env=s3.env) as process:
        assert s3.stalled.wait(60) and s3.uploads()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert s3.keys() == ["in.parquet"] and not s3.uploads()


def test_markers_and_hidden_keys_are_passed_over(run, s3):
    s3.put("in/day=1/a.parquet", parquet(id=[1]))
    s3.put("in/old.parquet/", b"")
    assert rows_of(run, s3.url("in")) == [{"id": 1, "day": 1}]
    s3.put("in/_logs//run.txt", b"text")
    assert rows_of(run, s3.url("in")) == [{"id": 1, "day": 1}]
    s3.put("in/empty.parquet", b"")
    assert "empty.parquet: the file is empty" in run("cat", s3.url("in"), check=False).stderr


def test_the_addresses_that_ray_takes(cli, run, s3):
    public = {"Bucket": s3.bucket, "Key": "in/a.parquet", "ACL": "public-read"}
    s3.client.put_object(Body=parquet(id=[1]), **public)
    s3.client.put_bucket_acl(Bucket=s3.bucket, ACL="public-read")
    s3.authorizations.clear()
    run("convert", s3.url("in?region=eu-west-3"), s3.url("out.parquet?region=eu-west-3"))
    assert all("/eu-west-3/" in signature for signature in s3.authorizations)
    assert pq.read_table(io.BytesIO(s3.get("out.parquet"))).to_pydict() == {"id": [1]}

    for key in "in", "in/a.parquet", "in/?.parquet":
        s3.authorizations.clear()
        assert rows_of(run, f"s3://anonymous@{s3.bucket}/{key}") == [{"id": 1}]
        assert s3.authorizations == {None}

    # The variable names a port of this machine on which nothing listens.
    env = s3.env | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    address = s3.url(f"in?scheme=http&endpoint_override=127.0.0.1:{s3.http.server_port}")
    assert cli("cat", address, "--format", "jsonl", env=env).stdout == '{"id":1}\n'


@pytest.mark.parametrize("out", ["out.parquet", "out"])
def test_a_put_that_succeeded_and_was_tried_again(run, s3, out):
    s3.put("in/a.parquet", parquet(id=[1]))
    s3.fail_at("PUT", how="lose the answer")
    run("convert", s3.url("in"), s3.url(out))
    assert sum(request.startswith("PUT") for request in s3.requests) >= 2
    assert rows_of(run, s3.url(out)) == [{"id": 1}]


def test_a_delta_table_gives_its_live_rows(run, s3, tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"id": [1, 2, 3]}))
    deltalake.DeltaTable(tmp_path).delete("id = 2")
    s3.put_directory("table", tmp_path)
    assert rows_of(run, s3.url("table")) == [{"id": 1}, {"id": 3}]
