"""Hugging Face datasets, Spark and GeoPandas open what `unpack` writes for them.

    pip install datasets pyspark geopandas pillow
    python-interop/tools/loopback-only pytest python-interop/extra/test_datasets_and_spark.py

Spark needs Java 17 or later. It runs the command that is built, as by `scripts/test`.
"""

import datetime as dt
import decimal
import os
import pickle
import subprocess
import uuid
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", SPARK_LOCAL_IP="127.0.0.1")

import datasets  # noqa: E402
import geopandas  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402
import pyspark.sql  # noqa: E402
import shapely  # noqa: E402
from PIL import Image  # noqa: E402

COMMAND = Path(__file__).parents[2] / "target" / "debug" / "arrow-pickle"
ROW = {
    "never": None,
    "id": uuid.UUID(int=1),
    "counts": {1: 2},
    "tensor": np.arange(4, dtype="f2").reshape(2, 2),
    "large": 2**63,
    "price": decimal.Decimal("1.50"),
    "day": dt.date(2024, 1, 2),
    "when": dt.datetime(2024, 1, 2, 3),
    "exact": pd.Timestamp("2024-01-02 00:00:00.000000001"),
    "time": dt.time(1, 2),
    "mixed": ["a", 1],
}
PLAIN = ROW | {
    "id": str(ROW["id"]),
    "counts": [{"key": 1, "value": 2}],
    "tensor": ROW["tensor"].tolist(),
    "exact": "2024-01-02T00:00:00.000000001",
    "time": "01:02:00",
    "mixed": [{"str": "a", "int": None}, {"str": None, "int": 1}],
}


def unpacked(folder, values, *flags):
    source, out = folder / "in.parquet", folder / "out.parquet"
    pq.write_table(pa.table({"obj": [pickle.dumps(value) for value in values]}), source)
    subprocess.run([COMMAND, "unpack", source, out, "--pickled", "obj", *flags], check=True)
    return str(out)


def test_datasets_opens_plain_output(tmp_path):
    path = unpacked(tmp_path, [ROW | {"took": dt.timedelta(1, 2)}], "--plain")
    [row] = datasets.Dataset.from_parquet(path, cache_dir=tmp_path / "cache")
    assert row["obj"] == PLAIN | {"took": dt.timedelta(1, 2)}


def test_datasets_shows_images_at_any_depth(tmp_path):
    image = Image.effect_noise((9, 4), 70).convert("RGB")
    for flags in [], ["--plain", "--overwrite"]:
        rows = [{"cover": image, "pages": [image], "n": 1}]
        path = unpacked(tmp_path, rows, "--images", "png", *flags)
        [row] = datasets.Dataset.from_parquet(path, cache_dir=tmp_path / f"cache{len(flags)}")
        assert row["obj"]["cover"].tobytes() == row["obj"]["pages"][0].tobytes() == image.tobytes()


def test_spark_opens_plain_output(tmp_path):
    path = unpacked(tmp_path, [ROW | {"took": dt.timedelta(0, 2)}], "--plain")
    builder = pyspark.sql.SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
    with builder.getOrCreate() as spark:
        [row] = spark.read.parquet(path).collect()
    assert row.asDict(recursive=True)["obj"] == PLAIN | {"took": 2_000_000}


def test_geopandas_reads_geometries(tmp_path):
    shapes = [shapely.Point(1, 2), shapely.box(0, 0, 1, 1)]
    frame = geopandas.read_parquet(unpacked(tmp_path, shapes))
    assert (list(frame.geometry), frame.crs) == (shapes, None)
