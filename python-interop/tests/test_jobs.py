"""The library's jobs from Python give what the command gives."""

import datetime as dt
import json
import pickle
import sys
import threading

import duckdb
import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import arrow_pickle as ap
from corpus_models import Token
from test_package import command

USERS = [{"name": "Ada", "tags": ("x", "y")}, None, {"name": "Bo", "tags": ()}]
UNPACKED = [{"name": "Ada", "tags": ["x", "y"]}, None, {"name": "Bo", "tags": []}]


@pytest.fixture
def users():
    return pa.table({"id": [0, 1, 2], "obj": ap.from_objects(USERS)})


@pytest.fixture
def users_file(users, tmp_path):
    pq.write_table(users, tmp_path / "users.parquet")
    return tmp_path / "users.parquet"


def unpacked_by_command(path, tmp_path, *flags):
    done = command("unpack", path, tmp_path / "command.arrow", "--overwrite", *flags)
    assert done.returncode == 0, done.stderr
    return pa.ipc.open_file(pa.py_buffer((tmp_path / "command.arrow").read_bytes())).read_all()


def serialized(table):
    """Compares like the table, but with NaN equal to itself."""
    return table.schema, repr(table.to_pylist())


@pytest.mark.parametrize(
    "case",
    "type_drift partitioned map_main classes_main datetimes stdlib pil_images torch_tensors "
    "list_of_objects tensor_drift ray2_51_tensors via_polars ../torch/dtypes.pt".split(),
)
def test_read_table_gives_what_the_command_writes(corpus, tmp_path, case):
    path = corpus / "ray" / case
    table = ap.read_table(path)
    table.validate(full=True)
    assert serialized(table) == serialized(unpacked_by_command(path, tmp_path))
    assert len(table.to_pandas()) == table.num_rows


def test_read_table_options(users_file):
    reports = []
    table = ap.read_table(users_file, columns="obj", keep_pickles=True, on_report=reports.append)
    assert table.to_pydict() == {"obj": UNPACKED, "obj_pickle": USERS}
    assert table["obj_pickle"].type == ap.PickledObjectType()
    (report,) = reports
    assert report.rows == 3
    assert [(loss.path, loss.values) for loss in report.losses] == []
    assert "nothing was lost" in str(report)


@pytest.mark.parametrize("case", ["dataclass_main", "list_of_objects", "struct_of_objects"])
def test_columns_left_pickled_load_safely_even_with_ray_imported(corpus, case):
    import ray.data  # noqa: F401

    table = ap.read_table(corpus / "ray" / case, unpack=False)
    value = table.to_pylist()[0]
    while isinstance(value, dict | list):
        value = [*(value.values() if isinstance(value, dict) else value)][-1]
    assert isinstance(value, ap.Record)
    assert (
        ap.unpack(table.slice(1)).to_pylist()
        == (ap.read_table(corpus / "ray" / case).to_pylist()[1:])
    )


def test_a_list_of_paths_is_one_dataset(corpus):
    root = corpus / "ray" / "partitioned"
    whole = ap.read_table(root)
    files = sorted(root.rglob("*.parquet"))
    assert ap.read_table(files).sort_by("id") == whole.sort_by("id")
    with pytest.raises(ap.InvalidArgumentError, match="one or more paths"):
        ap.read_table([])


def test_file_systems(corpus, monkeypatch):
    root = corpus / "ray" / "partitioned"
    whole = ap.read_table(root)
    subtree = fs.SubTreeFileSystem(str(root.parent), fs.LocalFileSystem())
    assert ap.read_table("partitioned", filesystem=subtree) == whole
    assert ap.read_table("partitioned/*/*/*.parquet", filesystem=subtree) == whole
    assert ap.read_table(root.as_uri()) == whole
    memory = fsspec.filesystem("memory")
    for file in root.rglob("*.parquet"):
        memory.pipe(f"/data/{file.relative_to(root)}", file.read_bytes())
    assert ap.read_table("memory://data", filesystem=memory) == whole
    monkeypatch.chdir(root.parent)
    for local in (fs.LocalFileSystem(), fsspec.filesystem("file")):
        assert ap.read_table("./partitioned/", filesystem=local) == whole
    with pytest.raises(FileNotFoundError, match="absent"):
        ap.read_table("absent", filesystem=subtree)


