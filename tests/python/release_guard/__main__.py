"""Appends what is new in the installed perceptops to the record, and seals it. Run it for each release."""

import json
import sys

import perceptops
from perceptops import _native

from . import RECORD, seal
from .stored import engines, models, pickled_names, pickles
from .surface import DESCRIBERS

if "no CUDA kernels" in _native.why_no_cuda():
    sys.exit("This build has no CUDA kernels, so it cannot say what workspace an engine reserves.")

old = RECORD.read_text().splitlines()
entries = [
    *(entry for describe in DESCRIBERS.values() for entry in describe()),
    *engines(),
    *models(),
    *pickles(),
    *pickled_names(),
]
new = [line for line in map(json.dumps, entries) if line not in old]
if new:
    with RECORD.open("a") as record:
        print(*new, json.dumps(seal(perceptops.__version__, old + new)), sep="\n", file=record)
print(f"Added {len(new)} entries to {RECORD}")
