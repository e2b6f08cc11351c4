"""A register with the accepted changes. Every other feature keeps its geometry, its attributes and its id."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.compute
import shapely
from scipy.spatial import KDTree

from footprint_cli.errors import FootprintError, counted, require
from footprint_cli.evaluation.alignment.differences import combine
from footprint_cli.evaluation.geometry import chunked
from footprint_cli.register.acceptance import Accepted
from footprint_cli.register.fitting import NO_OVERLAP, cut_to_fit, without_spikes
from footprint_cli.register.identifiers import id_fields, numbered, repeats
from footprint_cli.register.kinds import MERGED, OWN_FIELDS, SPLIT, names_among_changes
from footprint_cli.register.stores import StoredTable
from footprint_cli.vector.read import polygonal
from footprint_cli.vector.table import TIME_TEXT, Table
from footprint_cli.vector.wkb import MULTI_POLYGON, MULTI_SURFACE, POLYGON, as_multipolygons

log = logging.getLogger(__name__)

MIN_SHARE_LEFT = 0.5
"""Of an outline, once its neighbours are cut from it. With less, it is a building that the register already has."""
SHAPEFILE_NAME = 10
"""The characters to which a Shapefile cuts a field's name."""


def updated_register(name: str, register: StoredTable, accepted: Accepted, id_field: str | None) -> Iterator[Table]:
    """The register with the accepted changes, in batches.

    Changed buildings keep their places in the layer. New ones, and a split's further parts, follow.
    """
    nearby, current = accepted.nearby, np.flatnonzero(accepted.is_current)
    rows = accepted.rows[current]
    is_added = rows < 0
    is_added[np.setdiff1d(np.arange(len(rows)), np.unique(rows, return_index=True)[1])] = True
    if len(twice := current[is_added & (rows >= 0) & (accepted.kinds[current] != SPLIT)]):
        raise FootprintError(f"The building of {accepted.describe(twice[0])} has another accepted change too.")
    gone = nearby.ids[np.setdiff1d(accepted.rows[accepted.rows >= 0], rows)]
    outlines = _as_in_register(_fitted(name, accepted, current), register)
    redrawn = dict(zip(nearby.ids[rows[~is_added]].tolist(), outlines[~is_added], strict=True))
    _warn_of_edits(nearby.take(rows[~is_added]), accepted.table.take(current[~is_added]))

    highest_id = 0
    for batch in register:
        highest_id = batch.ids.max(initial=highest_id)
        kept = batch.take(np.flatnonzero(~np.isin(batch.ids, gone)))
        yield replace(kept, wkb=np.array(list(map(redrawn.get, kept.ids.tolist(), kept.wkb)), object))
    entered = accepted.table.take(current[is_added])
    columns = dict(_entered(entered, nearby, accepted.name))
    added = replace(nearby, wkb=outlines[is_added], columns=columns, ids=highest_id + 1 + np.arange(len(entered)))
    yield _with_unique_ids(added, register, gone, id_field)


def _warn_of_edits(old: Table, reviewed: Table) -> None:
    """Either may have been edited since the comparison, and the register is the one to trust."""
    for field, name in names_among_changes(list(old.columns)).items():
        own, values = old.columns[field], reviewed.find(name)
        if values is None or values.type != own.type:
            continue
        if old.is_marked(field, TIME_TEXT):
            # GDAL gives a time as its file has it, with or without milliseconds.
            own, values = (pyarrow.compute.replace_substring(times, ".000", "") for times in (own, values))
        if not values.equals(own):
            log.warning("Some changed buildings have another '%s' among the changes. The register's stays.", field)


def _fitted(register_name: str, accepted: Accepted, current: np.ndarray) -> np.ndarray:
    """The accepted outlines, fitted to their neighbours.

    A clerk may have redrawn an outline, and the register may have gained a neighbour. Overlaps that it had stay.
    """
    drawn = accepted.outlines[current]
    if len(empty := current[shapely.is_missing(drawn)]):
        raise FootprintError(f"There is no outline in {accepted.describe(empty[0])}.")
    standing = polygonal(accepted.nearby.geometries)
    before = np.append(np.where(shapely.is_missing(standing), shapely.Polygon(), standing), shapely.Polygon())
    own = before[accepted.rows[current]]
    absorbed = before[accepted.rows[(accepted.kinds == MERGED) & ~accepted.is_current]]
    owners, members = shapely.STRtree(shapely.point_on_surface(absorbed)).query(drawn, "contains")
    own = combine(shapely.union, own, owners, absorbed[members])

    gained = polygonal(chunked(shapely.difference, drawn, own))
    retained = polygonal(chunked(shapely.intersection, drawn, own))
    untouched = np.delete(standing, accepted.rows[accepted.rows >= 0])
    free = cut_to_fit(gained, shapely.STRtree(np.append(untouched, retained)), np.full(len(drawn), -1))
    lost = np.nan_to_num(shapely.area(gained)) - np.nan_to_num(shapely.area(free))
    cut = np.flatnonzero(lost > NO_OVERLAP * shapely.area(drawn))
    if len(buried := current[lost > (1 - MIN_SHARE_LEFT) * shapely.area(drawn)]):
        raise FootprintError(
            f"Most of {accepted.describe(buried[0])} lies on other buildings of {register_name}. "
            "Has it been applied already? Redraw it, or do not accept it."
        )
    if len(cut):
        log.info("Cut %s back to a neighbour's wall.", counted(len(cut), "outline"))
        overlaps = shapely.difference(
            gained[cut], np.where(shapely.is_missing(free[cut]), shapely.Polygon(), free[cut])
        )
        drawn[cut] = without_spikes(shapely.difference(drawn[cut], overlaps))
    return drawn


