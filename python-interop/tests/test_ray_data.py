"""`arrow_pickle.ray` on a real Ray with two workers."""

import os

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


@pytest.mark.parametrize("by_name", [True, False])
def test_every_task_gets_the_remote_arguments(local_ray, corpus, by_name):
    class Handler(fs.FSSpecHandler):
        def open_input_file(self, path):
            import ray

            if path.endswith(".parquet"):
                assert ray.get_runtime_context().get_assigned_resources()["CPU"] == 0.5
                assert os.environ["FROM_THE_OPTIONS"] == "1"
            return super().open_input_file(path)

    options = {
        "num_cpus": 0.5,
        "runtime_env": {"env_vars": {"FROM_THE_OPTIONS": "1"}},
        "scheduling_strategy": "SPREAD",
        "max_calls": 100,
        "max_retries": 0,
    }
    path = corpus / "ray" / "type_drift"
    dataset = ap.ray.read_parquet(
        path,
        filesystem=fs.PyFileSystem(Handler(fsspec.filesystem("file"))),
        override_num_blocks=1,
        **(options if by_name else {"ray_remote_args": options}),
    )
    assert collected(local_ray, dataset) == ap.read_table(path).sort_by("id")


def test_an_argument_that_is_no_option_of_a_task_is_refused(corpus):
    with pytest.raises(ap.InvalidArgumentError, match="include_paths"):
        ap.ray.read_parquet(corpus / "ray" / "type_drift", include_paths=True)


def test_columns_without_objects_keep_their_type_and_metadata(local_ray, tmp_path):
    levels = pa.DictionaryArray.from_arrays([2, 0], ["low", "mid", "high"], ordered=True)
    nested = pa.ListArray.from_arrays([0, 1, 2], levels)
    table = pa.table(
        {"id": [0, 1], "level": levels, "nested": nested, "obj": ap.from_objects("ab")}
    )
    fields = [field.with_metadata({"of": field.name}) for field in table.schema]
    table = pa.table(table.columns, pa.schema(fields, {"owner": "me"}))
    for row in range(2):
        pq.write_table(table.slice(row, 1), tmp_path / f"{row}.parquet")
    table = pq.read_table(tmp_path)
    batches = local_ray.data.from_arrow(table).map_batches(
        ap.ray.unpack_batch, batch_format="pyarrow", batch_size=None
    )
    for dataset in (ap.ray.read_parquet(tmp_path), batches):
        found = collected(local_ray, dataset)
        assert found.drop_columns("obj").equals(table.drop_columns("obj"), check_metadata=True)
        assert found["level"].chunk(0).dictionary.to_pylist() == ["low", "mid", "high"]
