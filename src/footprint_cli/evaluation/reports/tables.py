"""A comparison as rows of text, and as CSV, Markdown and JSON."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import NamedTuple

from footprint_cli.evaluation.bootstrap import Interval
from footprint_cli.evaluation.comparison import Comparison
from footprint_cli.evaluation.metrics import GROUPS, METRICS, OPTIONAL_GROUPS, SIZE_LIMITS, Metric

LEGEND = "Beside each value: its difference from the first entry, with a 95% bootstrap interval. ~ means within noise."
NUMBERS = {"share": ".3f", "count": ",d", "degrees": ".1f", "length": ".2f", "per mille": ".1f", "number": ".2f"}


class Cell(NamedTuple):
    value: str
    best: bool
    difference: str
    noise: bool


class Row(NamedTuple):
    label: str
    cells: list[Cell]


def _number(metric: Metric, value: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    scale = 1000 if metric.style == "per mille" else 1
    return format(value * scale, sign + NUMBERS[metric.style])


def _cell(metric: Metric, value: float | None, best: bool, interval: Interval | None) -> Cell:
    if interval is None:
        return Cell(_number(metric, value), best, "", False)
    difference, low, high = (_number(metric, part, "+") for part in interval)
    mark = "~ " if interval.is_noise else ""
    return Cell(_number(metric, value), best, f"{mark}{difference} [{low}, {high}]", interval.is_noise)


def sections(comparison: Comparison) -> dict[str, list[Row]]:
    """The table by section title, with a row for each metric and a cell for each entry.

    In the optional sections, a metric that no entry has is left out.
    """
    units = {"degrees": " (degrees)", "length": f" ({comparison.unit})", "per mille": " (per mille)"}
    small, large = SIZE_LIMITS[comparison.unit]
    titles = {"By size": f"By size: small under {small:,}, large from {large:,} {comparison.unit}2"}
    if comparison.reference.dataset == "roofopt":
        titles["Buildings"] = "Faces"
    found = {}
    for title, metrics in GROUPS.items():
        rows = []
        for metric in metrics:
            values = [score.metrics.get(metric.key) for score in comparison.scores]
            if title not in OPTIONAL_GROUPS or any(value is not None for value in values):
                entries = zip(values, comparison.best(metric.key), comparison.intervals, strict=True)
                cells = [_cell(metric, value, best, intervals.get(metric.key)) for value, best, intervals in entries]
                rows.append(Row(metric.label + units.get(metric.style, ""), cells))
        if rows:
            found[titles.get(title, title)] = rows
    return found


def footnotes(comparison: Comparison) -> list[str]:
    if len(comparison.scores) < 2:
        return comparison.notes()
    spread = LEGEND if any(comparison.intervals) else "The buildings lie in too few places for bootstrap intervals."
    return [spread, *comparison.notes()]


def as_json(comparison: Comparison) -> str:
    entries = [
        {"name": name}
        | comparison.summary(entry)
        | {"best": [key for key in METRICS if comparison.best(key)[entry]]}
        | {"differences": {key: interval._asdict() for key, interval in comparison.intervals[entry].items()}}
        for entry, name in enumerate(comparison.names)
    ]
    return json.dumps({"truth": comparison.truth_name, "entries": entries}, allow_nan=False) + "\n"


def as_csv(comparison: Comparison) -> str:
    """The comparison as CSV, with a row for each entry and metric."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["entry", "figure", "value", "best", *Interval._fields])
    for entry, (name, score) in enumerate(zip(comparison.names, comparison.scores, strict=True)):
        # A spreadsheet would run a name that starts like a formula.
        safe = f"'{name}" if name.lstrip()[:1] in tuple("=+-@") else name
        for key, value in score.metrics.items():
            writer.writerow(
                [safe, key, value, int(comparison.best(key)[entry]), *comparison.intervals[entry].get(key, [None] * 3)]
            )
    return text.getvalue()


def as_markdown(comparison: Comparison) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~#!$])", r"\\\1", " ".join(text.split()))

    def cell_text(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.best else cell.value
        return f"{value} {plain(cell.difference)}".strip()

    lines = [["", *map(plain, comparison.names)], ["---"] + ["---:"] * len(comparison.names)]
    for title, rows in sections(comparison).items():
        lines.append([f"**{title}**"] + [""] * len(comparison.names))
        for label, cells in rows:
            lines.append([label, *map(cell_text, cells)])
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return table + "".join(f"\n{plain(note)}\n" for note in footnotes(comparison))


FORMATS: dict[str, Callable[[Comparison], str]] = {"json": as_json, "csv": as_csv, "markdown": as_markdown}
