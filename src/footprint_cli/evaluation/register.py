"""`footprint changes`: a building register, updated from a newer layer."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import cv2
import fiona
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.errors import require
from footprint_cli.evaluation.changes import DEMOLISHED, KINDS, NEW, NOT_CHECKED, UNCHANGED, Links, link
from footprint_cli.evaluation.layer import Layer, clipped, projected, unscored
from footprint_cli.evaluation.reference import check_overlap, plane_of
from footprint_cli.footprints import Footprints
from footprint_cli.imagery.image import Image
from footprint_cli.imagery.raster import bounded_gdal_cache
from footprint_cli.settings import ChangeSettings, ImagerySettings
from footprint_cli.vector.ogr import write_layers
from footprint_cli.vector.read import choose_layer, polygon_parts, read_frame, require_crs
from footprint_cli.vector.write import check_layer_output
from footprint_cli.window import Window

MIN_IMAGED_SHARE = 0.98
BLANK = 6
"""A collar that is not declared as nodata is this near to black or white."""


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
    geometries: np.ndarray
    ids: np.ndarray
    solid: Footprints

    @classmethod
    def read(cls, path: str | Path, layer: str | None) -> "_Version":
        frame = read_frame(path, layer)
        require_crs(path, frame.crs)
        geometries = frame.geometry.to_numpy()
        parts, source = polygon_parts(geometries)
        rows, starts, counts = np.unique(source, return_index=True, return_counts=True)
        wholes = parts[starts]
        for index in np.flatnonzero(counts > 1):
            wholes[index] = shapely.union_all(parts[starts[index] : starts[index] + counts[index]])
        return cls(str(path), geometries, frame.index.to_numpy(), Footprints(wholes, {"row": rows}, frame.crs))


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
    overwrite: bool = False,
) -> ChangeSummary:
    """Write the layer `changes`: every old and new building, what became of it, and the old attributes."""
    output, settings = Path(output), ChangeSettings(shift, min_iou, min_change)
    check_layer_output(output, overwrite, suffixes=(".gpkg",))
    require(
        Path(old).suffix.lower() != ".parquet", "The register must be in a format with typed fields, such as .gpkg."
    )
    require(image or not src_crs, "--src-crs is the CRS of --image, which is missing.")
    before, after = _Version.read(old, old_layer), _Version.read(new, new_layer)
    around = before if len(before.solid) else after
    plane = plane_of(around.path, around.solid.polygons, around.solid.crs)
    olds, news = projected(before.solid, plane), projected(after.solid, plane)
    with bounded_gdal_cache(), Image(image, None, ImagerySettings(src_crs)) if image else nullcontext() as imagery:
        if imagery:
            imagery.check_georeferencing()
        area = imagery.imaged_area(plane) if imagery else None
        check_overlap(Layer(before.path, before.solid), olds.polygons, Layer(after.path, news), area)
        links = link(olds.polygons, news.polygons, settings)
        checked = np.ones(len(olds), bool)
        if imagery:
            checked = _share_within(olds, area) >= MIN_IMAGED_SHARE
            doubtful = np.setdiff1d(np.flatnonzero(checked), links.old[links.kind == UNCHANGED])
            checked[doubtful] = ~_on_blank_pixels(olds.polygons[doubtful], imagery, plane)

    rows = _rows(before, after, links, checked)
    attributes, types = _attributes(old, old_layer, rows.columns.pop("old_row"), taken=set(rows.columns))
    types = {"change": "str", "current": "bool", "iou": "float", "old_fid": "int", "new_fid": "int"} | types
    write_layers(output, {"changes": Footprints(rows.polygons, rows.columns | attributes, rows.crs)}, types)
    counts = Counter(rows.columns["change"].tolist())
    return ChangeSummary(str(output), *(counts[kind] for kind in KINDS))


def _share_within(buildings: Footprints, area: shapely.Geometry) -> np.ndarray:
    inside = clipped(Footprints(buildings.polygons, {"index": np.arange(len(buildings))}), area)
    return np.bincount(inside.columns["index"], shapely.area(inside.polygons), len(buildings)) / shapely.area(
        buildings.polygons
    )


def _on_blank_pixels(polygons: np.ndarray, image: Image, plane: CRS | None) -> np.ndarray:
    """Buildings of which a quarter is solid black or white."""
    blank = np.zeros(len(polygons), bool)
    for index, bounds in enumerate(shapely.bounds(image.grid.to_pixels(polygons, plane))):
        left, top, right, bottom = bounds.astype(int).tolist()
        tile = image.read(Window(top, left, bottom + 1, right + 1))
        flat = ((tile.pixels.max(axis=2) <= BLANK) | (tile.pixels.min(axis=2) >= 255 - BLANK)) & tile.valid
        blank[index] = cv2.erode(flat.view(np.uint8), np.ones((3, 3), np.uint8)).mean() > 0.25
    return blank


def _take(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Row -1 is None."""
    return np.append(values.astype(object), np.full(1, None))[rows]


