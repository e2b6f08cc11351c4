"""Results as text for the terminal."""

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from footprint_cli.errors import counted

if TYPE_CHECKING:
    from footprint_cli.evaluation.comparison import Comparison
    from footprint_cli.pipeline.job import Summary


def describe_counts(summary: Any) -> str:
    """A summary's counts, such as `3 new, 1 not checked`."""
    counts = {name: count for name, count in dataclasses.asdict(summary).items() if isinstance(count, int)}
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def describe_buildings(summary: "Summary") -> str:
    found = f"{counted(summary.buildings, 'building')} in {summary.area_km2:.3g} km2"
    if not summary.area_km2:
        found = "no buildings, because the input has no valid pixels"
    if summary.heights:
        found += f"; {summary.heights}"
    return f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device})."


def describe_record(record: object) -> str:
    """A plan or a model's card, with a line for each field."""
    import msgspec

    lines = []
    for key, value in msgspec.to_builtins(record).items():
        if value in ((), {}) or (key, value) == ("roof_size", 0):
            continue
        rows = [{name: part} for name, part in value.items()] if isinstance(value, dict) else value
        several = isinstance(rows, list | tuple) and rows and isinstance(rows[0], dict)
        unit = " m" if key.endswith("resolution") else ""
        for number, row in enumerate(rows if several else [value]):
            lines.append(f"{'' if number else key.replace('_', ' '):20}{_flat(row)}{unit}")
    return "\n".join(lines)


def _flat(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_flat(part)}" for key, part in value.items())
    return ", ".join(map(_flat, value)) or "none" if isinstance(value, list | tuple) else str(value)


def describe_comparison(comparison: "Comparison") -> str:
    """A table of the metrics, with its footnotes."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from footprint_cli.evaluation.reports.tables import footnotes, sections

    table = Table(box=None, pad_edge=False)
    for name in ("", *comparison.names):
        table.add_column(Text(name), overflow="fold")
    for title, rows in sections(comparison).items():
        table.add_row(Text(title, "bold"))
        for label, cells in rows:
            texts = [
                Text.assemble(
                    (f"{cell.value:>9}*", "bold") if cell.best else f"{cell.value:>9} ",
                    " ",
                    (cell.difference, "dim" if cell.noise else ""),
                )
                for cell in cells
            ]
            table.add_row(f"  {label}", *texts)
    terminal = Console(width=None if sys.stdout.isatty() else 10_000)
    with terminal.capture() as rendered:
        terminal.print(table)
    notes = footnotes(comparison)
    if len(comparison.scores) > 1:
        notes = ["* marks the best value.", *notes]
    return "\n".join([rendered.get().removesuffix("\n"), *notes])
