"""`audit` against what CPython really imports and calls. Each payload is a harmless `os.getcwd`."""

import _compat_pickle
import argparse
import array
import collections
import datetime as dt
import decimal
import fractions
import io
import ipaddress
import json
import os
import pathlib
import pickle
import re
import shutil
import subprocess
import tarfile
import types
import uuid
import warnings
import zipfile
import zoneinfo

import cloudpickle
import dateutil.tz
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytz
from PIL import Image

CORPUS = pathlib.Path(__file__).parents[2] / "tests" / "data" / "corpus"
OBJECT = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
GETCWD = b"cos\ngetcwd\n)R."


@pytest.fixture
def audit(cli):
    def run(path, *args):
        done = cli("audit", path, "--json", *args, check=False)
        report = json.loads(done.stdout)
        assert done.returncode == (2 if report["errors"] else 1 if report["findings"] else 0)
        assert report["clean"] == (done.returncode == 0)
        return report

    return run


def found(report):
    assert report["errors"] == []
    return [(entry["verdict"], entry["name"]) for entry in report["findings"]]


def write_cells(path, cells):
    schema = pa.schema([pa.field("obj", pa.large_binary(), metadata=OBJECT)])
    pq.write_table(pa.table([cells], schema=schema), path)
    return path


class Inert(type):
    """A class that stands for any global, and for whatever calling it gives."""

    def __setstate__(cls, *args):
        pass

    __setitem__ = append = extend = add = __setstate__


class Recorder:
    """Loads with CPython's own unpickler, counting the imports and the calls of each name."""

    def __init__(self):
        self.imports, self.calls = collections.Counter(), collections.Counter()

    def stand_in(self, name=None):
        def new(cls, *args):
            self.calls[name] += 1
            if name == "torch.storage._load_from_bytes":
                self.load(args[0], pickles=5)
            return self.stand_in()

        return Inert("Inert", (), {"__new__": new})

    def load(self, data, pickles=1):
        old = data[:2] not in (b"\x80\x03", b"\x80\x04", b"\x80\x05")

        class Unpickler(pickle.Unpickler):
            def find_class(_, module, name):
                if old:
                    renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
                    module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
                self.imports[f"{module}.{name}"] += 1
                return self.stand_in(f"{module}.{name}")

            def persistent_load(_, key):
                return None

        file = io.BytesIO(data)
        for _ in range(pickles):
            Unpickler(file).load()

    def assert_matches(self, report):
        assert report["errors"] == []
        imports, calls = collections.Counter(), collections.Counter()
        for entry in report["findings"] + report["allowed"] + report["in_definitions"]:
            if entry["verdict"] in ("allowed", "in_definition", "not_allowed", "misused"):
                imports[entry["name"]] += entry["count"]
                calls[entry["name"]] += entry["calls"]
        del self.calls[None]
        assert (imports, +calls) == (self.imports, self.calls)


