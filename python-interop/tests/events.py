"""A partitioned dataset of objects, for the tests of reading less."""

import dataclasses
import enum
import pickle

import pyarrow as pa
import pyarrow.parquet as pq

import arrow_pickle as ap

DAYS, ROWS_A_DAY, ROWS_A_GROUP = 3, 40, 10
BAD = b"\x80\x05K"


class Level(enum.Enum):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass
class User:
    name: str
    tags: list[str]


@dataclasses.dataclass
class Event:
    label: str
    score: float
    user: User | None
    ok: bool


def event(n):
    user = None if n % 7 == 3 else User(f"u{n % 5}", ["a", "b", "c"][: n % 4])
    return Event(["cat", "dog", "owl"][n % 3], n / 8, user, n % 2 == 0)


def weight(n):
    """A float column with what statistics leave out."""
    return {0: None, 1: float("nan"), 2: -0.0}.get(n % 11, n / 2)


def expected_rows():
    return [
        {
            "id": n,
            "weight": weight(n),
            "obj": dataclasses.asdict(event(n)),
            "day": n // ROWS_A_DAY,
        }
        for n in range(DAYS * ROWS_A_DAY)
    ]


def cells(pickles):
    return ap.PickledObjectType().wrap_array(pa.array(pickles, pa.large_binary()))


def write(root, is_bad=lambda n: False):
    """Writes a file for each day, in which the rows that `is_bad` chooses have a damaged cell."""
    for day in range(DAYS):
        ids = range(day * ROWS_A_DAY, (day + 1) * ROWS_A_DAY)
        table = pa.table(
            {
                "id": list(ids),
                "weight": [weight(n) for n in ids],
                "obj": cells([BAD if is_bad(n) else pickle.dumps(event(n)) for n in ids]),
            }
        )
        (root / f"day={day}").mkdir(parents=True)
        pq.write_table(table, root / f"day={day}" / "part.parquet", row_group_size=ROWS_A_GROUP)
    return root


def write_objects(path, **columns):
    columns = {name: ap.from_objects(values) for name, values in columns.items()}
    pq.write_table(pa.table(columns), path)
    return path


def wreck_chunk(path, group, column):
    """Overwrites a column chunk, so that reading it at all is an error."""
    chunk = pq.ParquetFile(path).metadata.row_group(group).column(column)
    with open(path, "r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