def test_the_reader_streams_and_can_be_dropped(corpus):
    path = corpus / "ray" / "many_files"
    reader = ap.read_batches(path)
    batches = list(reader)
    assert len(batches) > 1
    assert pa.Table.from_batches(batches, reader.schema) == ap.read_table(path)
    assert ap.read_batches(path).read_next_batch() == batches[0]
    rows = ap.read_batches(path)
    assert duckdb.from_arrow(rows).count("*").fetchall() == [(sum(map(len, batches)),)]


def test_errors_name_file_column_and_row(tmp_path):
    cells = ap.PickledObjectType().wrap_array(pa.array([b"K\x01.", b"K"], pa.large_binary()))
    path = tmp_path / "bad.parquet"
    pq.write_table(pa.table({"obj": cells}), path)
    plan = ap.infer_plan(path, on_error="null")
    for options in ({}, {"plan": plan}):
        with pytest.raises(ap.MalformedError) as caught:
            ap.read_table(path, **options)
        assert (caught.value.file, caught.value.column, caught.value.row) == (str(path), "obj", 1)
        with pytest.raises(ap.MalformedError, match="row 2"):
            ap.unpack(pa.table({"obj": pa.chunked_array([cells[:1], cells])}), **options)
    with pytest.warns(ap.BadCellWarning, match="1 bad cell became null.*row 1"):
        assert ap.read_table(path, on_error="null")["obj"].to_pylist() == [1, None]
    with pytest.raises(ap.InvalidArgumentError, match='no column "x"'):
        ap.read_table(path, columns=["x"])
    with pytest.raises(ap.NotFoundError):
        ap.read_table(tmp_path / "absent")


def test_limits_hold_in_the_jobs(users, users_file):
    tight = ap.Limits(max_depth=1)
    for job in (ap.read_table, ap.inspect, ap.infer_plan):
        with pytest.raises(ap.LimitError, match="max_depth"):
            job(users_file, limits=tight)
    with pytest.raises(ap.LimitError, match="max_depth"):
        ap.extract(users["obj"], "name", limits=tight)
    with pytest.raises(ap.InvalidArgumentError, match="max_depth"):
        ap.Limits(max_depth=-1)


def test_unpack_takes_any_arrow_data(users, users_file):
    wanted = {"id": [0, 1, 2], "obj": UNPACKED}
    frame = pl.read_parquet(users_file)
    relation = duckdb.read_parquet(str(users_file))
    for table in (users, users.to_batches()[0], frame, users.to_pandas()):
        assert ap.unpack(table).to_pydict() == wanted
    assert ap.unpack(relation, pickled="obj").to_pydict() == wanted
    assert ap.unpack(users.to_reader()).read_all().to_pydict() == wanted
    storage = users["obj"].chunk(0).storage
    for column in (users["obj"], frame["obj"], storage, storage.dictionary_encode()):
        assert ap.unpack(column).to_pylist() == UNPACKED
    assert ap.unpack(users.slice(0, 0)).num_rows == 0
    with pytest.raises(ap.InvalidArgumentError, match='no column "x"'):
        ap.unpack(users, pickled="x")


def test_columns_cross_without_a_copy(users):
    result = ap.unpack(users, keep_pickles=True)
    for before, after in (("id", "id"), ("obj", "obj_pickle")):
        addresses = [
            t[c].chunk(0).buffers()[-1].address for t, c in [(users, before), (result, after)]
        ]
        assert addresses[0] == addresses[1]


