"""A layer as consecutive tables, so that one of any size passes through little memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow

from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import type_codes

BATCH_ROWS = 20_000

Layer = Table | Iterable[Table]
"""A whole table, or one or more batches that differ only in their rows and can be iterated several times."""


@dataclass(frozen=True)
class Batches:
    """A layer that is loaded anew each time that it is iterated."""

    load: Callable[[], Iterable[Table]]

    @staticmethod
    def of(layer: Layer) -> "Batches":
        return Batches(lambda: [layer] if isinstance(layer, Table) else layer)

    def __iter__(self) -> Iterator[Table]:
        return iter(self.load())

    def map(self, change: Callable[[Table], Table]) -> "Batches":
        return Batches(lambda: map(change, self))

    def joined(self) -> Table:
        return Table.joined(list(self))

    @cached_property
    def head(self) -> Table:
        """The layer without its rows."""
        return next(iter(self)).take(np.arange(0))

    def type_codes(self) -> set[int]:
        """The ISO codes of the geometries."""
        return {code for batch in self for code in np.unique(type_codes(batch.wkb)).tolist()} - {0}

    def ascends(self, numbers_of: Callable[[Table], np.ndarray]) -> bool:
        """Whether each row's number is above the one before, and the first above 0."""
        last = np.zeros(1, np.int64)
        for batch in self:
            numbers = np.append(last, numbers_of(batch))
            if not (np.diff(numbers) > 0).all():
                return False
            last = numbers[-1:]
        return True

    def with_fid_as_ids(self) -> "Batches":
        """Make a field `fid` the ids if it can serve, as in a layer that came from a GeoPackage."""

        def fids(batch: Table) -> np.ndarray:
            return batch.columns["fid"].fill_null(0).to_numpy().astype(np.int64)

        def keyed(batch: Table) -> Table:
            others = {name: values for name, values in batch.columns.items() if name != "fid"}
            return replace(batch, columns=others, ids=fids(batch), id_column="fid")

        fid = self.head.columns.get("fid")
        serves = not self.head.id_column and fid is not None and pyarrow.types.is_integer(fid.type)
        return self.map(keyed) if serves and self.ascends(fids) else self


def rebatched(tables: Iterable[Table]) -> Iterator[Table]:
    """The rows of one or more tables in batches of BATCH_ROWS, and the rest. An empty layer gives one empty batch."""
    waiting: list[Table] = []
    for table in tables:
        rows = Table.joined([*waiting, table])
        parts = np.split(np.arange(len(rows)), range(BATCH_ROWS, len(rows), BATCH_ROWS))
        yield from map(rows.take, parts[:-1])
        # The last batch is held back, because the next table may fill it.
        waiting = [rows.take(parts[-1])]
    yield from waiting
