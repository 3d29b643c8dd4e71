"""Readers and jobs under threads, forks and Ctrl-C. Each runs in a process that may crash."""

import os
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap

ROWS = 4000
START = f"""
import os, signal, sys, threading, pyarrow as pa, arrow_pickle as ap
signal.alarm(200)
path, rows = sys.argv[1], {ROWS}
table = ap.read_table(path, unpack=False)
READERS = [
    lambda: ap.read_batches(path),
    lambda: ap.read_batches(path, unpack=False),
    lambda: ap.unpack(table.to_reader(500)),
]
"""


@pytest.fixture
def run(tmp_path):
    for part in range(4):
        ids = range(part, ROWS, 4)
        table = pa.table({"id": ids, "obj": ap.from_objects({"n": n} for n in ids)})
        pq.write_table(table, tmp_path / f"{part}.parquet")

    def run(script):
        # Python's debug allocator overwrites what is freed, so that a use of it crashes.
        environment = os.environ | {"PYTHONMALLOC": "debug"}
        command = [sys.executable, "-c", START + script, tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr

    return run


def test_threads_that_share_a_reader_get_each_row_once(run):
    run("""
for make in READERS * 4:
    reader, batches = make(), []
    threads = [threading.Thread(target=batches.extend, args=[iter(reader)]) for _ in range(4)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    assert sorted(n for batch in batches for n in batch["id"].to_pylist()) == list(range(rows))
""")


def test_a_forked_child_reads_a_new_reader_and_is_refused_a_started_one(run):
    run("""
for make in READERS:
    fresh, started = make(), make()
    first = started.read_next_batch()
    child = os.fork()
    if not child:
        signal.alarm(100)
        try:
            started.read_next_batch()
        except ap.InvalidArgumentError as error:
            del started
            os._exit(0 if "fork" in str(error) and fresh.read_all().num_rows == rows else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert first.num_rows + started.read_all().num_rows == rows
""")


@pytest.mark.parametrize(
    "job",
    [
        lambda cells, plan: ap.unpack(cells),
        lambda cells, plan: ap.unpack(cells, plan=plan),
        lambda cells, plan: ap.infer_plan(cells),
        lambda cells, plan: ap.extract(cells, "[0]"),
        lambda cells, plan: ap.extract(cells, "[0]", pa.int64()),
    ],
)
def test_a_signal_stops_a_job_in_the_middle_of_one_array(job):
    good = ap.from_objects([list(range(1000))])
    plan = ap.infer_plan(good)
    # A job that ran on to the end of the array would raise the error of its last cell.
    pool = pa.concat_arrays([good.storage, pa.array([b"K"], pa.large_binary())])
    cells = good.type.wrap_array(pool.take([0] * 30_000 + [1]))
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            job(cells, plan)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert caught.value.__context__ is None


def test_rows_and_errors_count_across_the_pieces_of_a_long_array():
    values = [{"n": n, "pad": "x" * 100_000} for n in range(50)]
    column = ap.from_objects(values)
    assert ap.unpack(column).to_pylist() == values
    assert ap.extract(column, "n").to_pylist() == list(range(50))
    bad = pa.concat_arrays([column.storage, pa.array([b"K"], pa.large_binary())])
    for job in (ap.unpack, lambda cells: ap.extract(cells, "n")):
        with pytest.raises(ap.MalformedError, match="row 50"):
            job(bad)