def _as_in_register(outlines: np.ndarray, register: StoredTable) -> np.ndarray:
    """WKB that is multipart if all of the register is, and has Z or M if all of it has."""
    extras, kinds = np.divmod(list(register.type_codes or [POLYGON]), 1000)
    has_m, has_z = (flags.all() for flags in np.divmod(extras, 2))
    if has_z and len(outlines):
        outlines = shapely.transform(shapely.force_3d(outlines), lambda xyz: _raised(xyz, register), include_z=True)
    if has_m:
        # shapely can add M only through text.
        texts = (re.sub(r"(?<=\d)(?=[,)])", " 0", text) for text in shapely.to_wkt(outlines, rounding_precision=-1))
        outlines = shapely.from_wkt([text.replace(" (", "M (" if has_z else " M (", 1) for text in texts])
    wkb = shapely.to_wkb(outlines, flavor="iso")
    return as_multipolygons(wkb) if np.isin(kinds, (MULTI_POLYGON, MULTI_SURFACE)).all() else wkb


def _raised(points: np.ndarray, register: StoredTable) -> np.ndarray:
    """(N, 3) points with the Z of the register's nearest vertex."""
    raised, least = points.copy(), np.full(len(points), np.inf)
    for batch in register:
        vertices = shapely.get_coordinates(batch.geometries, include_z=True)
        distances, nearest = KDTree(vertices[:, :2]).query(points[:, :2])
        is_nearer = distances < least
        raised[is_nearer, 2] = vertices[nearest[is_nearer], 2]
        least[is_nearer] = distances[is_nearer]
    return raised


def _entered(added: Table, register: Table, source: str) -> Iterator[tuple[str, pyarrow.Array]]:
    """Each of the register's fields, with what a clerk has entered for the added buildings, in that field's type."""
    names = names_among_changes(list(register.columns))
    filled = {name.lower(): values for name, values in added.columns.items() if values.null_count < len(values)}
    cut_names = [name[:SHAPEFILE_NAME].lower() for name in (*OWN_FIELDS, *names.values())]
    for field, name in names.items():
        kind, key = register.columns[field].type, name.lower()
        if added.find(name) is None:
            key = key[:SHAPEFILE_NAME]
            # GDAL tells names that are cut alike apart by their last two characters.
            is_ambiguous = cut_names.count(key) > 1 and any(other[:-2] == key[:-2] for other in filled)
            require(not is_ambiguous, f"{source} has several fields that were cut to '{key}'. Review in a GeoPackage.")
        try:
            yield field, filled[key].cast(kind) if key in filled else pyarrow.nulls(len(added), kind)
        except pyarrow.ArrowException as error:
            raise FootprintError(f"The field '{name}' of {source} holds a value that is no {kind}.") from error


def _with_unique_ids(added: Table, register: StoredTable, gone: np.ndarray, id_field: str | None) -> Table:
    """The added rows, with identifiers that the register does not use.

    `gone` are the feature ids of the buildings that are removed, whose values may be used again.
    """
    unique = id_fields(register)
    if id_field:
        field = next((name for name in added.columns if name.lower() == id_field.lower()), "")
        require(field, f"The register has no field '{id_field}'. Choose among: {', '.join(added.columns) or 'none'}.")
        values = numbered(field, added.columns[field], register.column(field))
        added = replace(added, columns=added.columns | {field: values})
        unique.append(field)
    for field in unique:
        values = added.columns[field]
        kept = (batch.columns[field].filter(~np.isin(batch.ids, gone)).drop_null() for batch in register)
        if repeats(values) or any(pyarrow.compute.is_in(some, values).true_count for some in kept):
            raise FootprintError(f"An added building has the '{field}' of another. Change it, or leave it empty.")
        if values.null_count:
            log.info("Added %s without a '%s'. --id-field gives one.", counted(values.null_count, "building"), field)
    return added
