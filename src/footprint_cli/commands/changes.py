"""`footprint changes`: a building register, updated from a newer layer."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pyarrow
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import ChangeSettings, ImagerySettings
from footprint_cli.core.window import Window
from footprint_cli.errors import require
from footprint_cli.evaluation.layer import ScoredLayer, clipped, projected, unscored
from footprint_cli.evaluation.reference import check_overlap, plane_of
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.fill import is_blank
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.register.linking import DEMOLISHED, KINDS, NEW, NOT_CHECKED, UNCHANGED, Links, link
from footprint_cli.vector.read import read_table, require_crs, whole_polygons
from footprint_cli.vector.table import Table
from footprint_cli.vector.wkb import of_one_type
from footprint_cli.vector.write import Destination, check_layer_output, check_spares_layers

LAYER = "changes"
MIN_IMAGED_SHARE = 0.98


@dataclass(frozen=True)
class ChangeSummary:
    """`split` counts the new parts, and `merged` the old ones."""

    output: str
    unchanged: int
    modified: int
    split: int
    merged: int
    new: int
    demolished: int
    not_checked: int


@dataclass(frozen=True)
class _Version:
    """A layer with one row a feature. `solid` are the features that have an area, repaired, with their `row`."""

    path: str
    table: Table
    solid: Footprints

    @classmethod
    def of(cls, path: str | Path, table: Table) -> "_Version":
        require_crs(path, table.crs)
        wholes, rows = whole_polygons(table.geometries)
        return cls(str(path), table, Footprints(wholes, {"row": rows}, table.crs))


def changes(
    old: str | Path,
    new: str | Path,
    output: str | Path,
    *,
    image: str | Path | None = None,
    src_crs: str | None = None,
    shift: float = ChangeSettings.shift,
    min_iou: float = ChangeSettings.min_iou,
    min_change: float = ChangeSettings.min_change,
    old_layer: str | None = None,
    new_layer: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> ChangeSummary:
    """Write the layer `changes`: every old and new building, what became of it, and the old attributes."""
    output, settings = Path(output), ChangeSettings(shift, min_iou, min_change)
    check_spares_layers(output, [LAYER], [(old, old_layer), (new, new_layer)])
    check_layer_output(output, overwrite, suffixes=(".gpkg",))
    require(image or not src_crs, "--src-crs is the CRS of --image, which is missing.")
    before = _Version.of(old, read_table(old, old_layer, encoding=encoding))
    after = _Version.of(new, read_table(new, new_layer, fields=()))
    around = before if len(before.solid) else after
    plane = plane_of(around.path, around.solid.polygons, around.solid.crs)
    olds, news = projected(before.solid, plane), projected(after.solid, plane)
    with bounded_gdal_cache(), Mosaic(image, None, ImagerySettings(src_crs)) if image else nullcontext() as imagery:
        if imagery:
            imagery.check_georeferencing()
        area = imagery.imaged_area(plane) if imagery else None
        check_overlap(ScoredLayer(before.path, before.solid), olds.polygons, ScoredLayer(after.path, news), area)
        links = link(olds.polygons, news.polygons, settings)
        checked = np.ones(len(olds), bool)
        if imagery:
            checked = _share_within(olds, area) >= MIN_IMAGED_SHARE
            doubtful = np.setdiff1d(np.flatnonzero(checked), links.old[links.kind == UNCHANGED])
            checked[doubtful] = ~_on_blank_pixels(olds.polygons[doubtful], imagery, plane)

    rows = _rows(before, after, links, checked)
    Destination(output).write_tables([rows], overwrite)
    counts = Counter(rows.columns["change"].to_pylist())
    return ChangeSummary(str(output), *(counts[kind] for kind in KINDS))


def _share_within(buildings: Footprints, area: shapely.Geometry) -> np.ndarray:
    inside = clipped(Footprints(buildings.polygons, {"index": np.arange(len(buildings))}), area)
    return np.bincount(inside.columns["index"], shapely.area(inside.polygons), len(buildings)) / shapely.area(
        buildings.polygons
    )


def _on_blank_pixels(polygons: np.ndarray, image: Mosaic, plane: CRS | None) -> np.ndarray:
    """Buildings of which a quarter is solid black or white."""
    blank = np.zeros(len(polygons), bool)
    for index, bounds in enumerate(shapely.bounds(image.grid.to_pixels(polygons, plane))):
        left, top, right, bottom = bounds.astype(int).tolist()
        tile = image.read(Window(top, left, bottom + 1, right + 1))
        flat = is_blank(tile.pixels) & tile.valid
        blank[index] = cv2.erode(flat.view(np.uint8), np.ones((3, 3), np.uint8)).mean() > 0.25
    return blank


def _take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row -1 is None."""
    return np.append(values.astype(object), np.full(1, None))[rows]