def _rows(before: _Version, after: _Version, links: Links, checked: np.ndarray) -> Footprints:
    """A row for each link, and one for each building without any. The `current` rows are the updated register."""
    old_rows, new_rows = before.solid.columns["row"], after.solid.columns["row"]
    # What is linked with a building that the imagery cuts is a cut view of it, and no news.
    kept = np.flatnonzero(checked[links.old])
    kept = kept[np.argsort(-links.iou[kept], kind="stable")]
    old_alone = np.setdiff1d(np.arange(len(before.geometries)), old_rows[links.old[kept]])
    new_alone = np.setdiff1d(np.arange(len(new_rows)), links.new)
    gone = np.isin(old_alone, old_rows[checked])

    old = np.concatenate([old_rows[links.old[kept]], old_alone, np.full(len(new_alone), -1)])
    new = np.concatenate([links.new[kept], np.full(len(old_alone), -1), new_alone])
    change = np.concatenate([links.kind[kept], np.where(gone, DEMOLISHED, NOT_CHECKED), np.full(len(new_alone), NEW)])
    # Of the links to one new building, the best carries its outline.
    carries = np.isin(np.arange(len(new)), np.unique(new, return_index=True)[1]) & (new >= 0)
    renewed = carries & (change != UNCHANGED)
    geometries = _take(before.geometries, old)
    geometries[renewed] = projected(
        unscored(after.solid.polygons[new[renewed]], after.solid.crs), before.solid.crs
    ).polygons
    columns = {
        "change": change.astype(object),
        "current": carries | (change == NOT_CHECKED),
        "iou": np.append(links.iou[kept].round(3).astype(object), [None] * (len(old) - len(kept))),
        "old_fid": _take(before.ids, old),
        "new_fid": _take(after.ids[new_rows], new),
        "old_row": old,
    }
    return Footprints(geometries, columns, before.solid.crs)[
        np.argsort(np.where(old < 0, len(before.ids), old), kind="stable")
    ]


def _attributes(
    path: str | Path, layer: str | None, rows: np.ndarray, taken: set[str]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The old fields at these rows, with their exact types; row -1 is null. A name that is taken gains `old_`."""
    with fiona.open(path, layer=choose_layer(path, layer), ignore_geometry=True) as source:
        types = source.schema["properties"]
        table = np.full((len(source) + 1, len(types)), None, object)
        for row, feature in enumerate(source):
            for column, value in enumerate(feature.properties.values()):
                table[row, column] = value
    names, taken = [], taken | {"fid", "geom"}
    for name in types:
        while name.lower() in taken:
            name = f"old_{name}"
        taken.add(name.lower())
        names.append(name)
    return dict(zip(names, table[rows].T, strict=True)), dict(zip(names, types.values(), strict=True))
