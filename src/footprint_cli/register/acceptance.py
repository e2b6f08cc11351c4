"""The changes that a clerk has accepted, checked against the register that they are for."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.core.settings import ApplySettings
from footprint_cli.errors import FootprintError
from footprint_cli.register.inputs import Buildings, checksums
from footprint_cli.register.kinds import CHANGES, DEMOLISHED, LAYER, MERGED, NEW, SPLIT
from footprint_cli.vector.read import LayerSource, read_table, require_crs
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
    rows: np.ndarray
    """Of the register, or -1 for a new building."""
    others: int
    """The changes that were not accepted."""

    def describe(self, index: int) -> str:
        return f"change {self.table.ids[index]} of {self.name}"


def _values(table: Table, name: str) -> np.ndarray:
    column = table.find(name)
    assert column is not None
    return np.array(column.to_pylist(), object)


def _numbers(source: LayerSource, table: Table, name: str) -> np.ndarray:
    """NaN for null. Some programs save whole numbers as text."""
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


def read_accepted(source: LayerSource, register: Buildings, settings: ApplySettings) -> Accepted:
    is_package = not isinstance(source, MemoryLayer) and Path(source).suffix.lower() == ".gpkg"
    table = read_table(source, settings.changes_layer or (LAYER if is_package else None))
    require_crs(source, table.crs)
    if missing := [name for name in NEEDED if table.find(name) is None]:
        raise FootprintError(f"{source} has no field '{missing[0]}'. Give a layer that `footprint changes` wrote.")
    kinds, is_accepted = _values(table, "change"), _truths(source, table, "accept")
    is_change = np.isin(kinds, CHANGES)
    if ignored := np.count_nonzero(is_accepted & ~is_change):
        log.info("%s accepted rows are no changes, and their buildings stay as they are.", f"{ignored:,}")
    if settings.min_priority:
        is_accepted |= np.nan_to_num(_numbers(source, table, "priority")) >= settings.min_priority
    _check_whole_families(source, table, kinds, is_accepted)
    chosen = np.flatnonzero(is_accepted & is_change)
    if is_change.any() and not len(chosen):
        log.warning("No change is accepted. Set the field `accept` in %s, or give --min-priority.", source)
    table, kinds = table.take(chosen), kinds[chosen]
    rows = _register_rows(source, table, kinds, register)
    # A building that a clerk draws has no value in `current`.
    is_current = np.where(kinds == MERGED, _truths(source, table, "current"), kinds != DEMOLISHED)
    return Accepted(str(source), table, kinds, is_current, rows, int(is_change.sum()) - len(chosen))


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


def _register_rows(source: LayerSource, table: Table, kinds: np.ndarray, register: Buildings) -> np.ndarray:
    row_of = dict(zip(register.table.ids.tolist(), range(len(register.table)), strict=True))
    rows, olds = np.full(len(table), -1), np.flatnonzero(kinds != NEW)
    rows[olds] = [row_of.get(old, -1) for old in _old_ids(source, table.take(olds))]
    is_same = rows[olds] >= 0
    found = olds[is_same]
    is_same[is_same] = (
        np.array(checksums(register.table.geometries[rows[found]]), object) == _values(table, "old_check")[found]
    )
    if not is_same.all():
        raise FootprintError(
            f"Change {table.ids[olds[~is_same][0]]} of {source} is for a building that {register.name} no longer has "
            "as it was. Give the register that was compared, or do not accept that change."
        )
    return rows
