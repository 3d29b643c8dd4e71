"""Writes tests/data/pickle_files/python_2. Run it with Python 2.7."""

import datetime
import os
import pickle

import cPickle

OUT = os.path.join(
    os.path.dirname(__file__), "..", "..", "tests", "data", "pickle_files", "python_2"
)
SHARED = ["x", 1 << 70]
ROWS = [
    {"id": n, "name": "caf\xc3\xa9", "raw": "\xff", "day": datetime.date(2001, 2, n), "of": SHARED}
    for n in (1, 2, 3)
]

if not os.path.isdir(OUT):
    os.makedirs(OUT)
for module in (pickle, cPickle):
    for protocol in (0, 1, 2):
        for shape, value in (("list", ROWS), ("dict", {"data": ROWS})):
            name = "_".join([shape, module.__name__.lower(), str(protocol)])
            with open(os.path.join(OUT, name), "wb") as file:
                module.dump(value, file, protocol)
