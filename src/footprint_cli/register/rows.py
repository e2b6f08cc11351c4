"""The layers of a comparison: every building with what became of it, and the parts that changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow
import shapely

from footprint_cli.register.findings import Findings
from footprint_cli.register.identifiers import is_distinguishing
from footprint_cli.register.inputs import Register, checksums
from footprint_cli.register.kinds import (
    ADDED,
    DEMOLISHED,
    LAYER,
    MERGED,
    MODIFIED,
    NEW,
    NOT_CHECKED,
    PARTS_LAYER,
    REMOVED,
    SPLIT,
    UNCHANGED,
    names_among_changes,
)
from footprint_cli.register.stores import StoredTable
from footprint_cli.util.spill_store import SpillStore
from footprint_cli.vector.batches import BATCH_ROWS, Batches
from footprint_cli.vector.styles import Categorised, Category, Style
from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import MULTI_POLYGON, POLYGON, as_multipolygons

CYAN, RED, ORANGE, VIOLET = (0, 225, 255), (255, 40, 60), (255, 190, 30), (210, 120, 255)
COLOURS = {
    NEW: CYAN,
    DEMOLISHED: RED,
    MODIFIED: ORANGE,
    SPLIT: VIOLET,
    MERGED: VIOLET,
    NOT_CHECKED: (110, 110, 110),
    UNCHANGED: (245, 245, 245),
}
STYLES: dict[str, Style] = {
    LAYER: Categorised("change", tuple(Category(kind, kind.replace("_", " "), rgb) for kind, rgb in COLOURS.items())),
    PARTS_LAYER: Categorised("part", (Category(ADDED, ADDED, CYAN), Category(REMOVED, REMOVED, RED))),
}


@dataclass(frozen=True)
class ChangeLayers:
    changes: Batches
    """In the register's order. New buildings follow, the most urgent first."""
    parts: Batches
    fids: np.ndarray
    """The id of each proposal's row."""

    @classmethod
    def of(
        cls, register: Register, findings: Findings, roof_ids: np.ndarray | None, spill: SpillStore
    ) -> "ChangeLayers":
        rows = _Rows(register, findings, roof_ids)
        changes, parts = (_of_one_type(StoredTable(layer, spill)) for layer in (rows.changes(), rows.parts()))
        return cls(changes, parts, rows.fids)


def _of_one_type(table: StoredTable) -> Batches:
    is_mixed = {code % 1000 for code in table.type_codes} == {POLYGON, MULTI_POLYGON}
    return Batches.of(table).map(lambda batch: replace(batch, wkb=as_multipolygons(batch.wkb)) if is_mixed else batch)


