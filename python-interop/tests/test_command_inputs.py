"""The command at a shell: several paths, damaged files, a terminal, and what it prints."""

import contextlib
import fcntl
import json
import os
import pty
import shutil
import struct
import subprocess
import termios

import pandas as pd
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import events

OBJECTS = [row["obj"] for row in events.expected_rows()]


@pytest.fixture
def days(tmp_path):
    return sorted(events.write(tmp_path / "in").glob("*/*.parquet"))


def test_several_paths_are_one_dataset(cli, days, tmp_path):
    (tmp_path / "in" / "_SUCCESS").touch()
    paths = ["in/day=2", days[0], "in/_SUCCESS"]
    cli("unpack", *paths, "--output", "out.parquet", cwd=tmp_path)
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["obj"].to_pylist() == OBJECTS[80:] + OBJECTS[:40]
    assert table["day"].to_pylist() == [2] * 40 + [0] * 40

    cli("convert", *days, "-o", tmp_path / "copy")
    assert ap.read_table(tmp_path / "copy")["obj"].to_pylist() == OBJECTS
    assert json.loads(cli("inspect", *days[:2], "--json").stdout)["rows"] == 80
    audit = cli("audit", *days[1:], "--allow", "events.*")
    assert "80 " in audit.stdout


def test_no_input_is_taken_for_the_output(cli, days, tmp_path):
    sibling = shutil.copy(days[1], days[0].with_name("second.parquet"))
    before = [path.read_bytes() for path in [*days, sibling]]
    for args, message in [
        (["unpack", *days], "--output OUT"),
        (["convert", *days], "--output OUT"),
        (["unpack", days[0]], "no output is named"),
        (["unpack", days[0], sibling], "may be one more input"),
        (["unpack", *days, "-o", days[2], "-n", 1], "is the input"),
        (
            ["convert", *(day.parent for day in days), "-o", days[2].parent / "x"],
            "inside the input",
        ),
    ]:
        done = cli(*args, "--overwrite", check=False)
        assert done.returncode == 2 and message in done.stderr, done.stderr
    assert [path.read_bytes() for path in [*days, sibling]] == before
    for _ in range(2):
        cli("unpack", days[0], days[0].with_name("clean.parquet"), "--overwrite")


@pytest.mark.parametrize("limit", [0, 15, 40, 55, 500])
@pytest.mark.parametrize("out", ["out.parquet", "out"])
def test_unpack_takes_a_limit(cli, tmp_path, limit, out):
    path = events.write(tmp_path / "in", is_bad=lambda n: n >= limit)
    cli("unpack", path, tmp_path / out, "--limit", limit)
    table = pq.read_table(tmp_path / out)
    assert table["obj"].to_pylist() == OBJECTS[:limit]
    assert table["id"].to_pylist() == list(range(120))[:limit]


