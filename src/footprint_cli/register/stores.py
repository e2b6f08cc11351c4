"""Layers that wait on disk while a register is compared or updated."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow
import shapely

from footprint_cli.util.spill_store import SpillStore
from footprint_cli.util.workspace import DRAFTS
from footprint_cli.vector.base_destination import AnyDestination
from footprint_cli.vector.destinations import work_folder_for
from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import type_codes

BOXES_AT_ONCE = 20_000


@contextmanager
def room_to_work(destination: AnyDestination | None) -> Iterator[tuple[Path | None, SpillStore]]:
    """The output's work folder, if it has one, and a store in it."""
    with work_folder_for(destination) as folder, closing(SpillStore(folder and folder / DRAFTS)) as spill:
        yield folder, spill


class StoredTable:
    """The batches of a layer, which can be gone through again and again."""

    def __init__(self, batches: Iterable[Table], spill: SpillStore) -> None:
        self._spill = spill
        self._keys = []
        self._length = 0
        self.type_codes: set[int] = set()
        """Of its geometries."""
        for batch in batches:
            # The copy has no parsed geometries, and no column of it is a view of a longer one.
            self._keys.append(spill.put(pickle.dumps(batch.take(np.arange(len(batch))))))
            self._length += len(batch)
            self.type_codes |= set(type_codes(batch.wkb).tolist()) - {0}
        self.head = next(iter(self)).take(np.empty(0, int))
        """The layer without its rows."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Table]:
        return (pickle.loads(self._spill.get(key)) for key in self._keys)

    def with_rows(self) -> Iterator[tuple[np.ndarray, Table]]:
        """Each batch, after the numbers of its rows in the layer."""
        start = 0
        for batch in self:
            yield start + np.arange(len(batch)), batch
            start += len(batch)

    def column(self, name: str) -> pyarrow.ChunkedArray:
        return pyarrow.chunked_array([batch.columns[name] for batch in self])


class StoredPolygons:
    """Polygons or None, numbered as they are added. Only their rough bounds and their columns stay in memory.

    All are added before any is read.
    """

    def __init__(self, spill: SpillStore) -> None:
        self._spill = spill
        self._added: list[dict[str, np.ndarray]] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, polygons: np.ndarray, **columns: np.ndarray) -> None:
        keys = np.array(self._spill.put_many(shapely.to_wkb(polygons).tolist()), np.int32)
        self._added.append(columns | {"key": keys, "bounds": shapely.bounds(polygons).astype(np.float32)})
        self._length += len(polygons)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate([part.pop(name) for part in self._added]) for name in list(self._added[0])}

    @property
    def bounds(self) -> np.ndarray:
        """(N, 4), and NaN for None."""
        return self.columns["bounds"]

    @property
    def extent(self) -> np.ndarray:
        """An array of the one box around all, or of none."""
        low, high = self.bounds[:, :2], self.bounds[:, 2:]
        if np.isnan(low).all():
            return np.empty(0, object)
        return np.array([shapely.box(*np.nanmin(low, axis=0), *np.nanmax(high, axis=0))])

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        return shapely.from_wkb(np.array(self._spill.get_many(self.columns["key"][numbers].tolist()), object))

    def number_by_place(self) -> None:
        """Number the polygons anew from south to north, so that the order in which they came plays no part."""
        order = np.lexsort(self.bounds.T)
        for name, values in self.columns.items():
            self.columns[name] = values[order]

    def near(self, areas: np.ndarray) -> np.ndarray:
        """The numbers of the polygons whose bounds meet those of any of some areas."""
        tree, found = shapely.STRtree(areas), [np.empty(0, int)]
        for start in range(0, len(self), BOXES_AT_ONCE):
            found.append(start + tree.query(shapely.box(*self.bounds[start : start + BOXES_AT_ONCE].T))[0])
        return np.unique(np.concatenate(found))
