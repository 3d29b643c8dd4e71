"""`arrow_pickle.ray` on a real Ray with two workers."""

import os
import subprocess
import sys

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import arrow_pickle as ap
import arrow_pickle.ray
import test_vision
from test_jobs import serialized, unpacked_by_command


def collected(ray, dataset):
    blocks = [block for block in ray.get(dataset.to_arrow_refs()) if block.num_rows]
    return pa.concat_tables(blocks).sort_by("id")


@pytest.mark.parametrize("case", ["type_drift", "partitioned", "tensor_drift", "classes_main"])
def test_gives_what_the_command_gives(local_ray, corpus, tmp_path, case):
    path = corpus / "ray" / case
    wanted = unpacked_by_command(path, tmp_path).sort_by("id")
    dataset = ap.ray.read_parquet(path)
    assert (dataset.count(), dataset.columns()) == (wanted.num_rows, wanted.column_names)
    dataset = dataset.materialize()
    assert serialized(collected(local_ray, dataset)) == serialized(wanted)
    assert len(dataset.take_all()) == wanted.num_rows


def test_options(local_ray, corpus):
    path = corpus / "ray" / "many_files"
    subtree = fs.SubTreeFileSystem(str(path.parent), fs.LocalFileSystem())
    options = {"columns": ["obj", "id"], "plan": ap.infer_plan(path)}
    dataset = ap.ray.read_parquet(
        "many_files", filesystem=subtree, override_num_blocks=3, concurrency=1, **options
    )
    assert collected(local_ray, dataset) == ap.read_table(path, **options).sort_by("id")


def flaky_file_system(markers, how):
    """Local files, where opening the one that an armed marker names fails once."""
    driver = os.getpid()

    class Handler(fs.FSSpecHandler):
        def open_input_file(self, path):
            assert os.getpid() != driver or not path.endswith(".parquet"), "the driver read a file"
            for armed in markers.glob("armed-*") if os.getpid() != driver else ():
                if armed.read_text() in path:
                    armed.rename(armed.with_name(armed.name.replace("armed", "fired")))
                    if how == "crash":
                        os._exit(1)
                    raise OSError("connection reset")
            return super().open_input_file(path)

    return fs.PyFileSystem(Handler(fsspec.filesystem("file")))


@pytest.mark.parametrize(("case", "how"), [("type_drift", "crash"), ("partitioned", "error")])
def test_a_task_that_fails_once_is_retried(local_ray, corpus, tmp_path, case, how):
    path = corpus / "ray" / case
    victim = str(sorted(path.rglob("*.parquet"))[2])
    (tmp_path / "armed-planning").write_text(victim)
    dataset = ap.ray.read_parquet(str(path), filesystem=flaky_file_system(tmp_path, how))
    (tmp_path / "armed-reading").write_text(victim)
    table = collected(local_ray, dataset)
    assert {file.name for file in tmp_path.iterdir()} == {"fired-planning", "fired-reading"}
    assert serialized(table) == serialized(unpacked_by_command(path, tmp_path).sort_by("id"))


def test_a_bad_cell_raises_our_error_in_the_driver(local_ray, tmp_path):
    cells = ap.PickledObjectType().wrap_array(pa.array([b"K\x01.", b"K"], pa.large_binary()))
    pq.write_table(pa.table({"id": [0, 1], "obj": cells}), tmp_path / "bad.parquet")
    with pytest.raises(ap.MalformedError) as caught:
        ap.ray.read_parquet(tmp_path)
    assert (caught.value.file, caught.value.row) == (str(tmp_path / "bad.parquet"), 1)
    dataset = ap.ray.read_parquet(tmp_path, on_error="null")
    assert collected(local_ray, dataset)["obj"].to_pylist() == [1, None]


def test_map_batches_with_one_plan_for_drifting_blocks(local_ray):
    blocks = [
        pa.table({"id": [0], "obj": [{"a": 0.5}]}),
        pa.table({"id": [1, 2], "obj": ap.from_objects([{"a": 1, "b": {2}}, None])}),
    ]
    dataset = local_ray.data.from_arrow(blocks)
    unpacked = dataset.map_batches(
        ap.ray.unpack_batch,
        fn_kwargs={"plan": ap.ray.infer_plan(dataset)},
        batch_format="pyarrow",
        batch_size=None,
    )
    rows = collected(local_ray, unpacked)["obj"].to_pylist()
    assert rows == [{"a": 0.5, "b": None}, {"a": 1.0, "b": [2]}, None]
    with pytest.raises(ap.InvalidArgumentError, match="batch_format"):
        ap.ray.unpack_batch({"id": [0]})


def test_images_are_preprocessed_in_map_batches(local_ray):
    photos = pq.read_table(test_vision.PHOTOS)
    photos = photos.append_column("id", pa.array(range(len(photos))))
    blocks = [pa.Table.from_batches([batch]) for batch in photos.to_batches(5)]
    processor = test_vision.processor(padding="max_length", max_length=48, padding_side="right")
    dataset = local_ray.data.from_arrow(blocks)
    made = dataset.map_batches(processor.process, batch_format="pyarrow", batch_size=None)
    expected = pq.read_table(test_vision.FIXTURES / "expected.parquet")
    made = collected(local_ray, made)
    assert made["pixel_values"].to_pylist() == expected["pixel_values"].to_pylist()
    assert made["input_ids"].to_pylist() == expected["right input_ids"].to_pylist()


WITHOUT_OPT_IN = """
import dataclasses, os, sys
del os.environ["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"]
import arrow_pickle, pyarrow as pa, pyarrow.parquet as pq
arrow_pickle.register()
from local_ray import local_ray
import arrow_pickle.ray, ray

folder, marker = sys.argv[1:]

class Trap:
    def __reduce__(self):
        return open, (marker, "x")

@dataclasses.dataclass
class Point:
    x: int

pq.write_table(pa.table({"obj": arrow_pickle.from_objects([Trap()])}), f"{folder}/a.parquet")
with local_ray():
    (row,) = arrow_pickle.ray.read_parquet(folder).take_all()
    assert marker in str(row), row
    try:
        ray.data.read_parquet(folder).take_all()
    except Exception as error:
        assert "RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR" in str(error), error
    else:
        sys.exit("Ray read the pickles")

    points = ray.data.range(2).map(lambda row: {"p": Point(row["id"])})
    assert sorted(row["p"].x for row in points.take_all()) == [0, 1]
    assert [type(row["p"]) for row in points.take_all()] == [Point, Point], points.take_all()
"""


def test_no_opt_in_is_needed_nothing_runs_and_ray_works_as_before(tmp_path):
    tools = os.path.dirname(sys.modules["local_ray"].__file__)
    path = os.pathsep.join([tools, os.environ["PYTHONPATH"]])
    command = [sys.executable, "-c", WITHOUT_OPT_IN, tmp_path, tmp_path / "marker"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert not (tmp_path / "marker").exists()
