"""Records, plans and reports at a prompt and in a notebook."""

import collections
import datetime
import decimal
import html.parser
import json
import pathlib
import pickle
import re
import rlcompleter
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import events


def loaded(value):
    return ap.loads(pickle.dumps(value))


def holding(value):
    return loaded(events.User("ann", value))


def test_a_record_prints_like_its_object():
    for n in range(4):
        assert repr(loaded(events.event(n))) == repr(events.event(n))
    assert repr(loaded(events.Level.HIGH)) == "Level(2)"
    assert repr(ap.Record("a.\x1b[2J", {"x\n": 1})) == "'\\x1b[2J'('x\\n'=1)"


def test_a_record_completes_its_attributes():
    completer = rlcompleter.Completer({"event": loaded(events.event(1))})
    assert completer.attr_matches("event.user.t") == ["event.user.tags", "event.user.to_dict()"]
    assert "__array__" not in dir(ap.Record("a.B", {"__array__": 1}))


def test_to_dict_goes_into_json_and_pandas():
    rows = [loaded(events.event(n)).to_dict() for n in range(3)]
    assert json.loads(json.dumps(rows)) == [row["obj"] for row in events.expected_rows()[:3]]
    assert pd.json_normalize(rows)["user.name"].tolist() == ["u0", "u1", "u2"]


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        ((1, {2}, collections.deque([3])), [1, [2], [3]]),
        ({(1, "a"): b"\xff", None: 1j}, {'[1, "a"]': "/w==", "null": [0.0, 1.0]}),
        ({1: "int", "1": "str"}, [[1, "int"], ["1", "str"]]),
        ({datetime.date(2024, 1, 2): datetime.timedelta(minutes=1)}, {"2024-01-02": 60.0}),
        (np.array([[1.5]], "f2"), [[1.5]]),
        (np.array(["2024-01-02", "NaT"], "M8[ns]"), ["2024-01-02T00:00:00.000000000", None]),
        (np.array([(1, b"a")], [("n", "i2"), ("s", "S1")]), [{"n": 1, "s": "YQ=="}]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        ([np.int8(1), np.bool_(True), np.str_("a"), np.timedelta64(2, "s")], [1, True, "a", 2.0]),
        ([pd.NA, pd.NaT, pd.Timestamp("2024-01-02")], [None, None, "2024-01-02T00:00:00"]),
        (
            [decimal.Decimal("1.10"), pathlib.PurePosixPath("a/b"), len],
            ["1.10", "a/b", "builtins.len"],
        ),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_to_dict_of_each_kind_of_value(value, plain):
    assert json.loads(json.dumps(holding(value).to_dict()))["tags"] == plain


def test_to_dict_of_shared_records_and_cycles():
    shared = events.User("leaf", [])
    for _ in range(60):
        shared = events.User("node", [shared, shared])
    first, second = loaded(shared).to_dict()["tags"]
    assert first is second
    shared.tags.append(shared)
    with pytest.raises(ap.UnsupportedError, match="contains itself"):
        loaded(shared).to_dict()


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_plan_and_a_report_escape_their_names():
    name, reports = "<img src=x onerror=alert(1)>", []
    column = ap.from_objects([{name: 1, "user": events.User("ann", ["a"])}, {name: 0.5}])
    table = pa.table({"</td><script>": column})
    ap.unpack(table, on_report=reports.append)
    plan, report = Page(ap.infer_plan(table)._repr_html_()), Page(reports[0]._repr_html_())
    assert not (plan.tags | report.tags) & {"img", "script"}
    assert {"</td><script>", f"├ {name}", "User", "list<utf8>"} <= set(plan.texts)
    assert "Unpacked 2 rows" in report.texts
    assert {loss.path for loss in reports[0].losses} <= set(report.texts)
    assert any(name in text for text in report.texts)


def test_the_forms_of_the_readme_take_a_tables_column(tmp_path):
    path = events.write_objects(tmp_path / "a.parquet", user=[events.User("ann", [])])
    for table in (pq.read_table(path), ap.read_table(path, unpack=False)):
        assert ap.to_pylist(table["user"])[0].name == "ann"
        assert ap.to_pylist(table["user"], classes=[events.User]) == [events.User("ann", [])]


def test_to_dict_has_all_the_data_of_a_librarys_object():
    frame, long = pd.DataFrame({"a": range(100)}), "a" * 300
    parts = {"frame": frame, "series": frame["a"], "array": pa.array(range(100))}
    plain = ap.Record("app.Run", parts | {"pattern": re.compile(long)}).to_dict()
    assert plain["frame"] == frame.to_dict("records")
    assert plain["series"] == plain["array"] == list(range(100))
    assert plain["pattern"]["pattern"] == long
