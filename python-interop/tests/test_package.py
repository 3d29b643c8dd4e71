"""The package as a whole: its command, its stubs and its defaults."""

import dataclasses
import re
import subprocess
import sys

import arrow_pickle


def command(*args):
    return subprocess.run(
        [sys.executable, "-m", "arrow_pickle", *args], capture_output=True, text=True, check=False
    )


def test_command_has_the_version_of_the_package():
    assert command("--version").stdout == f"arrow-pickle {arrow_pickle.__version__}\n"


def test_command_exits_with_2_on_an_error(tmp_path):
    done = command("cat", tmp_path / "absent.parquet")
    assert done.returncode == 2
    assert "absent.parquet" in done.stderr


def test_default_limits_are_those_of_the_command():
    shown = re.findall(r"--(max-[a-z-]+) <.*?\[default: (\d+)\]", command("-h").stdout, re.S)
    defaults = {name.replace("-", "_"): int(value) for name, value in shown}
    assert dataclasses.asdict(arrow_pickle.Limits()) == defaults
