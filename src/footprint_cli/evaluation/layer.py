"""Buildings to score, whichever kind of file they came from."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import reproject
from footprint_cli.evaluation.geometry import anchors, chunked, dissolve
from footprint_cli.vector.read import polygon_parts

COLLINEAR = 0.01


@dataclass(frozen=True)
class ScoredLayer:
    name: str
    buildings: Footprints
    """Their columns are `score`, on tiles also `tile`, and from COCO also `mask` and `crowd`."""
    repairs: Counter[str] = field(default_factory=Counter)
    """How many of the file's `features` were `null`, `invalid`, `3D` or `multipart`."""
    merged: bool = False
    """Whether touching buildings are one polygon, as they are in a mask."""
    staircase: float = 0.0
    """How far a traced outline strays from its wall, in metres or else in the layer's units."""
    extent: shapely.Geometry | None = None
    """Where a mask has data."""
    removed_offset: np.ndarray | None = None
    """How far the buildings lay from the reference's before they were aligned with it."""

    @property
    def polygons(self) -> np.ndarray:
        return self.buildings.polygons


def unscored(polygons: np.ndarray, crs: CRS | None) -> Footprints:
    """Polygons as buildings that all have the score 1."""
    return Footprints(polygons, {"score": np.ones(len(polygons))}, crs)


def in_parts(buildings: Footprints, geometries: np.ndarray) -> Footprints:
    """Replace the buildings' geometries, with a row for each polygon of a multipart one. COCO's masks are dropped."""
    parts, source = polygon_parts(geometries)
    columns = {name: values[source] for name, values in buildings.columns.items() if name != "mask"}
    return Footprints(parts, columns, buildings.crs)


def to_crs(polygons: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Reproject polygons. Valid ones stay valid."""
    moved = chunked(lambda some: reproject(some, source, target), polygons)
    # Reprojection can fold a wall over a vertex that lay exactly on it.
    if source != target and (broken := ~shapely.is_valid(moved) & np.isfinite(shapely.area(moved))).any():
        moved[broken] = shapely.make_valid(moved[broken], method="structure", keep_collapsed=False)
    return moved


def projected(buildings: Footprints, crs: CRS | None) -> Footprints:
    return Footprints(to_crs(buildings.polygons, buildings.crs, crs), buildings.columns, crs)


def clipped(buildings: Footprints, area: shapely.Geometry) -> Footprints:
    """The buildings cut to an area, with a row for each piece."""
    shapely.prepare(area)
    buildings = buildings[shapely.intersects(area, buildings.polygons)]
    crossing = ~shapely.covers(area, buildings.polygons)
    polygons = buildings.polygons.copy()
    nearby = [shapely.clip_by_rect(area, *np.add(polygon.bounds, [-1, -1, 1, 1])) for polygon in polygons[crossing]]
    polygons[crossing] = shapely.intersection(polygons[crossing], shapely.make_valid(np.array(nearby, dtype=object)))
    return in_parts(buildings, polygons)


def dissolved(buildings: Footprints) -> Footprints:
    """Merge touching buildings. The merged score and confidence are their means by area."""
    unions, labels = dissolve(buildings.polygons)
    areas = shapely.area(buildings.polygons) + 1e-12
    first = np.unique(labels, return_index=True)[1]
    columns = buildings[first].columns | {
        name: np.bincount(labels, buildings.columns[name] * areas) / np.bincount(labels, areas)
        for name in ("score", "confidence")
        if name in buildings.columns
    }
    return in_parts(Footprints(unions, columns, buildings.crs), unions)


def middle(polygons: np.ndarray) -> np.ndarray:
    """The (x, y) of a central polygon. A mean would be far off for a layer across the antimeridian."""
    centres = anchors(polygons[~shapely.is_empty(polygons)])
    return centres[np.argsort(centres[:, 0])[len(centres) // 2]]
