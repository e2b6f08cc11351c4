"""The changes that a clerk has accepted, checked against the register that they are for."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.settings import ApplySettings
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.layer import to_crs
from footprint_cli.register.inputs import checksums
from footprint_cli.register.kinds import CHANGES, DEMOLISHED, KINDS, LAYER, MERGED, NEW, SPLIT
from footprint_cli.register.stores import StoredTable
from footprint_cli.vector import geopackage
from footprint_cli.vector.read import LayerSource, polygonal, read_batches, require_crs
from footprint_cli.vector.table import Table

log = logging.getLogger(__name__)

NEEDED = ("change", "current", "accept", "old_fid", "old_check", "priority")
YES, NO = {"1", "1.0", "true", "t", "yes", "y", "x"}, {"0", "0.0", "false", "f", "no", "n", "", "none", "nan"}


@dataclass(frozen=True)
class Accepted:
    name: str
    table: Table
    kinds: np.ndarray
    is_current: np.ndarray
    outlines: np.ndarray
    """Valid and flat, in the register's CRS, or None."""
    nearby: Table
    """The register's buildings that are changed, or that an outline may touch."""
    rows: np.ndarray
    """Of `nearby`, or -1 for a new building."""
    others: int
    """The changes that were not accepted."""

    def describe(self, index: int) -> str:
        return f"change {self.table.ids[index]} of {self.name}"


def _values(table: Table, name: str) -> np.ndarray:
    column = table.find(name)
    assert column is not None
    return np.array(column.to_pylist(), object)


def _numbers(source: LayerSource, table: Table, name: str) -> np.ndarray:
    """A field's values as numbers, with NaN for null. Some programs save whole numbers as text."""
    try:
        return np.array([np.nan if value in (None, "") else float(value) for value in _values(table, name)])
    except (TypeError, ValueError) as error:
        raise FootprintError(f"The field '{name}' of {source} holds a value that is no number.") from error


def _truths(source: LayerSource, table: Table, name: str) -> np.ndarray:
    """Formats and programs hold a yes as a boolean, a number or text."""
    texts = [str(value).strip().lower() for value in _values(table, name)]
    if unknown := set(texts) - YES - NO:
        raise FootprintError(f"The field '{name}' of {source} holds '{min(unknown)}'. Use true or false, or 1 or 0.")
    return np.array([text in YES for text in texts], bool)


def read_accepted(source: LayerSource, register_name: str, register: StoredTable, settings: ApplySettings) -> Accepted:
    table = _read_changes(source, settings.changes_layer)
    kinds, is_accepted = _values(table, "change"), _truths(source, table, "accept")
    if settings.min_priority:
        is_accepted |= np.nan_to_num(_numbers(source, table, "priority")) >= settings.min_priority
    _check_whole_families(source, table, kinds, is_accepted)
    if len(table) and not is_accepted.any():
        log.warning("No change is accepted. Set the field `accept` in %s, or give --min-priority.", source)
    table, kinds = table.take(np.flatnonzero(is_accepted)), kinds[is_accepted]
    # A building that a clerk draws has no value in `current`.
    is_current = np.where(kinds == MERGED, _truths(source, table, "current"), kinds != DEMOLISHED)
    outlines = to_crs(polygonal(table.geometries), table.crs, register.head.crs)
    olds = np.flatnonzero(kinds != NEW)
    old_ids = _old_ids(source, table.take(olds))
    nearby = _nearby(register, set(old_ids), outlines[is_current])
    rows = np.full(len(table), -1)
    rows[olds] = _rows_as_compared(source, table.take(olds), old_ids, register_name, nearby)
    return Accepted(str(source), table, kinds, is_current, outlines, nearby, rows, int((~is_accepted).sum()))


def _read_changes(source: LayerSource, layer: str | None) -> Table:
    """A layer of changes without the many rows that propose none."""
    file = Path(str(source))
    if file.suffix.lower() == ".gpkg" and geopackage.is_database(file) and geopackage.has_table(file, LAYER):
        layer = layer or LAYER
    changes, ignored = [], 0
    for batch in read_batches(source, layer):
        require_crs(source, batch.crs)
        if missing := [name for name in NEEDED if batch.find(name) is None]:
            raise FootprintError(f"{source} has no field '{missing[0]}'. Give a layer that `footprint changes` wrote.")
        kinds, is_accepted = _values(batch, "change"), _truths(source, batch, "accept")
        is_change = np.isin(kinds, CHANGES)
        is_made_up = ~np.isin(kinds, KINDS) | (is_change & (kinds != NEW) & ~_values(batch, "old_check").astype(bool))
        if len(made_up := batch.ids[is_accepted & is_made_up]):
            raise FootprintError(
                f"Row {made_up[0]} of {source} is accepted, but no change was proposed there. To add a building, set "
                "`change` to 'new'. Make any other edit in the register."
            )
        ignored += int(is_accepted[~is_change].sum())
        changes.append(batch.take(np.flatnonzero(is_change)))
    if ignored:
        log.info("%s accepted rows are no changes, and their buildings stay as they are.", f"{ignored:,}")
    return Table.joined(changes)


def _nearby(register: StoredTable, ids: set[int | float], outlines: np.ndarray) -> Table:
    tree, found = shapely.STRtree(outlines), []
    for batch in register:
        is_nearby = np.array([own in ids for own in batch.ids.tolist()], bool)
        is_nearby[tree.query(batch.geometries)[0]] = True
        found.append(batch.take(np.flatnonzero(is_nearby)))
    return Table.joined(found)


def _check_whole_families(source: LayerSource, table: Table, kinds: np.ndarray, is_accepted: np.ndarray) -> None:
    """Half a split or a merge would lose ground, or cover some twice."""
    splits, merges = np.flatnonzero(kinds == SPLIT), np.flatnonzero(kinds == MERGED)
    old_ids = _numbers(source, table.take(splits), "old_fid")
    is_torn = np.isin(old_ids, old_ids[is_accepted[splits]]) & ~is_accepted[splits]
    inner = shapely.point_on_surface(shapely.make_valid(table.geometries[merges]))
    first, second = merges[shapely.STRtree(inner).query(shapely.make_valid(table.geometries[merges]), "contains")]
    differs = is_accepted[first] != is_accepted[second]
    torn = [*splits[is_torn], *np.where(is_accepted[first], second, first)[differs]]
    if torn:
        raise FootprintError(
            f"Change {table.ids[torn[0]]} of {source} is not accepted, and another row of its {kinds[torn[0]]} "
            "building is. Accept all of those rows, or none."
        )


def _old_ids(source: LayerSource, table: Table) -> list[int | float]:
    """Integers are taken as they are, because a float cannot hold the largest."""
    pairs = zip(_values(table, "old_fid"), _numbers(source, table, "old_fid").tolist(), strict=True)
    return [value if isinstance(value, int) else number for value, number in pairs]


def _rows_as_compared(
    source: LayerSource, changes: Table, old_ids: list[int | float], register_name: str, register: Table
) -> np.ndarray:
    row_of = dict(zip(register.ids.tolist(), range(len(register)), strict=True))
    rows = np.array([row_of.get(old, -1) for old in old_ids], int)
    is_same = rows >= 0
    checks = np.array(checksums(register.geometries[rows[is_same]]), object)
    is_same[is_same] = checks == _values(changes, "old_check")[is_same]
    if not is_same.all():
        raise FootprintError(
            f"Change {changes.ids[~is_same][0]} of {source} is for a building that {register_name} no longer has "
            "as it was. Give the register that was compared, or do not accept that change."
        )
    return rows
