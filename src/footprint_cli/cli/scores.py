"""A comparison on the terminal."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from footprint_cli.evaluation.comparison import Comparison


def print_table(comparison: "Comparison") -> None:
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
                    (f"{cell.value:>9}{'*' if cell.best else ' '}", "bold" * cell.best),
                    " ",
                    (cell.difference, "dim" * cell.noise),
                )
                for cell in cells
            ]
            table.add_row(f"  {label}", *texts)
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
    for note in ["* marks the best value."] * (len(comparison.scores) > 1) + footnotes(comparison):
        print(note)
