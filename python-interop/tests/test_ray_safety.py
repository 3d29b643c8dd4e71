"""After `register()`, what Ray gives back loads safely, and Ray works as before."""

import os
import subprocess
import sys

import pytest

import arrow_pickle  # noqa: F401  (the import has it built)
import local_ray

SCRIPT = """
import dataclasses, os, pickle, string, sys
del os.environ["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"]
import arrow_pickle as ap, pyarrow as pa, pyarrow.parquet as pq
ap.register()
from local_ray import local_ray
import arrow_pickle.ray, ray

folder, marker = sys.argv[1:]
path = f"{folder}/a.parquet"

class Trap:
    def __reduce__(self):
        return os.mkdir, (marker,)

@dataclasses.dataclass
class Point:
    x: int

def load_in_every_way(table):
    column = table["obj"]
    ways = [column.to_pylist(), column.chunk(0).to_numpy(), table.to_pandas()["obj"].tolist()]
    ways.append([pa.concat_tables([table, table]).take([0])["obj"][0].as_py()])
    assert all(way[0].class_name == "posix.mkdir" for way in ways), ways
    if "nested" in table.column_names:
        assert table["nested"].to_pylist()[0][0].class_name == "posix.mkdir"
    return table

traps = ap.from_objects([Trap()] * 4)
nested = pa.ListArray.from_arrays(range(5), traps)
pq.write_table(pa.table({"id": range(4), "obj": traps, "nested": nested}), path)

with local_ray():
    # Our reader needs no opt-in, and Ray's guard holds where Ray has one.
    assert marker in str(ap.ray.read_parquet(folder).take(1))
    if hasattr(sys.modules[ray.data.extensions.ArrowPythonObjectType.__module__],
               "raise_on_pickle_object_columns"):
        try:
            ray.data.read_parquet(folder).take_all()
        except Exception as error:
            assert "RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR" in str(error), error
        else:
            sys.exit("Ray read the pickles")

    # Ray's own objects are real in its functions and in its rows, and are records in a table.
    points = ray.data.range(4).map(lambda row: {"p": Point(row["id"])}).materialize()
    wanted = [Point(n) for n in range(4)]
    by_x = lambda found: sorted(found, key=lambda point: point.x)
    assert by_x(row["p"] for row in points.take_all()) == wanted
    assert by_x(points.take_batch(4)["p"]) == by_x(points.to_pandas()["p"]) == wanted
    assert points.map(lambda row: {"real": type(row["p"]) is Point}).take(1) == [{"real": True}]
    assert type(points.take_batch(1, batch_format="pyarrow")["p"][0].as_py()) is ap.Record

    # A table that a worker has read has Ray's class.
    @ray.remote
    def read():
        import ray.data
        return pq.read_table(path)
    load_in_every_way(ray.get(read.remote()))

    table = pq.read_table(path)
    load_in_every_way(ray.get(ray.put(table)))
    load_in_every_way(ray.get(ray.remote(load_in_every_way).remote(table)))
    dataset = ray.data.from_arrow([table[:2], table[2:]])
    flat = dataset.select_columns(["id", "obj"])
    trips = [
        dataset.map_batches(load_in_every_way, batch_format="pyarrow", batch_size=4),
        flat.map_batches(lambda frame: frame[frame["id"] > 0], batch_format="pandas"),
        flat.map(lambda row: row),
        dataset.sort("id"),
    ]
    for trip in trips:
        trip = trip.materialize()
        blocks = [block for block in ray.get(trip.to_arrow_refs()) if block.num_rows]
        load_in_every_way(blocks[0])
        load_in_every_way(trip.take_batch(3, batch_format="pyarrow"))
        values = [trip.take(1)[0]["obj"], trip.take_batch(1)["obj"][0], trip.to_pandas()["obj"][0]]
        assert [value.class_name for value in values] == ["posix.mkdir"] * 3
        assert ap.audit(blocks[0]).findings[0].name == "posix.mkdir"

    # A function that hands records back writes the instances, and blocks of both classes mix.
    ours = ray.data.from_arrow(pa.table({"p": ap.from_objects([string.Template("a")])}))
    mixed = ours.map(lambda row: row).union(points).repartition(1)
    found = ap.to_pylist(mixed.take_batch(5, batch_format="pyarrow")["p"], trusted=True)
    assert sorted(type(value).__name__ for value in found) == ["Point"] * 4 + ["Template"]
    print("finished", flush=True)
"""

# Each run starts with workers that have never seen this package.
SHUFFLES = """
import os, sys
import arrow_pickle as ap, pyarrow as pa
from local_ray import local_ray
import ray

_, marker, origin = sys.argv[1:]

class Trap:
    def __reduce__(self):
        return os.mkdir, (marker,)

def with_traps(batch):
    import arrow_pickle
    return pa.table({"id": batch["id"], "obj": arrow_pickle.from_objects([Trap()] * len(batch))})

def name_of(row):
    return {"name": getattr(row["obj"], "class_name", "ran")}

class Namer:
    def __call__(self, batch):
        return {"name": [getattr(value, "class_name", "ran") for value in batch["obj"]]}

with local_ray():
    ids = ray.data.range(4, override_num_blocks=2)
    ap.register()
    if origin == "driver":
        traps = ray.data.from_arrow([with_traps(pa.table({"id": [n, n + 2]})) for n in range(2)])
    else:
        traps = ids.map_batches(with_traps, batch_format="pyarrow")
    shuffled = traps.sort("id").materialize()
    wanted = [{"name": "posix.mkdir"}] * 4
    assert shuffled.map(name_of).take_all() == wanted
    # An actor is always a new process.
    assert shuffled.map_batches(Namer, concurrency=1, batch_size=4).take_all() == wanted
    assert traps.random_shuffle().map(name_of).take_all() == wanted
    assert shuffled.take(1)[0]["obj"].class_name == "posix.mkdir"
    print("finished", flush=True)
"""


def test_nothing_runs_and_ray_works_as_before(tmp_path):
    check_that_nothing_runs(SCRIPT, tmp_path)


@pytest.mark.parametrize("origin", ["driver", "worker"])
def test_nothing_runs_in_a_worker_after_a_shuffle(origin, tmp_path):
    check_that_nothing_runs(SHUFFLES, tmp_path, origin)


def check_that_nothing_runs(script, tmp_path, *args):
    path = os.pathsep.join([os.path.dirname(local_ray.__file__), os.environ["PYTHONPATH"]])
    command = [sys.executable, "-c", script, tmp_path, tmp_path / "marker", *args]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert not (tmp_path / "marker").exists()
    # Ray 2.51 may fail while it shuts down, so the exit code says nothing.
    assert "finished" in done.stdout, done.stderr[-5000:]
