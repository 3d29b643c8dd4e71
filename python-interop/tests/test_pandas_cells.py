"""pandas moves the cells of an object column without rewriting them."""

import fractions
import io
import pickle
import string

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap

# Each has a protocol of its own, so a cell that was written again would differ.
CELLS = [
    pickle.dumps(string.Template("a"), 2),
    pickle.dumps({"k": [string.Template("b")]}, 3),
    None,
    pickle.dumps(None, 0),
    pickle.dumps(fractions.Fraction(1, 3), 1),
]
OTHER = pd.DataFrame({"n": [4, 0, 0, 9], "m": range(4)})


def frame_of(cells):
    column = ap.PickledObjectType().wrap_array(pa.array(cells, pa.large_binary()))
    chunks = pa.chunked_array([column[:2], column[2:]])
    return pa.table({"n": range(len(cells)), "obj": chunks}).to_pandas()


def cells_of(frame):
    column = pq.read_table(io.BytesIO(frame.to_parquet()))["obj"]
    return column.combine_chunks().view(pa.large_binary()).to_pylist()


MOVES = {
    "nothing": lambda f: f,
    "slice": lambda f: f.iloc[1:],
    "filter": lambda f: f[f["n"] % 2 == 0],
    "take": lambda f: f.take([4, 0, 0]),
    "sort": lambda f: f.sort_values("n", ascending=False),
    "concat": lambda f: pd.concat([f.iloc[3:], f]),
    "merge": lambda f: f.merge(OTHER, on="n"),
    "outer merge": lambda f: f.merge(OTHER, on="n", how="outer"),
    "reindex": lambda f: f.reindex([1, 7, 0]),
    "shift": lambda f: f.assign(obj=f["obj"].shift(1)),
    "where": lambda f: f.assign(obj=f["obj"].where(f["n"] > 0, f["obj"].shift(-1))),
    "assign": lambda f: f.assign(obj=f["obj"].array[::-1]),
    "head of groups": lambda f: f.groupby(f["n"] // 2).head(1),
    "pickle": lambda f: pickle.loads(pickle.dumps(f)),
}


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize("name", MOVES)
def test_moved_cells_stay_byte_for_byte(name, is_read):
    frame = frame_of(CELLS)
    if is_read:
        assert frame["obj"].tolist()[0].template == "a"
        assert "(template=" in str(frame)
    plain = pd.DataFrame({"n": range(len(CELLS)), "obj": pd.Series(CELLS, dtype=object)})
    wanted = [cell if isinstance(cell, bytes) else None for cell in MOVES[name](plain)["obj"]]
    assert cells_of(MOVES[name](frame)) == wanted


def test_operations_on_values_keep_the_cells():
    cells = [pickle.dumps(value, 0) for value in [(2,), (1,), (2,), None, np.nan, pd.NaT]]
    frame = frame_of(cells)
    assert frame["obj"].isna().tolist() == [False] * 3 + [True] * 3
    frame = frame.dropna()
    assert cells_of(frame.sort_values("obj", kind="stable")) == [cells[1], cells[0], cells[2]]
    assert cells_of(frame.drop_duplicates("obj")) == cells[:2]
    assert cells_of(pd.DataFrame({"obj": frame["obj"].unique()})) == cells[:2]
    groups = frame.groupby("obj", as_index=False)["n"].sum()
    assert (cells_of(groups), groups["n"].tolist()) == ([cells[1], cells[0]], [1, 2])


def test_only_what_was_assigned_or_changed_in_place_is_written_again():
    cells = [pickle.dumps({"k": n}, 0) for n in range(3)]
    frame = frame_of(cells)
    frame.at[0, "obj"] = template = string.Template("new")
    frame["obj"][1]["k"] = "changed"
    assert frame["obj"][0] is template
    found = cells_of(frame)
    assert pickle.loads(found[0]).template == "new"
    assert (pickle.loads(found[1]), found[2]) == ({"k": "changed"}, cells[2])


def test_a_record_that_was_changed_is_never_stored_as_a_record():
    frame = frame_of(CELLS)
    frame["obj"][0].attributes["template"] = "z"
    with pytest.raises(ap.UnsupportedError, match="row 0.*string.Template"):
        cells_of(frame)


def test_a_bad_cell_can_be_filtered_out_and_fails_only_when_read():
    frame = frame_of([b"K\x01.", b"K\x02.", b"K"])
    assert cells_of(frame) == [b"K\x01.", b"K\x02.", b"K"]
    assert frame.iloc[:2]["obj"].tolist() == [1, 2]
    with pytest.raises(ap.MalformedError, match="row 2"):
        frame["obj"].tolist()


DICTS = [{"s": 1, "t": "a"}, {"s": 3, "t": "b"}, {"s": 5, "t": None}]
RESULTS = {
    "mask": lambda f: f[f["obj"].map(lambda o: o["s"] > 2)]["n"],
    "apply": lambda f: f[f["obj"].apply(lambda o: o["s"] > 2)]["n"],
    "invert": lambda f: ~f["obj"].map(lambda o: o["s"] > 2),
    "sum": lambda f: pd.Series([f["obj"].map(lambda o: o["s"]).sum()]),
    "ints": lambda f: f["obj"].map(lambda o: o["s"]),
    "floats": lambda f: f["obj"].map(lambda o: o["s"] / 2 if o["t"] else None),
    "text": lambda f: f["obj"].map(lambda o: o["t"]),
    "times": lambda f: f["obj"].map(lambda o: pd.Timestamp(o["s"], unit="D", tz="Asia/Tokyo")),
    "no rows": lambda f: f["obj"][:0].map(len),
    "frame": lambda f: f[["obj"]].map(len)["obj"],
    "rows": lambda f: f.apply(lambda row: row["obj"]["s"] + row["n"], axis=1),
    "transform": lambda f: f["obj"].transform(lambda o: o["s"]),
    "combine": lambda f: f["obj"].combine(f["n"], lambda o, n: o["s"] > n + 1),
    "aggregate": lambda f: f.groupby("n")["obj"].agg(lambda group: group.iloc[0]["s"]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_scalar_results_are_those_of_a_column_of_objects(name):
    frame = frame_of([pickle.dumps(value) for value in DICTS])
    plain = pd.DataFrame({"n": range(3), "obj": DICTS})
    pd.testing.assert_series_equal(RESULTS[name](frame), RESULTS[name](plain))


def test_results_that_are_objects_can_still_be_written():
    frame = frame_of(CELLS[:2])
    assert cells_of(frame.assign(obj=frame["obj"].map(lambda o: o))) == CELLS[:2]
    found = cells_of(frame.assign(obj=frame["obj"].map(lambda o: (1, {2}))))
    assert list(map(pickle.loads, found)) == [(1, {2})] * 2


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("value", [None, np.nan, 7, "a", {"k": (1,)}, pd.Timestamp(0)], ids=repr)
def test_concat_with_another_dtype_keeps_the_cells(value, is_first):
    frames = [frame_of(CELLS), pd.DataFrame({"n": [7], "obj": [value]})]
    found = cells_of(pd.concat(frames[::-1] if is_first else frames))
    added = found.pop(0 if is_first else -1)
    assert found == CELLS
    assert repr(added and pickle.loads(added)) in (repr(value), "None" if pd.isna(value) else "")


@pytest.mark.parametrize("value", ["a", 7, {"k": (1,)}], ids=repr)
def test_a_new_row_keeps_the_cells(value):
    frame = frame_of(CELLS)
    frame.loc[9] = [9, value]
    *found, added = cells_of(frame)
    assert (found, added and pickle.loads(added)) == (CELLS, value)
