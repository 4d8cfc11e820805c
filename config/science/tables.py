"""Reads a table as researchers save one, or refuses it with the cause. It needs only the standard library."""

from __future__ import annotations

import csv
import importlib
import io
import math
import re
import statistics
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

MISSING = {"", "na", "n/a", "#n/a", "null"}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
# These part thousands, and are never a decimal mark.
SPACES = " \u00a0\u2009\u202f'"
# A date such as 14.03.2024 is not one.
NUMBER = re.compile(rf"[-+]?((\d+|[1-9]\d?\d?([.,{SPACES}]\d\d\d)+)([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# A thousands separator would read the same.
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
COMMENT = re.compile(r"^# ", re.MULTILINE)
MAX_SUMMED = 1e150

Row = tuple[int, list[str]]


class TableError(Exception):
    pass


class Table(NamedTuple):
    columns: dict[str, list[Any]]
    notes: list[str]


def rows_of(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows = [(reader.line_num, [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row) and not row[0].startswith("# ")]


def split(text: str) -> tuple[str, list[Row]]:
    """A comma comes last, since it may be a decimal mark in a table that has another separator."""
    for separator in "\t;|,":
        rows = rows_of(text, separator)
        if sum(len(row) > 1 for _, row in rows) * 2 > len(rows):
            return separator, rows
    rows = rows_of(text, "\x1f")
    spaced = [row[0] for _, row in rows if len(words := row[0].split()) > 1 and all(map(NUMBER.fullmatch, words))]
    # A space may part thousands, in a column whose name has another number of words.
    if len(spaced) * 2 > len(rows) and any(
        not NUMBER.fullmatch(cell) or len(cell.split()) == len(rows[0][1][0].split()) for cell in spaced
    ):
        raise TableError("its cells seem to be parted by spaces. Put commas between cells, and no space in a number.")
    return "", rows


def decimal_mark(cells: list[tuple[int, str]], separator: str) -> str:
    marked = {mark: [(line, cell) for line, cell in cells if mark in cell] for mark in ".,"}
    if marked["."] and marked[","]:
        (line, cell), (_, other) = marked[","][0], marked["."][0]
        raise TableError(f"line {line} has {cell}, and the table has {other} too. Use one decimal mark, and no other.")
    if marked[","] and all(GROUPED.fullmatch(cell) for _, cell in marked[","]):
        line, cell = marked[","][0]
        raise TableError(f"line {line} has {cell}, whose comma may mark decimals or thousands. Use a decimal point.")
    # Where a semicolon parts the cells, a point often parts thousands.
    if separator == ";" and marked["."] and all(GROUPED.fullmatch(cell) for _, cell in marked["."]):
        line, cell = marked["."][0]
        raise TableError(
            f"line {line} has {cell}, whose point may mark decimals or thousands. "
            "Save the table with commas between its cells, or with no mark for thousands."
        )
    return "," if marked[","] else "."


def number(line: int, name: str, cell: str, mark: str) -> float | None:
    if cell.lower() in MISSING:
        return None
    digits = re.sub(f"[{SPACES}]", "", cell) if NUMBER.fullmatch(cell) else cell
    try:
        value = float(digits.replace(mark, "."))
    except ValueError:
        raise TableError(f"line {line} has {cell!r} in the column {name}, whose other cells are numbers.") from None
    if not math.isfinite(value):
        raise TableError(f"line {line} has {cell} in the column {name}, which is not a finite number.")
    return value


def sums_up(cell: Any, above: list[Any]) -> bool:
    given = [one for one in above if isinstance(one, float)]
    return (
        isinstance(cell, float)
        and len(given) > 1
        and any(math.isclose(cell, sum(given) / count, rel_tol=0.005) for count in (1, len(given)))
    )


def parse(text: str) -> Table:
    separator, rows = split(text)
    if len(rows) < 2:
        raise TableError("it has no header with rows below it.")
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    used = sorted({at for _, row in rows for at, cell in enumerate(row[:width]) if cell})
    # A title has one cell, or is padded with empty ones. Only the first column may lack a name.
    start = next((at for at, (_, row) in enumerate(rows) if len(row) == width and all(row[i] for i in used[1:])), 0)
    (line, header), body = rows[start], rows[start + 1 :]
    names = [header[at] or "index" for at in used if at < len(header)]
    if len(header) < width or len(set(names)) < len(names) or all(NUMBER.fullmatch(name) for name in names):
        hint = " A line that starts with '# ' is a comment." if COMMENT.search(text) else ""
        raise TableError(f"line {line} is not a header with a name of its own for each column.{hint}")
    for line, row in body:
        if len(row) != width:
            raise TableError(f"line {line} has {len(row)} cells, and the header has {width}.")

    def is_numeric(at: int) -> bool:
        cells = [row[at] for _, row in body if row[at].lower() not in MISSING]
        return sum(bool(NUMBER.fullmatch(cell) or NOT_FINITE.fullmatch(cell)) for cell in cells) * 2 > len(cells)

    numeric = [at for at in used if is_numeric(at)]
    if rows[start][0] > 1 and any(NUMBER.fullmatch(header[at]) for at in numeric):
        raise TableError(f"line {rows[start][0]} is taken for the header, and looks like data. Name every column.")
    mark = decimal_mark(
        [(line, row[at]) for line, row in body for at in numeric if NUMBER.fullmatch(row[at])], separator
    )
    columns: dict[str, list[Any]] = {
        name: [number(line, name, row[at], mark) if at in numeric else row[at] or None for line, row in body]
        for name, at in zip(names, used)
    }
    notes = [f"separator {separator!r}", f"decimal mark {mark!r}", *(f"title {row[0]!r}" for _, row in rows[:start])]
    for at, (line, row) in list(enumerate(body))[-4:]:
        if SUMMARY.fullmatch(next(filter(None, row))):
            if any(sums_up(cells[at], cells[:at]) for cells in columns.values()):
                raise TableError(f"line {line} seems to sum up the rows above, and would count as data. Remove it.")
            notes.append(f"line {line} taken as data, and not as a summary")
    if comments := len(COMMENT.findall(text)):
        notes.append(f"{comments} line(s) that start with '# ' left out as comments")
    return Table(columns, notes)


def read(path: Path) -> Table:
    try:
        return parse(path.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise TableError(f"{path.name}: it is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (TableError, csv.Error) as error:
        raise TableError(f"{path.name}: {error}") from None


def describe(path: Path) -> dict[str, Any]:
    def summary(cells: list[Any]) -> dict[str, Any]:
        given = [cell for cell in cells if cell is not None]
        counts: dict[str, Any] = {"count": len(given), "missing": len(cells) - len(given)}
        if not given or isinstance(given[0], str):
            return counts | {"distinct": len(set(given))}
        if max(map(abs, given)) > MAX_SUMMED:
            raise TableError(f"{path.name} has a number beyond {MAX_SUMMED}, which is too large to sum.")
        spread = statistics.stdev(given) if len(given) > 1 else None
        return counts | {"min": min(given), "max": max(given), "mean": statistics.fmean(given), "stdev": spread}

    table = read(path)
    return {"columns": {name: summary(cells) for name, cells in table.columns.items()}, "read_as": table.notes}


def plot(path: Path, x: str, ys: list[str], has_lines: bool) -> dict[str, Any]:
    columns = read(path).columns
    for name in (x, *ys):
        if name not in columns:
            raise TableError(f"{path.name} has no column {name}. It has {', '.join(columns)}.")
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams["text.parse_math"] = False
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    drawn = {}
    for y in ys:
        points = [pair for pair in zip(columns[x], columns[y]) if None not in pair]
        axes.plot(*zip(*points), "o-" if has_lines else "o", label=y)
        drawn[y] = len(points)
    axes.set(xlabel=x, ylabel=", ".join(ys))
    if len(ys) > 1:
        axes.legend()
    figure.savefig("figure.png", dpi=110)
    return {"points": drawn}
