"""The values of `ipaddress` are their text to every consumer, and themselves to Python."""

import ipaddress
import json
import pickle

import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
from unpacking import Raw, object_table, write_objects

VALUES = [
    *map(ipaddress.ip_address, ["0.0.0.0", "255.255.255.255", "::", "2001:db8::1", "fe80::1%eth0"]),
    *map(ipaddress.ip_network, ["10.0.0.0/8", "0.0.0.0/0", "2001:db8::/32"]),
    *map(ipaddress.ip_interface, ["10.1.2.3/24", "2001:db8::7/128"]),
]
TEXTS = [str(value) for value in VALUES]


@pytest.fixture(params=[0, 2, 5])
def path(request, tmp_path):
    cells = [Raw(pickle.dumps({"ip": value}, request.param)) for value in VALUES]
    return write_objects(tmp_path / "in.parquet", obj=cells)


def test_a_column_is_text_and_the_report_says_so(cli, path):
    out = path.with_name("out.parquet")
    done = cli("unpack", path, out)
    assert pq.read_table(out)["obj"].to_pylist() == [{"ip": text} for text in TEXTS]
    assert "nothing was lost" not in done.stdout + done.stderr


def test_json_is_text(cli, path):
    lines = cli("cat", path, "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line)["obj"]["ip"] for line in lines] == TEXTS


def test_sql_has_the_text_and_pythons_repr(cli, path):
    query = "select obj.ip as ip, pickle_repr(obj, 'ip') as shown from t"
    lines = cli("sql", query, "--table", f"t={path}", "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"ip": str(v), "shown": repr(v)} for v in VALUES]


def test_python_loads_the_objects():
    assert ap.to_pylist(object_table(obj=VALUES)["obj"]) == VALUES


def test_an_ipv6_address_that_older_pythons_pickle_as_a_number(cli, tmp_path):
    class Older:
        def __reduce__(self):
            return ipaddress.IPv6Address, (int(VALUES[3]),)

    path = write_objects(tmp_path / "in.parquet", obj=[Raw(pickle.dumps(Older()))])
    assert json.loads(cli("cat", path, "--format", "jsonl").stdout) == {"obj": TEXTS[3]}


@pytest.mark.parametrize("argument", ["nonsense", "10.0.0.1/8", -1, 2**32, None])
def test_a_call_that_python_refuses_stays_a_record(cli, tmp_path, argument):
    class Odd:
        def __reduce__(self):
            return ipaddress.IPv4Address, (argument,)

    cell = pickle.dumps(Odd())
    with pytest.raises(ipaddress.AddressValueError):
        pickle.loads(cell)
    path = write_objects(tmp_path / "in.parquet", obj=[Raw(cell)])
    record = json.loads(cli("cat", path, "--format", "jsonl").stdout)["obj"]
    assert record == {"__class__": "ipaddress.IPv4Address", "__args__": [argument]}


def test_a_plan_of_the_first_release_gives_the_columns_that_it_gave(cli, tmp_path):
    struct = {"class": "ipaddress.IPv4Address", "fields": {"__args__": {"list": "int64"}}}
    plan = tmp_path / "plan.json"
    columns = [{"column": ["obj"], "type": {"struct": struct}}]
    plan.write_text(json.dumps({"arrow_pickle_plan": 1, "columns": columns}))
    path, out = write_objects(tmp_path / "in.parquet", obj=VALUES[:2]), tmp_path / "out.parquet"
    cli("unpack", path, out, "--plan", plan)
    assert pq.read_table(out)["obj"].to_pylist() == [{"__args__": [int(v)]} for v in VALUES[:2]]
