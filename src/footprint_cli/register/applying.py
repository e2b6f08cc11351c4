"""A register with the accepted changes. Every other feature keeps its geometry, its attributes and its id."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow
import shapely

from footprint_cli.errors import FootprintError, require
from footprint_cli.evaluation.alignment.differences import combine
from footprint_cli.evaluation.geometry import chunked
from footprint_cli.register.acceptance import Accepted
from footprint_cli.register.fitting import NO_OVERLAP, cut_to_fit, polygonal, without_spikes
from footprint_cli.register.identifiers import id_fields, numbered, repeats
from footprint_cli.register.inputs import Buildings, to_crs
from footprint_cli.register.kinds import MERGED, SPLIT, names_among_changes
from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import MULTI_POLYGON, type_codes

log = logging.getLogger(__name__)

MIN_SHARE_LEFT = 0.5
"""Of an outline, once its neighbours are cut from it. With less, it is a building that the register already has."""


def updated_register(register: Buildings, accepted: Accepted, id_field: str | None) -> Table:
    """Changed buildings keep their places in the layer. New ones, and a split's further parts, follow."""
    old, current = register.table, np.flatnonzero(accepted.is_current)
    rows = accepted.rows[current]
    is_added = rows < 0
    is_added[np.setdiff1d(np.arange(len(rows)), np.unique(rows, return_index=True)[1])] = True
    if len(twice := current[is_added & (rows >= 0) & (accepted.kinds[current] != SPLIT)]):
        raise FootprintError(f"The building of {accepted.describe(twice[0])} has another accepted change too.")
    gone = np.setdiff1d(accepted.rows, rows)
    kept = np.setdiff1d(np.arange(len(old)), gone)

    outlines = _as_in_register(_fitted(register, accepted, current), register)
    wkb = old.wkb.copy()
    wkb[rows[~is_added]] = outlines[~is_added]
    _warn_of_edits(old.take(rows[~is_added]), accepted.table.take(current[~is_added]))
    added = accepted.table.take(current[is_added])
    ids = np.append(old.ids[kept], old.ids.max(initial=0) + 1 + np.arange(len(added)))
    columns = {
        field: pyarrow.concat_arrays(
            [old.columns[field].take(kept), _entered(added, name, old.columns[field], accepted)]
        )
        for field, name in names_among_changes(list(old.columns)).items()
    }
    updated = replace(old, wkb=np.append(wkb[kept], outlines[is_added]), columns=columns, ids=ids)
    return _with_unique_ids(updated, old, len(added), id_field)


def _warn_of_edits(old: Table, reviewed: Table) -> None:
    """Either may have been edited since the comparison, and the register is the one to trust."""
    for field, name in names_among_changes(list(old.columns)).items():
        values = reviewed.find(name)
        if values is not None and values.type == old.columns[field].type and not values.equals(old.columns[field]):
            log.warning("Some changed buildings have another '%s' among the changes. The register's stays.", field)


def _fitted(register: Buildings, accepted: Accepted, current: np.ndarray) -> np.ndarray:
    """A clerk may have redrawn an outline, and the register may have gained a neighbour. Overlaps that it had stay."""
    drawn = to_crs(polygonal(accepted.table.geometries[current]), accepted.table.crs, register.crs)
    if len(empty := current[shapely.is_missing(drawn)]):
        raise FootprintError(f"There is no outline in {accepted.describe(empty[0])}.")
    before = np.full(len(register.table) + 1, shapely.Polygon(), object)
    before[register.rows] = register.polygons
    own = before[accepted.rows[current]]
    absorbed = before[accepted.rows[(accepted.kinds == MERGED) & ~accepted.is_current]]
    owners, members = shapely.STRtree(shapely.point_on_surface(absorbed)).query(drawn, "contains")
    own = combine(shapely.union, own, owners, absorbed[members])

    gained = polygonal(chunked(shapely.difference, drawn, own))
    retained = polygonal(chunked(shapely.intersection, drawn, own))
    untouched = register.polygons[~np.isin(register.rows, accepted.rows)]
    free = cut_to_fit(gained, shapely.STRtree(np.append(untouched, retained)), np.full(len(drawn), -1))
    lost = np.nan_to_num(shapely.area(gained)) - np.nan_to_num(shapely.area(free))
    cut = np.flatnonzero(lost > NO_OVERLAP * shapely.area(drawn))
    if len(buried := current[lost > (1 - MIN_SHARE_LEFT) * shapely.area(drawn)]):
        raise FootprintError(
            f"Most of {accepted.describe(buried[0])} lies on other buildings of {register.name}. "
            "Has it been applied already? Redraw it, or do not accept it."
        )
    if len(cut):
        log.info("%s outlines were cut back to their neighbours' walls.", f"{len(cut):,}")
        overlaps = shapely.difference(
            gained[cut], np.where(shapely.is_missing(free[cut]), shapely.Polygon(), free[cut])
        )
        drawn[cut] = without_spikes(shapely.difference(drawn[cut], overlaps))
    return drawn


def _as_in_register(outlines: np.ndarray, register: Buildings) -> np.ndarray:
    """WKB that is multipart if all of the register is. With Z, a vertex gets that of the register's nearest."""
    codes = type_codes(register.table.wkb)
    codes = codes[codes > 0]
    if len(outlines) and len(codes) and (codes // 1000 % 2 == 1).all():
        from scipy.spatial import KDTree

        known = shapely.get_coordinates(register.table.geometries, include_z=True)
        tree = KDTree(known[:, :2])
        outlines = shapely.transform(
            shapely.force_3d(outlines),
            lambda points: np.column_stack([points[:, :2], known[tree.query(points[:, :2])[1], 2]]),
            include_z=True,
        )
    if len(codes) and (codes % 1000 == MULTI_POLYGON).all():
        parts, owners = shapely.get_parts(outlines, return_index=True)
        outlines = shapely.multipolygons(parts, indices=owners) if len(parts) else outlines
    return shapely.to_wkb(outlines, flavor="iso")


def _entered(added: Table, name: str, like: pyarrow.Array, accepted: Accepted) -> pyarrow.Array:
    """What a clerk has entered for the added buildings, in the type of the register's field."""
    values = added.find(name)
    if values is None or values.null_count == len(values):
        return pyarrow.nulls(len(added), like.type)
    try:
        return values.cast(like.type)
    except pyarrow.ArrowException as error:
        raise FootprintError(f"The field '{name}' of {accepted.name} holds a value that is no {like.type}.") from error


def _with_unique_ids(updated: Table, old: Table, added: int, id_field: str | None) -> Table:
    unique = id_fields(old)
    if id_field:
        field = next((name for name in old.columns if name.lower() == id_field.lower()), "")
        require(field, f"The register has no field '{id_field}'. Choose among: {', '.join(old.columns) or 'none'}.")
        values = numbered(field, updated.columns[field], old.columns[field], len(updated) - added)
        updated = replace(updated, columns=updated.columns | {field: values})
        unique.append(field)
    for field in unique:
        values = updated.columns[field]
        if repeats(values) > repeats(old.columns[field]):
            raise FootprintError(f"An added building has the '{field}' of another. Change it, or leave it empty.")
        if empty := values[len(values) - added :].null_count:
            log.info("%s added buildings have no '%s'. --id-field numbers them.", f"{empty:,}", field)
    return updated
