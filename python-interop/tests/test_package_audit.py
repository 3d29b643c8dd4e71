"""`arrow_pickle.audit`. The verdicts themselves are tested through the command."""

import dataclasses
import json
import re

import pyarrow as pa
import pytest

import arrow_pickle

GETCWD = b"cos\ngetcwd\n)R."
OBJECT = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
SCHEMA = pa.schema([pa.field("obj", pa.large_binary(), metadata=OBJECT)])


def places(report):
    return [(entry.name, entry.column, entry.row) for entry in report.findings]


@pytest.mark.parametrize("case", ["ray/map_main", "torch/whole_module.pt"])
def test_a_path_gives_what_the_command_gives(cli, corpus, case):
    report = arrow_pickle.audit(corpus / case)
    expected = json.loads(cli("audit", corpus / case, "--json", check=False).stdout)
    assert not report
    assert [dataclasses.asdict(entry) for entry in report.findings] == expected["findings"]
    assert f"{report}\n" == cli("audit", corpus / case, check=False).stdout


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_pickle(kind):
    assert places(arrow_pickle.audit(kind(GETCWD))) == [("os.getcwd", None, None)]
    assert arrow_pickle.audit(kind(GETCWD), allow="os.getcwd").clean


def test_arrow_data_numbers_rows_across_chunks():
    cells = pa.chunked_array([[b"N.", None], [GETCWD]], pa.large_binary())
    table = pa.table([cells], schema=SCHEMA)
    for source in (table, table.to_reader(), table.combine_chunks().to_batches()[0]):
        assert places(arrow_pickle.audit(source)) == [("os.getcwd", "obj", 2)]
    assert places(arrow_pickle.audit(cells)) == [("os.getcwd", "value", 2)]
    untagged = pa.table({"b": cells})
    assert places(arrow_pickle.audit(untagged, pickled="b")) == [("os.getcwd", "b", 2)]


def test_what_cannot_be_read_raises_or_is_counted(tmp_path):
    table = pa.table([[b"N.", b"N"]], schema=SCHEMA)
    with pytest.raises(arrow_pickle.MalformedError) as raised:
        arrow_pickle.audit(table)
    assert (raised.value.column, raised.value.row) == ("obj", 1)
    report = arrow_pickle.audit(table, on_error="null")
    assert (report.clean, report.errors) == (False, (str(raised.value),))
    with pytest.raises(arrow_pickle.LimitError):
        arrow_pickle.audit(b"(((N.", limits=arrow_pickle.Limits(max_depth=2))
    with pytest.raises(arrow_pickle.StorageError, match="no such file"):
        arrow_pickle.audit(tmp_path / "absent")
    with pytest.raises(TypeError):
        arrow_pickle.audit(1)


def test_the_example_of_the_manual(corpus, monkeypatch, capsys):
    monkeypatch.chdir(corpus.parents[2])
    with open("docs/audit.md", encoding="utf-8") as manual:
        exec(re.search(r"```python\n(.*?)```", manual.read(), re.S)[1])
    assert "embedded_class __main__.Detection" in capsys.readouterr().out
