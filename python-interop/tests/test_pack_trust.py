"""`pack` makes no code of tagged JSON unless it is told to. Each payload is harmless."""

import argparse
import json
import os
import pickle
import shlex
import string
import zipfile

import cloudpickle
import pytest

from object_files import loads, pickles, read, write
from test_audit import ordinary_values


def tagged(value):
    return {"$arrow-pickle": 1, "value": value}


def call(module, name, *args):
    return {"$call": {"$global": [module, name]}, "args": list(args)}


def lines(*values):
    return "".join(json.dumps({"v": tagged(value)}) + "\n" for value in values)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.arrow"


@pytest.fixture
def refusal(cli, out):
    def run(text, *flags, source="-"):
        done = cli("pack", source, out, *flags, input=text, check=False)
        assert (done.returncode, out.exists()) == (2, False)
        return done.stderr

    return run


def test_the_flags_of_the_error_are_enough(cli, refusal, out):
    # The last name comes in a later batch than the first.
    text = lines(1, call("os", "getcwd"), *range(9000), [{"$global": ["os", "getpid"]}])
    message = refusal(text)
    assert 'column "v", line 2' in message
    flags = shlex.split(message[message.index("--allow") :])
    assert flags == ["--allow", "os.getcwd", "--allow", "os.getpid"]
    assert "--allow os.getcwd" not in refusal(text, *flags[:2])
    for enough in (flags, ["--allow=os.*"], ["--allow=os.getcwd,os.getpid"], ["--trusted"]):
        cli("pack", "-", out, "--overwrite", *enough, input=text)
        assert loads(read(out)) == [1, os.getcwd(), *range(9000), [os.getpid]]


@pytest.mark.parametrize(
    "value",
    [
        {"$global": ["os", "getcwd"]},
        {"$new": {"$global": ["string", "Template"]}},
        {"$classic": {"$global": ["string", "Template"]}},
        {"$dict": [[{"$tuple": [call("os", "getcwd")]}, 1]]},
        [{"$ref": 1}, {"$id": 1, "value": call("os", "getcwd")}],
        call("collections", "defaultdict", {"$global": ["os", "getcwd"]}),
        call("builtins", "getattr", "text", "upper"),
        {"$call": call("builtins", "getattr", "text", "upper")},
        {**call("types", "SimpleNamespace"), "states": [[{"$global": ["builtins", "print"]}, 1]]},
        {"$call": {"$extension": 7}},
        {"$persistent": "key"},
    ],
    ids=str,
)
def test_whatever_the_audit_finds_is_refused(cli, refusal, out, value):
    assert "--trusted" in refusal(lines(value))
    cli("pack", "-", out, "--trusted", input=lines(value))
    assert cli("audit", out, check=False).returncode == 1


@pytest.mark.parametrize("name", ["*", "a,os.getcwd", "$(true)", "a b"])
def test_no_name_becomes_a_wider_flag_or_a_command(refusal, name):
    message = refusal(lines({"$global": ["os", name]}))
    assert "--trusted" in message
    assert "--allow" not in message


def test_no_tagged_refuses_what_is_trusted(refusal):
    assert "found the tagged form" in refusal(lines(1), "--no-tagged", "--trusted")


def test_a_refused_cell_can_become_null(cli, out):
    done = cli("pack", "-", out, "--on-error=null", input=lines(1, call("os", "getcwd")))
    assert loads(read(out)) == [1, None]
    assert "os.getcwd" in done.stderr


def test_ordinary_values_need_no_flag(cli, tmp_path, out):
    values = ordinary_values()
    source = write(tmp_path / "in.arrow", v=pickles([pickle.dumps(v, 5) for v in values]))
    cli("pack", "-", out, input=cli("cat", source, "--tagged").stdout)
    expected = [type(pickle.loads(pickle.dumps(value, 5))) for value in values]
    assert [type(value) for value in loads(read(out))] == expected


def test_classes_come_back_when_allowed_and_definitions_when_trusted(cli, refusal, tmp_path, out):
    def text_of(value):
        source = write(tmp_path / "in.arrow", v=pickles([cloudpickle.dumps(value)]))
        return cli("cat", source, "--tagged").stdout

    text = text_of(argparse.Namespace(t=string.Template("$a")))
    assert refusal(text).endswith("--allow string.Template\n")
    function = text_of(lambda: 7)
    assert "--allow" not in refusal(function, "--allow=cloudpickle.*")
    cli("pack", "-", out, "--allow=string.Template", input=text)
    assert loads(read(out))[0].t.substitute(a=1) == "1"
    cli("pack", "-", out, "--trusted", "--overwrite", input=function)
    assert loads(read(out))[0]() == 7


def test_a_zanj_archive_is_held_to_the_same(cli, refusal, tmp_path, out):
    path = tmp_path / "rows.zanj"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__zanj__.json", json.dumps([{"v": tagged(call("os", "getcwd"))}]))
    assert "--allow os.getcwd" in refusal("", source=path)
    cli("pack", path, out, "--allow=os.getcwd")
    assert loads(read(out)) == [os.getcwd()]


def test_an_envelope_inside_plain_json_stays_data(cli, out):
    value = [tagged(call("os", "getcwd"))]
    cli("pack", "-", out, "--columns=v", input=json.dumps({"v": value}))
    assert loads(read(out)) == [value]
