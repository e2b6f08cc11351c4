"""The layers of a comparison: every building with what became of it, and the parts that changed."""

from dataclasses import dataclass

import numpy as np
import pyarrow
import shapely
from numpy.typing import ArrayLike

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.alignment.shifts import first_of_each
from footprint_cli.register.comparison import NOT_EXAMINED, RegisterComparison
from footprint_cli.register.identifiers import distinguishing_fields
from footprint_cli.register.inputs import Buildings, checksums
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
from footprint_cli.vector.styles import Categorised, Category, Style
from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import of_one_type

NO_OUTLINE = "no outline"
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
class Result:
    changes: Table
    parts: Table
    shifts: np.ndarray
    """Metres from each row's outline to where the imagery shows it."""


def _nullable(values: np.ndarray, is_null: np.ndarray) -> pyarrow.Array:
    return pyarrow.array(values, mask=is_null)


def _ids_at(ids: np.ndarray | None, rows: np.ndarray) -> pyarrow.Array:
    """Row -1 is null."""
    if ids is None:
        return pyarrow.nulls(len(rows), pyarrow.int64())
    return pyarrow.array(ids, pyarrow.int64()).take(_nullable(rows, rows < 0))


def _standing(register: Buildings, plan_rows: np.ndarray, comparison: RegisterComparison) -> dict[str, np.ndarray]:
    """For each feature of the register, as long as no change is proposed."""
    count, links = len(register.table), comparison.links
    best = first_of_each(links.plans, np.flatnonzero(comparison.is_checked[links.plans]))
    columns = {
        "change": np.full(count, NOT_CHECKED, object),
        "remark": np.full(count, NO_OUTLINE, object),
        "roof": np.full(count, -1),
        "iou": np.full(count, np.nan),
        "shift": np.zeros((count, 2)),
    }
    columns["change"][plan_rows[comparison.is_checked]] = UNCHANGED
    columns["remark"][register.rows] = NOT_EXAMINED
    columns["remark"][plan_rows] = comparison.remarks
    columns["roof"][plan_rows[links.plans[best]]] = links.roofs[best]
    columns["iou"][plan_rows[links.plans[best]]] = links.ious[best]
    columns["shift"][plan_rows] = comparison.alignment.plan_shifts
    return columns


def result_of(
    register: Buildings, plan_rows: np.ndarray, comparison: RegisterComparison, proposed: Footprints, parts: Footprints
) -> Result:
    """`plan_rows` are the register's rows of the comparison's plans. The rows keep its order, and new ones follow."""
    table, about = register.table, proposed.columns
    changed = np.append(plan_rows, -1)[about["plan"]]
    old = np.append(np.setdiff1d(np.arange(len(table)), changed), changed)
    proposal = np.append(np.full(len(old) - len(proposed), -1), np.arange(len(proposed)))
    order = np.argsort(np.where(old < 0, len(table), old), kind="stable")
    old, proposal = old[order], proposal[order]
    is_change, is_old = proposal >= 0, old >= 0

    def of_proposals(name: str, otherwise: ArrayLike) -> np.ndarray:
        return np.where(is_change, np.append(about[name], np.zeros(1, about[name].dtype))[proposal], otherwise)

    standing = {
        name: np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[old]
        for name, values in _standing(register, plan_rows, comparison).items()
    }
    change = of_proposals("change", standing["change"])
    has_roof = is_old & (change != DEMOLISHED)
    roofs = of_proposals("roof", -1)
    roofs = np.where((roofs < 0) & has_roof, standing["roof"], roofs)
    checks = np.full(len(old), None, object)
    checks[is_change & is_old] = checksums(table.geometries[old[is_change & is_old]])
    columns = {
        "change": pyarrow.array(change, pyarrow.string()),
        "current": pyarrow.array(of_proposals("current", True)),
        "iou": _nullable(standing["iou"].round(3), ~has_roof | np.isnan(standing["iou"])),
        "old_fid": _ids_at(table.ids, old),
        "new_fid": _ids_at(comparison.survey.ids, roofs),
        "priority": _nullable(of_proposals("priority", 0).astype(np.int32), ~is_change),
        "changed_m2": _nullable(of_proposals("area", 0).round(1), ~is_change),
        "accept": _nullable(np.zeros(len(old), bool), ~is_change),
        "remark": pyarrow.array(of_proposals("remark", standing["remark"]), pyarrow.string()),
        "old_check": pyarrow.array(checks, pyarrow.string()),
    }
    wkb = np.append(table.wkb, np.array([None]))[old]
    outlines = np.append(proposed.polygons, np.array([None]))[proposal]
    wkb[~shapely.is_missing(outlines)] = shapely.to_wkb(outlines[~shapely.is_missing(outlines)])
    attributes, metadata = _attributes(table, old)
    ids = np.arange(1, len(old) + 1)
    changes = Table(of_one_type(wkb), columns | attributes, table.crs, ids, LAYER, field_metadata=metadata)

    shifts = standing["shift"]
    shifts[~is_old] = comparison.alignment.shifts_at(comparison.alignment.roofs.centres[roofs[~is_old]])
    return Result(
        changes, _parts_table(parts, changes, np.flatnonzero(is_change)[np.argsort(proposal[is_change])]), shifts
    )


def _attributes(table: Table, old: np.ndarray) -> tuple[dict[str, pyarrow.Array], dict[str, dict[bytes, bytes]]]:
    """The register's fields at these rows, with their exact types. Of a building's rows, only the first has its ids."""
    is_further = (np.diff(old, prepend=-1) == 0) & (old >= 0)
    own_to_one = distinguishing_fields(table) if is_further.any() else []
    columns, metadata = {}, {}
    for field, name in names_among_changes(list(table.columns)).items():
        is_null = (old < 0) | (is_further & (field in own_to_one))
        columns[name] = table.columns[field].take(_nullable(old, is_null))
        metadata[name] = table.field_metadata.get(field, {})
    return columns, metadata


def _parts_table(parts: Footprints, changes: Table, rows_of_proposals: np.ndarray) -> Table:
    parts = parts[np.argsort(-parts.columns["priority"], kind="stable")]
    rows = rows_of_proposals[parts.columns["proposal"]]
    columns = {
        "part": pyarrow.array(parts.columns["part"], pyarrow.string()),
        "change": changes.columns["change"].take(rows),
        "change_fid": pyarrow.array(changes.ids[rows]),
        "priority": pyarrow.array(parts.columns["priority"].astype(np.int32)),
        "area_m2": pyarrow.array(parts.columns["area"].round(1)),
    }
    wkb = of_one_type(shapely.to_wkb(parts.polygons))
    return Table(wkb, columns, changes.crs, np.arange(1, len(parts) + 1), PARTS_LAYER)