def cells_of(column):
    """The pickles of a pyarrow array. The corpus has no other bytes that start like one."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_struct(column.type):
        return [cell for child in column.flatten() for cell in cells_of(child)]
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return cells_of(column.flatten())
    return [c for c in column.to_pylist() if isinstance(c, bytes) and c.startswith(b"\x80\x05")]


def read_columns(path):
    if path.suffix == ".parquet":
        table = pq.ParquetFile(path).read()
    else:
        is_file = path.read_bytes().startswith(b"ARROW1")
        table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(path).read_all()
    return [chunk for column in table.columns for chunk in column.chunks]


# With Ray's types registered, pyarrow refuses the first and aborts on the second.
UNREADABLE = {"ray2_51_tensors", "via_polars"}


@pytest.mark.parametrize("case", sorted({*os.listdir(CORPUS / "ray")} - UNREADABLE))
def test_datasets_match_find_class(audit, case):
    recorder = Recorder()
    for path in (CORPUS / "ray" / case).rglob("*.[pa][ar][r]*"):
        for column in read_columns(path):
            for cell in cells_of(column):
                recorder.load(cell)
    pickled = ["--pickled", "obj"] if case == "via_duckdb" else []
    recorder.assert_matches(audit(CORPUS / "ray" / case, *pickled))


@pytest.mark.parametrize("path", sorted(CORPUS.glob("torch/*.pt")), ids=lambda path: path.stem)
def test_checkpoints_match_find_class(audit, path):
    recorder = Recorder()
    if zipfile.is_zipfile(path):
        recorder.load(zipfile.ZipFile(path).read(f"{path.stem}/data.pkl"))
    else:
        recorder.load(path.read_bytes(), pickles=5)
    assert recorder.imports
    recorder.assert_matches(audit(path))


def test_python2_names_match_find_class(audit, tmp_path):
    names = [*_compat_pickle.NAME_MAPPING, ("exceptions", "set")]
    names += [(module, "x") for module in _compat_pickle.IMPORT_MAPPING]
    cells = [f"c{module}\n{name}\n.".encode() for module, name in names]
    recorder = Recorder()
    for cell in cells:
        recorder.load(cell)
    recorder.assert_matches(audit(write_cells(tmp_path / "a.parquet", cells)))


def opened(kind, **options):
    file = io.BytesIO()
    Image.new("RGB", (2, 2)).save(file, kind, **options)
    return Image.open(file)


def ordinary_values():
    noon = dt.datetime(2024, 1, 2, 12)
    zones = [dt.UTC, dt.timezone(dt.timedelta(hours=1), "A"), zoneinfo.ZoneInfo("Europe/Paris")]
    zones += [pytz.utc, pytz.timezone("Asia/Tokyo"), pytz.FixedOffset(60)]
    zones += [dateutil.tz.tzutc(), dateutil.tz.tzoffset("A", 60), dateutil.tz.gettz("Asia/Tokyo")]
    grid = np.arange(24.0).reshape(2, 3, 4)
    record = np.dtype([("a", "<i4"), ("b", "f8", (2,)), ("c", [("d", "U2")])], align=True)
    return [
        *(b"", b"\xff", bytearray(), bytearray(b"a"), set(), {1}, frozenset([1]), 1j, ..., 2**70),
        *(range(3), slice(1, 2), type(None), int, ValueError("a"), OSError(2, "a", "b")),
        collections.OrderedDict(a=1),
        collections.Counter("ab"),
        collections.deque([1], 2),
        collections.ChainMap({"a": 1}),
        collections.UserDict(a=1),
        collections.UserList([1]),
        *(collections.defaultdict(factory, a=1) for factory in (None, list, set, str, float)),
        types.SimpleNamespace(a=1),
        argparse.Namespace(a=1),
        *(noon, noon.date(), noon.time(), dt.timedelta(1)),
        *(noon.replace(tzinfo=zone) for zone in zones),
        *(decimal.Decimal("1.5"), fractions.Fraction(1, 3), uuid.UUID(int=1), re.compile("a")),
        *(pathlib.Path("a"), pathlib.PureWindowsPath("a"), array.array("i", [1])),
        *(ipaddress.ip_address("::1"), ipaddress.ip_network("10.0.0.0/8")),
        *(grid, grid.T, grid[:, ::2], grid.transpose(1, 0, 2), np.ma.masked_less(grid, 2)),
        *(np.zeros(2, code) for code in "? i1 >u4 f2 g c8 S2 U2 V2 O M8[ms] m8[ns] T".split()),
        *(np.zeros(1, code)[0] for code in "? i1 f2 c8 S2 U2 M8[ms] m8[ns]".split()),
        *(np.zeros(2, record), np.zeros(1, record)[0], np.zeros(2, record).view(np.recarray)),
        *(np.array([{"a": grid}, None]), np.dtype("f4"), np.float32),
        *(pd.Timestamp(noon), pd.Timestamp(noon, tz="Europe/Paris"), pd.Timedelta(1)),
        *(pd.NaT, pd.NA, pd.Interval(1, 2), pd.Period("2024-01"), pd.Period("2024-01-02")),
        *(Image.new(mode, (2, 2)) for mode in ("1", "P", "RGBA", "F")),
        *map(opened, ["PNG", "JPEG", "BMP", "GIF", "WEBP"]),
        opened("TIFF", dpi=(72, 72)),
    ]


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps], ids=["pickle", "cloudpickle"])
@pytest.mark.parametrize("protocol", range(6))
def test_ordinary_values_are_clean(audit, tmp_path, dumps, protocol):
    values = ordinary_values()
    cells = [dumps(value, protocol) for value in [*values, values]]
    report = audit(write_cells(tmp_path / "a.parquet", cells))
    assert found(report) == []
    assert (report["clean"], report["pickles"]) == (True, len(cells))


def test_what_our_encoder_writes_is_clean(audit, cli, tmp_path):
    columns = {
        "zoned": pa.array([0], pa.timestamp("us", "Europe/Paris")),
        "offset": pa.array([0], pa.timestamp("s", "+01:00")),
        "nanoseconds": pa.array([1], pa.timestamp("ns")),
        "duration": pa.array([1], pa.duration("ns")),
        "date": [dt.date.min],
        "time": [dt.time.max],
        "decimal": [decimal.Decimal("1.5")],
        "uuid": pa.array([bytes(16)], pa.uuid()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((1, 2, 2))),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    cli("pack", tmp_path / "a.parquet", tmp_path / "b.arrow", "--columns", ",".join(columns))
    report = audit(tmp_path / "b.arrow")
    assert (found(report), report["pickles"]) == ([], len(columns))


def test_definitions_are_reported_once_each_and_cannot_be_allowed(audit, tmp_path):
    class Local:
        def first(self):
            return os.getcwd()

        def second(self):
            return lambda: 1

    cells = [cloudpickle.dumps([Local(), Local(), lambda: 2, os.getpid])] * 3
    path = write_cells(tmp_path / "a.parquet", cells)
    report = audit(path)
    assert [(f["verdict"], f["name"].split(".")[-1], f["count"]) for f in report["findings"]] == [
        ("embedded_class", "Local", 3),
        ("embedded_function", "<lambda>", 3),
        ("not_allowed", "getpid", 3),
    ]
    everything = [entry["name"] for entry in report["findings"] + report["in_definitions"]]
    assert found(audit(path, "--allow", ",".join(everything))) == found(report)[:2]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("metadata", [GETCWD, b"\x80\x05" + GETCWD], ids=["text", "binary"])
@pytest.mark.parametrize("extension", ["ray.data.arrow_tensor_v2", "arrow.py_extension_type"])
def test_pickled_metadata(audit, tmp_path, suffix, metadata, extension):
    tags = {"ARROW:extension:name": extension, "ARROW:extension:metadata": metadata}
    tensor = pa.field("t", pa.large_list(pa.int8()), metadata=tags)
    table = pa.table({"s": pa.array([{"t": [1]}], pa.struct([tensor]))})
    path = tmp_path / f"a.{suffix}"
    with (pq.ParquetWriter if suffix == "parquet" else pa.ipc.new_file)(path, table.schema) as out:
        out.write_table(table)
    (finding,) = audit(path)["findings"]
    assert (finding["name"], finding["column"], finding["row"]) == ("os.getcwd", "s.t", None)


def test_a_second_extension_name_cannot_hide_a_column(audit, tmp_path):
    tags = {**OBJECT, "ARROW:extension:nome": "other"}
    schema = pa.schema([pa.field("obj", pa.large_binary(), metadata=tags)])
    path = tmp_path / "a.arrow"
    with pa.ipc.new_file(path, schema) as out:
        out.write_table(pa.table([[GETCWD]], schema=schema))
    path.write_bytes(path.read_bytes().replace(b":nome", b":name"))
    assert "two different values" in audit(path)["errors"][0]


def test_first_place_and_counts_span_files_and_batches(audit, tmp_path):
    write_cells(tmp_path / "1.parquet", [b"N."])
    write_cells(tmp_path / "2.parquet", [b"N."] * 9000 + [None, GETCWD])
    write_cells(tmp_path / "10.parquet", [GETCWD])
    (finding,) = audit(tmp_path)["findings"]
    place = (finding["file"], finding["column"], finding["row"], finding["count"])
    assert place == (str(tmp_path / "2.parquet"), "obj", 9001, 2)


def test_a_bad_cell_is_an_error_even_when_the_audit_goes_on(audit, cli, tmp_path):
    path = write_cells(tmp_path / "a.parquet", [b"N.", b"N", GETCWD])
    done = cli("audit", path, check=False)
    assert done.returncode == 2
    assert 'a.parquet: column "obj", row 1' in done.stderr
    assert "clean" not in done.stdout
    report = audit(path, "--on-error", "null")
    assert (report["error_count"], report["findings"][0]["row"]) == (1, 2)


def test_a_closed_pipe_does_not_turn_findings_into_success(cli):
    read, write = os.pipe()
    os.close(read)
    with open(write) as closed:
        command = [cli, "audit", CORPUS / "torch" / "whole_module.pt"]
        assert subprocess.run(command, stdout=closed, check=False).returncode == 1


def test_a_frame_that_makes_the_readers_disagree_is_an_error(audit, tmp_path):
    hidden = b"0" + GETCWD
    # The frame ends after the first byte of BININT2's two, which `pickle.load` then drops.
    data = b"\x80\x04\x95" + (2).to_bytes(8, "little") + b"M\0\0C" + bytes([len(hidden)])
    data += hidden + b"."
    (tmp_path / "a.pkl").write_bytes(data)
    assert pickle.loads(data) == hidden
    with pytest.raises(pickle.UnpicklingError):
        pickle._loads(data)
    assert "frame" in audit(tmp_path / "a.pkl")["errors"][0]


def with_member(tmp_path, name, content):
    path = shutil.copy(CORPUS / "torch" / "state_dict.pt", tmp_path / "a.pt")
    with zipfile.ZipFile(path, "a") as archive, warnings.catch_warnings(action="ignore"):
        archive.writestr(f"state_dict/{name}", content)
    return path


def test_every_pickle_of_an_archive_is_audited(audit, tmp_path):
    (finding,) = audit(with_member(tmp_path, "DATA.PKL", GETCWD))["findings"]
    assert (finding["name"], finding["member"]) == ("os.getcwd", "state_dict/DATA.PKL")
    assert "more than once" in audit(with_member(tmp_path, "data.pkl", b"N."))["errors"][0]


@pytest.mark.parametrize("name", ["constants.pkl", "code/__torch__.py"])
def test_torchscript_is_a_finding(audit, tmp_path, name):
    [(verdict, _)] = found(audit(with_member(tmp_path, name, b").")))
    assert verdict == "embedded_code"


def test_two_archives_in_one_file_are_an_error(audit, tmp_path):
    (tmp_path / "a.pt").write_bytes((CORPUS / "torch" / "state_dict.pt").read_bytes() * 2)
    assert audit(tmp_path / "a.pt")["errors"]


def test_a_pickle_that_is_also_a_tar_archive_is_an_error(audit, tmp_path):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        archive.addfile(tarfile.TarInfo("B\x01\x01\x01\x01"))
    data = file.getvalue().ljust(5 + 0x01010101, b"\0") + b"."
    path = tmp_path / "a.pt"
    path.write_bytes(data)
    assert tarfile.is_tarfile(path)
    assert isinstance(pickle.loads(data), bytes)
    assert "tar" in audit(path)["errors"][0]
