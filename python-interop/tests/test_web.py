"""`http://` and `gs://` addresses, against a server on loopback that gives ranges of files."""

import http.server
import re
import threading
import urllib.parse

import pytest

import arrow_pickle as ap
import events
from test_s3 import pytestmark  # noqa: F401


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.requests.append((self.command, self.path))
        file = self.server.root / urllib.parse.unquote(path).lstrip("/")
        if query != self.server.signature:
            return self.answer(403)
        if not file.is_file():
            return self.answer(404)
        data = file.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted or not self.server.has_ranges:
            return self.answer(200, data)
        start, end = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
        self.answer(206, data[start : end + 1], f"bytes {start}-{end}/{len(data)}")

    do_HEAD = do_GET

    def answer(self, status, body=b"", content_range=None):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.requests, server.signature, server.has_ranges = tmp_path, [], "", True
        server.url = f"http://127.0.0.1:{server.server_port}"
        events.write(tmp_path / "a b")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def objects(table):
    return table["obj"].to_pylist()


EXPECTED = [row["obj"] for row in events.expected_rows()]


def test_one_file_and_several(web, cli):
    files = [f"{web.url}/a%20b/day={day}/part.parquet" for day in range(3)]
    assert objects(ap.read_table(files[0])) == EXPECTED[:40]
    assert objects(ap.read_table(files, filters=[("day", ">", 0)])) == EXPECTED[40:]
    assert len(cli("cat", *files, "--format", "jsonl").stdout.splitlines()) == 120


def test_a_signed_address_reaches_the_server_as_it_is(web):
    web.signature, path = "sig=a%2Fb/c&by=x@y", "/a%20b%2Fday=1/part.parquet"
    assert objects(ap.read_table(f"{web.url}{path}?{web.signature}")) == EXPECTED[40:80]
    assert set(web.requests) == {("GET", f"{path}?{web.signature}")}
    with pytest.raises(ap.StorageError, match="403"):
        ap.read_table(f"{web.url}{path}?sig=wrong")


def test_what_a_web_server_cannot_do(web, cli, tmp_path):
    with pytest.raises(ap.NotFoundError):
        ap.read_table(f"{web.url}/absent.parquet")
    for path in ("a%20b/", "a%20b/*.parquet"):
        with pytest.raises(ap.UnsupportedError, match="cannot be listed"):
            ap.read_table(f"{web.url}/{path}")
    done = cli("convert", tmp_path / "a b", f"{web.url}/out.parquet", check=False)
    assert "can only be read" in done.stderr
    with pytest.raises(ap.InvalidArgumentError, match="takes no credentials"):
        ap.read_table(web.url.replace("//", "//me:secret@") + "/a.parquet")
    web.has_ranges = False
    with pytest.raises(ap.UnsupportedError, match="gives no ranges"):
        ap.read_table(f"{web.url}/a%20b/day=1/part.parquet")


def test_a_google_address_reads_one_public_file(web, monkeypatch, tmp_path):
    (tmp_path / "a b").rename(tmp_path / "bucket")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy")
    monkeypatch.setenv("GOOGLE_ALLOW_HTTP", "true")
    assert objects(ap.read_table("gs://anonymous@bucket/day=2/part.parquet")) == EXPECTED[80:]
