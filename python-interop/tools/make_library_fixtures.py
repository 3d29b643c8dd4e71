"""Pickles the objects of library_cases.py with old versions of their libraries.

Run it from the repository's root once in each of these environments:

    pandas==1.5.3 numpy<2 pyarrow==12.0.1 scipy==1.10.1 shapely<2 python-dateutil==2.8.2
    pandas==2.2.3 pyarrow==17.0.0 polars==1.20.0 python-dateutil==2.9.0.post0 transformers
"""

import dataclasses
import importlib.util
import json
import lzma
import pickle
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dateutil import tz

import library_cases

FOLDER = Path("tests/data/libraries")


def clocks() -> list[datetime]:
    """Times around the changes of some zones, and before and after all of them."""
    starts = {
        "Europe/Paris": [datetime(2021, 3, 28, 1), datetime(2021, 10, 31, 1), datetime(2050, 7, 1)],
        "Europe/Dublin": [datetime(2021, 3, 28), datetime(2021, 10, 31), datetime(1850, 1, 1)],
        "Asia/Kolkata": [datetime(2021, 1, 1), datetime(1943, 1, 1)],
        "UTC": [datetime(2021, 1, 1)],
    }
    return [
        (start + timedelta(minutes=minutes)).replace(tzinfo=tz.gettz(zone), fold=fold)
        for zone, times in starts.items()
        for start in times
        for minutes in range(0, 181, 30)
        for fold in (0, 1)
    ]


def model_output() -> Any:
    from transformers.utils import ModelOutput

    fields = [("loss", Any, None), ("logits", Any, None), ("hidden", Any, None)]
    output = dataclasses.make_dataclass("Output", fields, bases=(ModelOutput,))
    output.__module__ = "__main__"
    globals()["Output"] = output
    return output(logits=np.array([0.5, 1.5]), hidden=(1, 2))


def main() -> None:
    cases = {}
    for case in library_cases.ALL:
        try:
            value = library_cases.make(case)
            # Protocol 2 spells bytes and new instances otherwise.
            cells = [pickle.dumps(value, protocol) for protocol in (2, 5)]
            pickle.loads(cells[1])
        except Exception:
            continue
        cases[case] = [cell.hex() for cell in cells]
    fixture = {
        "cases": cases,
        "clocks": pickle.dumps(clocks(), 5).hex(),
        "clock_texts": [moment.isoformat() for moment in clocks()],
    }
    if importlib.util.find_spec("transformers"):
        fixture["model_output"] = pickle.dumps(model_output(), 5).hex()
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"pandas{pd.__version__[0]}.json.xz"
    path.write_bytes(lzma.compress(json.dumps(fixture).encode()))
    print(f"{path}: {len(cases)} of {len(library_cases.ALL)} cases")


if __name__ == "__main__":
    main()