def _rows(before: _Version, after: _Version, links: Links, checked: np.ndarray) -> Table:
    """A row for each link, and one for each building without any. The `current` rows are the updated register."""
    old_rows, new_rows = before.solid.columns["row"], after.solid.columns["row"]
    # What is linked with a building that the imagery cuts is a cut view of it, and no news.
    kept = np.flatnonzero(checked[links.old])
    kept = kept[np.argsort(-links.iou[kept], kind="stable")]
    old_alone = np.setdiff1d(np.arange(len(before.table)), old_rows[links.old[kept]])
    new_alone = np.setdiff1d(np.arange(len(new_rows)), links.new)
    gone = np.isin(old_alone, old_rows[checked])

    old = np.concatenate([old_rows[links.old[kept]], old_alone, np.full(len(new_alone), -1)])
    new = np.concatenate([links.new[kept], np.full(len(old_alone), -1), new_alone])
    change = np.concatenate([links.kind[kept], np.where(gone, DEMOLISHED, NOT_CHECKED), np.full(len(new_alone), NEW)])
    # Of the links to one new building, the best carries its outline.
    carries = np.isin(np.arange(len(new)), np.unique(new, return_index=True)[1]) & (new >= 0)
    renewed = carries & (change != UNCHANGED)
    outlines = projected(unscored(after.solid.polygons[new[renewed]], after.solid.crs), before.solid.crs).polygons
    geometries = _take(before.table.wkb, old)
    geometries[renewed] = shapely.to_wkb(outlines)
    columns = {
        "change": pyarrow.array(change.tolist(), pyarrow.string()),
        "current": pyarrow.array(carries | (change == NOT_CHECKED)),
        "iou": pyarrow.array([*links.iou[kept].round(3), *[None] * (len(old) - len(kept))], pyarrow.float64()),
        "old_fid": pyarrow.array(_take(before.table.ids, old), pyarrow.int64()),
        "new_fid": pyarrow.array(_take(after.table.ids[new_rows], new), pyarrow.int64()),
    }
    rows = Table(of_one_type(geometries), columns, before.table.crs, np.arange(len(old)), LAYER)
    order = np.argsort(np.where(old < 0, len(before.table), old), kind="stable")
    return _with_old_fields(rows, before.table, old).take(order)


def _with_old_fields(rows: Table, old: Table, old_rows: np.ndarray) -> Table:
    """Add the old fields at these rows, with their exact types; row -1 is null. A name that is taken gains `old_`."""
    columns, metadata = dict(rows.columns), {}
    taken = {*columns, "fid", "geom"}
    for old_name, values in old.columns.items():
        name = old_name
        while name.lower() in taken:
            name = f"old_{name}"
        taken.add(name.lower())
        columns[name] = values.take(pyarrow.array(old_rows, mask=old_rows < 0))
        metadata[name] = old.field_metadata.get(old_name, {})
    return replace(rows, columns=columns, field_metadata=metadata)