@pytest.mark.parametrize("name", [None, "step"])
@pytest.mark.parametrize("files", [1, 2])
def test_a_limit_keeps_pandas_row_labels(cli, tmp_path, name, files):
    frame = pd.DataFrame({"a": range(8)}, index=pd.RangeIndex(10, 26, 2, name=name))
    (tmp_path / "in").mkdir()
    for number in range(files):
        rows = frame.iloc[number * 8 // files : (number + 1) * 8 // files]
        rows.to_parquet(tmp_path / "in" / f"{number}.parquet")
    labels = list(frame.index[:6])
    assert list(ap.read_table(tmp_path / "in", limit=6).to_pandas().index) == labels
    cli("unpack", tmp_path / "in", tmp_path / "out.parquet", "-n", 6)
    assert list(pd.read_parquet(tmp_path / "out.parquet").index) == labels
    cli("unpack", tmp_path / "in", tmp_path / "out", "-n", 6)
    parts = map(pd.read_parquet, sorted((tmp_path / "out").iterdir()))
    assert list(pd.concat(parts).index) == labels


def test_quiet_tells_only_of_lost_values(cli, tmp_path):
    path = events.write(tmp_path / "in", is_bad=lambda n: n == 50)
    assert cli("unpack", path / "day=0", tmp_path / "a.parquet", "--quiet").stderr == ""
    done = cli("unpack", path, tmp_path / "b.parquet", "-q", "--on-error", "null")
    assert done.stderr == "warning: obj: bad cell became null (1)\n"


def test_damaged_files_are_left_out_only_on_request(cli, days, tmp_path):
    root, out, report = tmp_path / "in", tmp_path / "out", tmp_path / "report.json"
    days[0].write_bytes(days[0].read_bytes()[:-30])
    empty = days[2].with_name("empty.parquet")
    empty.touch()
    assert cli("unpack", root, out, "--on-error", "null", check=False).returncode == 2
    strict = cli("unpack", root, out, "--skip-damaged-files", "--strict", check=False)
    assert strict.returncode == 2 and not out.exists()

    done = cli("unpack", root, out, "--skip-damaged-files", "--report", report)
    assert pq.read_table(out)["obj"].to_pylist() == OBJECTS[40:]
    losses = json.loads(report.read_text())["losses"]
    damaged = [loss["path"] for loss in losses if loss["kind"] == "damaged_file"]
    assert damaged == [str(days[0]), str(empty)]
    assert "cut short" in done.stderr and "nothing was lost" not in done.stderr
    assert str(empty) in cli("cat", root, "--skip-damaged-files").stderr
    for unpack in (True, False):
        with pytest.warns(ap.LossWarning, match="empty.parquet"):
            assert ap.read_table(root, skip_damaged_files=True, unpack=unpack).num_rows == 80
    assert cli("cat", days[0], empty, "--skip-damaged-files", check=False).returncode == 2
    assert cli("audit", root, "--skip-damaged-files", check=False).returncode == 2


def on_terminal(cli, *args, lines=20, columns=60):
    """The lines that the command shows on a terminal of this size."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    shown = b""
    with subprocess.Popen([cli, *map(str, args)], stdout=theirs, stderr=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while data := screen.read(4096):
                shown += data
    return shown.decode().splitlines()


def test_cat_stops_after_a_screenful_and_says_so(cli, days):
    shown = on_terminal(cli, "cat", *days)
    assert len(shown) < 20 and max(map(len, shown)) <= 60
    assert shown[-1] == "the first 15 of 120 rows; see more with -n N or --all"
    assert len(on_terminal(cli, "cat", *days, "-n", 30)) == 2 + 30
    assert len(on_terminal(cli, "cat", *days, "--all")) == 2 + 120
    assert len(on_terminal(cli, "cat", *days, lines=200)) == 2 + 120
    assert len(cli("cat", *days).stdout.splitlines()) == 2 + 120


def test_inspect_shows_a_tree(cli, tmp_path):
    users = [events.User("ann", ["x"]), None, None, None]
    values = [
        {"user": user, "boxes": [{"w": 1.5}, {"w": None}], "by": {7: user}, "\x1b[2J": 1}
        for user in users
    ]
    path = events.write_objects(tmp_path / "a.parquet", obj=[*values, None])
    lines = [" ".join(line.split()) for line in cli("inspect", path).stdout.splitlines()]
    assert lines[lines.index("field unpacks to null example") + 1 :] == [
        "obj struct 20%",
        "├ user User 75%",
        "│ ├ name utf8 0% 'ann'",
        "│ └ tags list<utf8> 0% ['x']",
        "├ boxes list 0%",
        "│ └ [] struct 0%",
        "│ └ w float64 50% 1.5",
        "├ by map 0%",
        "│ ├ key int64 0% 7",
        "│ └ value User 75%",
        "│ ├ name utf8 0% 'ann'",
        "│ └ tags list<utf8> 0% ['x']",
        "└ \\u{1b}[2J int64 0% 1",
    ]


def test_bash_completes_flags(cli):
    script = cli("completions", "bash").stdout
    function = script.rsplit("complete -F ", 1)[1].split()[0]
    ask = (
        f"COMP_WORDS=(arrow-pickle unpack --qu); COMP_CWORD=2; {function} arrow-pickle --qu unpack"
    )
    done = subprocess.run(
        ["bash"], input=f'{script}\n{ask}; echo "$COMPREPLY"', capture_output=True, text=True
    )
    assert done.stdout == "--quiet\n"
