"""Answers each path on stdin with a line of JSON: its table's description, or the words of its refusal."""

import json
import sys
from pathlib import Path

import tables

for line in sys.stdin:
    try:
        answer = tables.describe(Path(line.rstrip("\n")))
    except tables.TableError as error:
        answer = str(error)
    print(json.dumps(answer, allow_nan=False), flush=True)
