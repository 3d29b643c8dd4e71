"""`arrow_pickle.polars`: the scan and the expression namespace."""

import datetime
import decimal
import json
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import arrow_pickle as ap
import arrow_pickle.polars
import events

SCORE, DAY, ID = pl.col("obj").struct.field("score"), pl.col("day"), pl.col("id")


@pytest.fixture(params=["in-memory", "streaming"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return events.write(tmp_path_factory.mktemp("sound"))


QUERIES = {
    "all": lambda rows: rows,
    "count": lambda rows: rows.select(pl.len()),
    "columns": lambda rows: rows.select("day", SCORE, "id"),
    "head": lambda rows: rows.head(45),
    "no rows": lambda rows: rows.filter(DAY > 9),
    "partition": lambda rows: rows.filter(DAY == 1).select("id"),
    "three kinds": lambda rows: rows.filter((DAY > 0) & (ID % 2 == 0) & (SCORE < 12)).select("id"),
    "either": lambda rows: rows.filter((DAY == 0) | (SCORE > 14)),
    "nan and null": lambda rows: rows.filter(pl.col("weight") > 50, DAY != 1),
    "head, filter": lambda rows: rows.head(50).filter(DAY == 1),
    "filter, head": lambda rows: rows.filter(DAY == 1, SCORE > 6).head(5),
    "top": lambda rows: rows.sort("id", descending=True).head(3),
    "mean": lambda rows: rows.filter(ID > ID.mean(), DAY == 1),
    "join": lambda rows: rows.select("id", SCORE).join(rows.filter(DAY == 2), "id").sort("id"),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_scan_gives_what_a_frame_of_the_same_rows_gives(sound, query, engine):
    expected = query(pl.LazyFrame(events.expected_rows())).collect()
    lazy = query(ap.polars.scan(sound))
    for _ in range(2):
        assert_frame_equal(lazy.collect(engine=engine), expected)


def test_what_a_query_leaves_out_is_not_decoded(sound, tmp_path, engine):
    path = events.write(tmp_path, is_bad=lambda n: 5 <= n < 40 or n >= 80)
    events.wreck_chunk(path / "day=2" / "part.parquet", 0, 1)
    rows = ap.polars.scan(path, plan=ap.infer_plan(sound))

    def count(query):
        return query.collect(engine=engine).height

    assert count(rows.select("id")) == 120
    assert count(rows.head(5)) == 5
    assert count(rows.filter(DAY == 1)) == 40
    assert count(rows.filter(DAY == 1, SCORE > 6, pl.col("weight").is_not_null())) == 28
    assert count(rows.filter(ID.is_in([1, 50]))) == 2
    with pytest.raises(Exception, match="day=0.*row 5"):
        count(rows.head(6))


def test_a_scan_takes_the_arguments_of_the_readers(sound):
    options = {"columns": ["obj.label", "id"], "filters": [("day", "=", 2)], "limit": 3}
    rows = ap.polars.scan(sound, **options, threads=1)
    assert rows.filter(ID > 80).collect().rows() == [("cat", 81), ("dog", 82)]
    kept = ap.polars.scan(sound, keep_pickles=True).select("obj_pickle").head(1).collect()
    assert ap.to_pylist(kept["obj_pickle"], trusted=True) == [events.event(0)]
    with pytest.raises(TypeError, match="colums"):
        ap.polars.scan(sound, colums=["id"])


def test_types_that_polars_lacks(tmp_path):
    moment = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    when = pa.array([[moment]], pa.list_(pa.timestamp("us", "+05:30")))
    wide = pa.array([decimal.Decimal(10**45)], pa.decimal256(50, 0))
    pq.write_table(pa.table({"when": when, "wide": wide}), tmp_path / "a.parquet")
    assert ap.polars.scan(tmp_path).collect().rows() == [([moment], str(10**45))]


def test_every_case_of_the_corpus_is_scanned(corpus):
    for case in sorted((corpus / "ray").iterdir()):
        rows = ap.read_table(case, unpack=False).num_rows
        assert ap.polars.scan(case, on_error="null").collect().height == rows, case


def test_expressions_on_a_frame_that_polars_has_read(sound, engine):
    cells = pl.col("obj").pickle
    frame = pl.scan_parquet(sound / "day=0" / "part.parquet").select(
        tag=cells.get("user.tags[0]", pl.String),
        tags=cells.get("user.tags", pl.List(pl.String)),
        score=cells.get("score", pl.Float32),
        label=cells.get("label", pl.Categorical),
        user=cells.get("user", pl.Struct({"name": pl.String})),
        absent=cells.get("absent", int),
        whole=cells.unpack(ap.infer_plan(sound)),
        kind=cells.class_name(),
        user_kind=cells.class_name("user"),
        text=cells.json(),
    )
    with pytest.warns(ap.LossWarning, match="key left out"):
        found = frame.collect(engine=engine)
    assert found.schema == frame.collect_schema()
    assert found["score"].dtype == pl.Float32
    for row, expected in zip(found.to_dicts(), events.expected_rows()[:40], strict=True):
        obj, user = expected["obj"], expected["obj"]["user"]
        assert json.loads(row.pop("text"))["label"] == obj["label"]
        assert row == {
            "tag": (user["tags"] or [None])[0] if user else None,
            "tags": user and user["tags"],
            "score": obj["score"],
            "label": obj["label"],
            "user": user and {"name": user["name"]},
            "absent": None,
            "whole": obj,
            "kind": "events.Event",
            "user_kind": "events.User" if user else "builtins.NoneType",
        }


def test_bad_cells_in_a_plain_binary_column(engine):
    frame = pl.LazyFrame({"c": [b"\x80\x05K\x07.", events.BAD, None, b"\x80\x05\x8c\x01a."]})
    cells = pl.col("c").pickle
    with pytest.raises(ap.MalformedError):
        frame.select(cells.class_name()).collect(engine=engine)
    with pytest.warns(ap.BadCellWarning):
        found = frame.select(cells.get("", pl.Int64, on_error="null")).collect(engine=engine)
    assert found["c"].to_list() == [7, None, None, None]
    with pytest.raises(ap.InvalidArgumentError, match="is not a path"):
        cells.json("a..b")


def test_unpack_chooses_its_column_of_the_plan(tmp_path):
    path = events.write_objects(tmp_path / "a.parquet", a=[{1, 2}], b=[np.int8(3)])
    plan, frame = ap.infer_plan(path), pl.read_parquet(path).with_columns(c="b")
    found = frame.select(
        pl.col("a").pickle.unpack(plan), pl.col("c").pickle.unpack(plan, column="b")
    )
    assert found.rows() == [([1, 2], 3)]
    with pytest.raises(ap.InvalidArgumentError, match="no column 'c'"):
        pl.col("c").pickle.unpack(plan)


def test_a_text_that_an_enum_lacks_is_a_bad_cell():
    frame, kind = pl.DataFrame({"o": [pickle.dumps(text) for text in "ab"]}), pl.Enum(["a"])
    with pytest.raises(ap.MismatchError, match="'b' is not among"):
        frame.select(pl.col("o").pickle.get("", kind))
    with pytest.warns(ap.BadCellWarning):
        found = frame.select(pl.col("o").pickle.get("", kind, on_error="null"))
    assert_frame_equal(found, pl.DataFrame({"o": ["a", None]}, schema={"o": kind}))