def test_other_threads_run_during_a_job():
    column = ap.from_objects([list(range(1000))]).take([0] * 500)
    started, done, turns = threading.Event(), threading.Event(), []

    def count():
        started.wait()
        while not done.wait(0.001):
            turns.append(1)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Only a release of the GIL lets the other thread in.
    thread = threading.Thread(target=count)
    try:
        thread.start()
        started.set()
        ap.extract(column, "", pa.list_(pa.int64()))
        assert len(turns) > 1
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_plans_are_those_of_the_command_and_can_be_edited(users, users_file, tmp_path):
    unpacked_by_command(users_file, tmp_path, "--save-plan", tmp_path / "plan.json")
    plan = ap.Plan.from_json((tmp_path / "plan.json").read_text())
    assert plan == ap.infer_plan(users_file) == ap.infer_plan(users)
    assert pickle.loads(pickle.dumps(plan)) == plan
    edited = json.loads(plan.to_json())
    edited["columns"][0]["type"] = "json"
    table = ap.read_table(users_file, plan=ap.Plan.from_json(json.dumps(edited)))
    assert json.loads(table["obj"][0].as_py()) == UNPACKED[0]
    with pytest.raises(ap.Error, match="plan"):
        ap.Plan.from_json("{}")


def test_a_reader_with_a_plan_is_unpacked_batch_by_batch(users):
    pulled = []

    def batches():
        for batch in users.to_batches(1):
            pulled.append(batch)
            yield batch

    reader = pa.RecordBatchReader.from_batches(users.schema, batches())
    first = ap.unpack(reader, plan=ap.infer_plan(users)).read_next_batch()
    assert (first["obj"].to_pylist(), len(pulled)) == (UNPACKED[:1], 1)


def test_pack_gives_cells_that_cpython_loads():
    rows = [{"at": dt.date(2024, 1, 2), "n": [1]}, None]
    table = pa.table({"id": [0, 1], "value": rows, "raw": [b"K", b""]})
    packed = ap.pack(table, "value")
    assert packed["value"].type == ap.PickledObjectType()
    assert packed.drop_columns("value") == table.drop_columns("value")
    assert ap.to_pylist(packed["value"], trusted=True) == rows
    assert ap.to_pylist(ap.pack(table["raw"]), trusted=True) == [b"K", b""]
    assert ap.to_pylist(ap.pack(pl.Series(["a"])), trusted=True) == ["a"]
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2).reshape(1, 2, 2))
    assert np.array_equal(ap.to_pylist(ap.pack(tensors), trusted=True)[0], np.eye(2))
    with pytest.raises(ap.InvalidArgumentError, match="name the columns"):
        ap.pack(table)


@pytest.mark.parametrize("values", [[None], [[]], [{"a": 1, "b": None}], [[{"b": None}]]])
def test_polars_columns_of_the_null_type(values):
    frame = pl.DataFrame({"v": values, "other": [None]})
    packed = pa.table(ap.pack(frame, ["v"]))
    assert ap.to_pylist(packed["v"], trusted=True) == values
    assert packed["other"].to_pylist() == [None]


def test_extract():
    column = ap.from_objects([{"t": [Token(1, "a"), Token(2, "b")]}, {"t": []}, 5])
    assert ap.extract(column, "t[-1].text").to_pylist() == ["b", None, None]
    assert ap.extract(column, "t[0].index", pa.int8()) == pa.chunked_array(
        [[1, None, None]], "int8"
    )
    kept = ap.extract(column, "t[0]", ap.PickledObjectType())
    assert ap.to_pylist(kept, classes=[Token]) == [Token(1, "a"), None, None]
    with pytest.raises(ap.MismatchError, match="row 1"):
        ap.extract(pa.chunked_array([column[1:2], column]), "t[0].text", pa.int8())
    with pytest.raises(ap.InvalidArgumentError):
        ap.extract(column, "t[")


@pytest.mark.parametrize("name", ["ray/type_drift", "torch/state_dict.pt"])
def test_inspect_gives_what_the_command_prints(corpus, name):
    assert ap.inspect(corpus / name) == json.loads(
        command("inspect", "--json", corpus / name).stdout
    )
