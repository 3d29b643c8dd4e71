"""Each hostile input through each command and the package. benches/limits.py times them."""

import functools
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import arrow_pickle
import hostile

# A tighter limit and less sharing than in the benchmark keep a debug build quick.
EXPANSION = 1 << 20
SHARING = 10_000
BOMBS = hostile.bombs(SHARING)
CHECKPOINTS = hostile.checkpoints(inflated=1 << 24)
KEY_COUNT = 5_000
KEYS = hostile.awkward_keys(KEY_COUNT)

COMMANDS = {
    "table": ["cat", "--format=table"],
    "jsonl": ["cat", "--format=jsonl"],
    "tagged": ["cat", "--format=jsonl", "--tagged"],
    "inspect": ["inspect"],
    "unpack": ["unpack"],
    "audit": ["audit"],
}
EXPANDS = "max_expansion (--max-expansion) raises the limit"
TOO_DEEP = "more than 200000 levels of nesting; max_depth (--max-depth) raises the limit"
WRITERS = {"jsonl", "unpack"}
# The message, and the commands that give it. The others have no need to expand the value.
REFUSALS = {
    "nested_lists": (TOO_DEEP, COMMANDS),
    "length_past_the_end": ("byte 2: BINBYTES8: the pickle is cut short", COMMANDS),
    # `inspect` looks at 20 levels, which the default limit allows and this one does not.
    "shared_leaves": (EXPANDS, WRITERS | {"inspect"}),
    "shared_string": (EXPANDS, WRITERS),
    "shared_escapes": (EXPANDS, WRITERS),
    "shared_python2_key": (EXPANDS, WRITERS),
    "marks": (TOO_DEEP, COMMANDS),
    "memo_index": ("max_nodes (--max-nodes) raises the limit", COMMANDS),
    "huge_integer": ("max_int_digits (--max-int-digits) raises the limit", WRITERS | {"tagged"}),
    "zero_stride": (EXPANDS, WRITERS),
    "zero_stride_checkpoint": (EXPANDS, WRITERS),
    "inflating_member": ("does not inflate to its declared 4 bytes", WRITERS | {"table", "tagged"}),
}


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")

    @functools.cache
    def write(name):
        if name in CHECKPOINTS:
            (folder / name).write_bytes(CHECKPOINTS[name])
            return folder / name
        return hostile.write(folder / name, obj=(BOMBS | KEYS)[name])

    return write


def run(cli, command, path, out):
    """Runs the command in 2 GB of address space, where the system enforces that."""
    verb, *flags = COMMANDS[command]
    line = [cli, verb, path, *[out] * (verb == "unpack"), *flags, f"--max-expansion={EXPANSION}"]
    if sys.platform == "linux":
        line = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *line]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", BOMBS | CHECKPOINTS)
def test_a_command_refuses_a_bomb_or_does_not_expand_it(cli, file_of, tmp_path, name, command):
    message, refusers = REFUSALS[name]
    done = run(cli, command, file_of(name), tmp_path / "out.parquet")
    if command in refusers:
        assert done.returncode == 2 and message in done.stderr, done.stderr
        assert str(file_of(name)) in done.stderr
        assert name in CHECKPOINTS or 'column "obj", row 0' in done.stderr
        assert len(done.stderr) < 2000 and not list(tmp_path.iterdir())
    else:
        assert done.returncode == 0, done.stderr
        assert 0 < len(done.stdout) < 10_000 + 20 * len((BOMBS | CHECKPOINTS)[name])


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", KEYS)
def test_a_command_takes_awkward_keys(cli, file_of, tmp_path, name, command):
    done = run(cli, command, file_of(name), tmp_path / "out.parquet")
    names_a_class = name.endswith(("attributes", "states"))
    assert done.returncode == (command == "audit" and names_a_class), done.stderr
    assert command != "unpack" or pq.read_metadata(tmp_path / "out.parquet").num_rows == 1


LIMITS = arrow_pickle.Limits(max_expansion=EXPANSION)


@pytest.mark.parametrize("name", BOMBS)
def test_the_package_refuses_to_unpack_a_bomb(file_of, name):
    with pytest.raises(arrow_pickle.Error) as caught:
        arrow_pickle.read_table(file_of(name), unpack=True, limits=LIMITS)
    assert REFUSALS[name][0] in str(caught.value)
    assert (caught.value.column, caught.value.row) == ("obj", 0)


@pytest.mark.parametrize("name", sorted(BOMBS.keys() - {"huge_integer"}))
def test_the_package_refuses_to_load_a_bomb(name):
    with pytest.raises(arrow_pickle.Error) as caught:
        arrow_pickle.loads(BOMBS[name], limits=LIMITS)
    assert REFUSALS[name][0] in str(caught.value)


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize("load", [arrow_pickle.load_checkpoint, arrow_pickle.load_tensors])
def test_the_package_refuses_to_load_a_checkpoint(file_of, name, load):
    with pytest.raises(arrow_pickle.Error) as caught:
        load(file_of(name))
    assert REFUSALS[name][0] in str(caught.value)


def test_the_package_loads_a_huge_integer_without_its_digits():
    assert arrow_pickle.loads(BOMBS["huge_integer"]) - (1 << 8 * hostile.MILLION) == 0


@pytest.mark.parametrize("name", ["colliding_keys", "colliding_tuples", "colliding_members"])
def test_the_package_refuses_keys_that_would_make_python_quadratic(name):
    with pytest.raises(arrow_pickle.LimitError, match="the hashes of keys collide"):
        arrow_pickle.loads(KEYS[name], limits=LIMITS)
