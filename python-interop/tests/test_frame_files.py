"""A pickled frame has the rows, the columns and the index that pandas gives it."""

import datetime
import json
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import arrow_pickle as ap
from test_pickle_files import FILES, dump, loaded


def unpacked(cli, path, tmp_path, *flags):
    cli("unpack", path, tmp_path / "out.parquet", "--overwrite", *flags)
    return pd.read_parquet(tmp_path / "out.parquet")


def through_parquet(frame, tmp_path):
    """pandas 3 reads any text from Parquet as its dtype `str`, and drops a frequency."""
    frame.to_parquet(tmp_path / "theirs.parquet")
    return pd.read_parquet(tmp_path / "theirs.parquet")


PATHS = sorted(FILES.glob("pandas_*/*"))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: str(path.relative_to(FILES)))
def test_frames_of_each_pandas(cli, tmp_path, path):
    # pandas reads zstd only with a package that the tests do without.
    original = pd.read_pickle(path.with_suffix("") if path.suffix == ".zst" else path)
    frame = pd.DataFrame(original)
    ours = unpacked(cli, path, tmp_path)
    assert_frame_equal(ours, through_parquet(frame, tmp_path))
    if path.parent.name == "pandas_3" and path.name != "objects.pkl":
        assert_frame_equal(ours, frame)
    assert_frame_equal(pd.DataFrame(ap.load(path)), frame)


def large_frame(rows=30_000):
    counts = np.arange(rows)
    return pd.DataFrame(
        {
            "n": counts,
            "x": np.where(counts % 7, counts / 3, np.nan),
            "small": counts.astype("u1"),
            "text": [f"row {n}" for n in counts],
            "old_text": pd.Series([None if n % 5 else str(n) for n in counts], dtype=object),
            "kind": pd.Categorical.from_codes(counts % 3 - 1, ["b", "a", "unused"], ordered=True),
            "maybe": pd.array([n if n % 2 else None for n in counts], "Int64"),
            "at": pd.date_range("2020-01-01", periods=rows, freq="min", tz="Asia/Tokyo"),
            "day": [datetime.date(2020, 1, 1 + n % 28) for n in counts],
            "tags": [["a"] * (n % 3) if n % 4 else np.nan for n in counts],
        }
    )


INDEXES = {
    "range": lambda frame: frame,
    "reversed": lambda frame: frame[::-1],
    "filtered": lambda frame: frame[frame.n % 9 > 0],
    "text": lambda frame: frame.set_index("old_text"),
    "levels": lambda frame: frame.set_index(["text", "small", "day"]),
    "frequency": lambda frame: frame.set_axis(pd.date_range("2000", periods=len(frame), freq="h")),
    "numbered": lambda frame: frame.set_axis(range(frame.shape[1]), axis=1),
}


@pytest.mark.parametrize("dumper", [pd.to_pickle, joblib.dump], ids=["pandas", "joblib"])
@pytest.mark.parametrize("change", INDEXES.values(), ids=INDEXES)
def test_a_frame_of_several_batches(cli, tmp_path, change, dumper):
    frame = change(large_frame())
    dumper(frame, tmp_path / "a.pkl")
    assert_frame_equal(
        unpacked(cli, tmp_path / "a.pkl", tmp_path), through_parquet(frame, tmp_path)
    )
    assert_frame_equal(ap.load(tmp_path / "a.pkl"), frame)


def test_a_large_series_and_a_frame_that_outlives_its_file(tmp_path):
    series = pd.Series([f"{n:0100}" for n in range(60_000)], name=("a", 1))
    series.to_pickle(tmp_path / "a.pkl")
    ours, table = ap.load(tmp_path / "a.pkl"), ap.read_table(tmp_path / "a.pkl")
    (tmp_path / "a.pkl").write_bytes(b"")
    assert_series_equal(ours, series)
    assert table.column(0).to_pylist() == list(series)


def test_missing_objects_are_null_and_plain_ones_are_native(cli, tmp_path):
    missing = [None, np.nan, pd.NA, pd.NaT, np.float64("nan")]
    columns = {"text": "a", "int": 1 << 60, "bool": True, "bytes": b"\0", "list": [1]}
    frame = pd.DataFrame(
        {key: pd.Series([v, *missing], dtype=object) for key, v in columns.items()}
    )
    frame.to_pickle(tmp_path / "a.pkl")
    assert ap.read_table(tmp_path / "a.pkl").to_pylist() == [columns] + [dict.fromkeys(columns)] * 5
    assert ap.read_table(tmp_path / "a.pkl", unpack=False)["text"].type == pa.string()


def test_frames_in_a_directory_a_dict_and_end_to_end(cli, tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}, index=pd.Index([7, 8, 9], name="id"))
    (tmp_path / "in").mkdir()
    frame[:1].to_pickle(tmp_path / "in" / "0.pkl.gz")
    frame[1:].to_pickle(tmp_path / "in" / "1.pkl")
    assert_frame_equal(unpacked(cli, tmp_path / "in", tmp_path), frame)
    path = dump(tmp_path / "a.pkl", {"train": frame})
    assert_frame_equal(unpacked(cli, path, tmp_path, "--rows=train"), frame)
    assert_frame_equal(loaded(dump(path, frame), rows="")[0], frame)
    dump(path, {"train": frame[:1]}, {"train": frame[1:]})
    assert_frame_equal(unpacked(cli, path, tmp_path, "--rows=train"), frame)
    query = ["sql", "select max(b) as b from t where a < 3", f"--table=t={tmp_path / 'in'}"]
    assert json.loads(cli(*query, "--format=jsonl").stdout) == {"b": "y"}


def test_frames_end_to_end_do_not_get_the_first_ones_range(cli, tmp_path):
    frames = [pd.DataFrame({"a": [1, 2]}, index=range(n, n + 2)) for n in (10, 20)]
    path = dump(tmp_path / "a.pkl", *({"part": frame} for frame in frames))
    assert "index" in cli("cat", path, "--rows=part", check=False).stderr
    dump(path, *({"part": frame.reset_index(drop=True)} for frame in frames))
    assert_frame_equal(
        unpacked(cli, path, tmp_path, "--rows=part"), pd.DataFrame({"a": [1, 2] * 2})
    )


def test_arrow_tables_and_polars_frames(cli, tmp_path):
    table = pa.table({"a": [1, None, 3], "b": [["x"], [], None]}, metadata={"made": "here"})
    table = pa.concat_tables([table, table.slice(1)])
    cli("unpack", dump(tmp_path / "a.pkl", table), tmp_path / "out.parquet", "--strict")
    assert pq.read_table(tmp_path / "out.parquet").equals(table)
    assert pq.read_schema(tmp_path / "out.parquet").metadata[b"made"] == b"here"
    (tmp_path / "b.pkl").write_bytes(pickle.dumps(pl.from_arrow(table)))
    assert ap.read_table(tmp_path / "b.pkl").to_pylist() == table.to_pylist()