def _in_batches(numbers: np.ndarray) -> list[np.ndarray]:
    return np.array_split(numbers, 1 + len(numbers) // BATCH_ROWS)


def _at(values: np.ndarray | None, rows: np.ndarray, kind: pyarrow.DataType) -> pyarrow.Array:
    """A column of the values at some rows. It is null at row -1, and without values."""
    if values is None:
        return pyarrow.nulls(len(rows), kind)
    return pyarrow.array(_picked(values, rows, 0), kind, mask=rows < 0)


def _picked(values: np.ndarray, rows: np.ndarray, otherwise: object) -> np.ndarray:
    """The values in these rows. Row -1 has `otherwise`, which may be an array with one for each row."""
    picked = np.full(len(rows), otherwise, values.dtype)
    picked[rows >= 0] = values[rows[rows >= 0]]
    return picked


class _Rows:
    """A row of the layer is a row of the register, a proposal, or both. -1 stands for the one that it is not."""

    def __init__(self, register: Register, findings: Findings, roof_ids: np.ndarray | None) -> None:
        self._register = register
        self._findings = findings
        self._roof_ids = roof_ids
        about, count = findings.proposals.columns, len(register.table)
        is_new = about["ground_plan"] < 0
        places = np.where(is_new, count, about["ground_plan"])
        new = np.flatnonzero(is_new)
        new = new[np.lexsort((about["roof"][new], -about["priority"][new]))]
        self._order = np.append(np.argsort(places, kind="stable")[: len(places) - len(new)], new)
        self._places = places[self._order]
        is_extra = is_new[self._order] | (np.diff(self._places, prepend=-1) == 0)
        self.fids = np.zeros(len(places), np.int64)
        self.fids[self._order] = np.minimum(self._places + 1, count) + is_extra.cumsum()

    def changes(self) -> Iterator[Table]:
        table, written = self._register.table, 0
        for rows, batch in table.with_rows():
            is_here = np.isin(self._places, rows)
            unchanged = np.setdiff1d(rows, self._places[is_here])
            old = np.append(unchanged, self._places[is_here])
            proposals = np.append(np.full(len(unchanged), -1), self._order[is_here])
            order = np.argsort(old, kind="stable")
            yield self._changes(batch, rows.searchsorted(old[order]), old[order], proposals[order], written)
            written += len(old)
        for proposals in _in_batches(self._order[self._places == len(table)]):
            none = np.full(len(proposals), -1)
            yield self._changes(table.head, none, none, proposals, written)
            written += len(proposals)

    def _changes(
        self, batch: Table, in_batch: np.ndarray, old: np.ndarray, proposals: np.ndarray, written: int
    ) -> Table:
        findings, about = self._findings, self._findings.proposals.columns
        is_change = proposals >= 0
        standing = np.where(_picked(findings.is_checked, old, False), UNCHANGED, NOT_CHECKED)
        change = _picked(about["change"], proposals, standing)
        with_roof = np.where(change == DEMOLISHED, -1, old)
        roofs = _picked(about["roof"], proposals, -1)
        roofs = np.where(roofs < 0, _picked(findings.best_roofs, with_roof, -1), roofs)
        remarks = _picked(about["remark"], proposals, _picked(findings.remarks, old, None))
        checks = np.full(len(old), None, object)
        checks[is_change & (old >= 0)] = checksums(batch.take(in_batch[is_change & (old >= 0)]).geometries)
        ious = _picked(findings.ious, with_roof, np.nan).astype(float).round(3)
        columns = {
            "change": pyarrow.array(change, pyarrow.string()),
            "current": pyarrow.array(_picked(about["current"], proposals, True)),
            "iou": pyarrow.array(ious, from_pandas=True),
            "old_fid": _at(batch.ids, in_batch, pyarrow.int64()),
            "new_fid": _at(self._roof_ids, roofs, pyarrow.int64()),
            "priority": _at(about["priority"], proposals, pyarrow.int32()),
            "changed_m2": _at(about["area"].round(1), proposals, pyarrow.float64()),
            "accept": pyarrow.array(np.zeros(len(old), bool), mask=~is_change),
            "remark": pyarrow.array(remarks, pyarrow.string()),
            "old_check": pyarrow.array(checks, pyarrow.string()),
        }
        wkb = _picked(batch.wkb, in_batch, None)
        outlines = findings.proposals[proposals[is_change]]
        wkb[is_change] = np.where(shapely.is_missing(outlines), wkb[is_change], shapely.to_wkb(outlines))

        # Of a split building's rows, only the first has its ids.
        is_further = (np.diff(old, prepend=-1) == 0) & (old >= 0)
        metadata = {}
        for field, name in names_among_changes(list(batch.columns)).items():
            is_left_out = is_further & (is_further.any() and field in self._distinguishing_fields)
            columns[name] = batch.columns[field].take(pyarrow.array(in_batch, mask=is_left_out | (old < 0)))
            metadata[name] = batch.field_metadata.get(field, {})
        return Table(wkb, columns, batch.crs, written + 1 + np.arange(len(old)), LAYER, field_metadata=metadata)

    @cached_property
    def _distinguishing_fields(self) -> list[str]:
        table = self._register.table
        return [field for field in table.head.columns if is_distinguishing(table, field)]

    def parts(self) -> Iterator[Table]:
        parts, written = self._findings.parts, 0
        about = parts.columns
        fids = self.fids[about["proposal"]]
        for some in _in_batches(np.lexsort((fids, about["part"] == REMOVED, -about["priority"]))):
            kinds = self._findings.proposals.columns["change"][about["proposal"][some]]
            columns = {
                "part": pyarrow.array(about["part"][some], pyarrow.string()),
                "change": pyarrow.array(kinds, pyarrow.string()),
                "change_fid": pyarrow.array(fids[some]),
                "priority": pyarrow.array(about["priority"][some], pyarrow.int32()),
                "area_m2": pyarrow.array(about["area"][some].round(1)),
            }
            ids = written + 1 + np.arange(len(some))
            yield Table(shapely.to_wkb(parts[some]), columns, self._register.crs, ids, PARTS_LAYER)
            written += len(some)
