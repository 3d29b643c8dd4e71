"""URIs in the Python readers, against servers on loopback."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import arrow_pickle as ap
import arrow_pickle.ray
from test_s3 import pytestmark, s3  # noqa: F401


def parquet(*values):
    sink = io.BytesIO()
    pq.write_table(pa.table({"obj": ap.from_objects(values)}), sink)
    return sink.getvalue()


@pytest.fixture
def bucket(s3, monkeypatch):  # noqa: F811
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    s3.put("data/a/1.parquet", parquet(1))
    s3.put("data/b/2.parquet", parquet(2))
    return s3


def values_in(paths, **options):
    return ap.read_table(paths, **options)["obj"].to_pylist()


def test_paths_in_two_storages_are_refused(bucket, tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet(1))
    local = tmp_path / "a.parquet"
    gcs = "gs://anonymous@b/a.parquet?scheme=http&endpoint_override=127.0.0.1:{}".format
    other = f"s3://{bucket.bucket}-2/data"
    bucket.client.create_bucket(Bucket=f"{bucket.bucket}-2")
    bucket.client.put_object(Bucket=f"{bucket.bucket}-2", Key="data/3.parquet", Body=parquet(3))
    for paths in (
        [gcs(1), gcs(2)],
        [local.as_uri(), gcs(1)],
        [local.as_uri(), bucket.url("data")],
        [local, bucket.url("data")],
        [bucket.url("data"), other],
        [bucket.url("data/a?region=us-east-1"), bucket.url("data/b?region=eu-west-1")],
    ):
        with pytest.raises(ap.InvalidArgumentError, match="same storage"):
            ap.read_table(paths)


def test_a_local_uri_goes_with_a_local_path(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / f"{name}.parquet").write_bytes(parquet(name))
    monkeypatch.chdir(tmp_path)
    assert values_in([(tmp_path / "a.parquet").as_uri(), "b.parquet"]) == ["a", "b"]


FORMS = ["s3://{}/{}", "s3://{}/{}?region=us-east-1", "s3://anonymous@{}/{}"]


@pytest.mark.parametrize("form", FORMS)
def test_rays_forms_of_s3_urls(bucket, form):
    for key in bucket.keys():
        bucket.client.put_object_acl(Bucket=bucket.bucket, Key=key, ACL="public-read")
    whole, first, second = (
        form.format(bucket.bucket, key) for key in ["data", "data/a/1.parquet", "data/b"]
    )
    assert values_in(whole) == values_in([first, second]) == [1, 2]
    assert values_in(first) == [1]

    # Ray's tasks find their files again from the root and the names.
    source = ap._files.Source.of(whole, None, (), None)
    parts = ap.ray._split(source.find(), source.reading, 2)
    assert [part._files().open(None).num_rows() for part in parts] == [1, 1]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_system_takes_the_place_of_a_urls_settings(form, tmp_path):
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / "a.parquet").write_bytes(parquet(1))
    files = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    assert values_in(form.format("bucket", "a.parquet"), filesystem=files) == [1]
