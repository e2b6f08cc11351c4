"""One building's solids, from its outline and its points."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid, transformer
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.layer import BUILDING_CLASS
from footprint_cli.elevation.measures import MIN_COVER, TALLEST_BUILDING, BuildingHeight, measure_on_map, window_around
from footprint_cli.roof_faces.borders import border_lines
from footprint_cli.roof_faces.partition import MILLIMETRE, Partition, face_of_points, partition, with_patches
from footprint_cli.roof_faces.planes import NO_PLANE, find_planes, heights_at
from footprint_cli.roof_faces.shell import Surface, build_shell, distances, open_edges
from footprint_cli.vector.read import polygon_parts

LOWEST_EAVE = 0.1
GROUND_CLUTTER = 0.5
"""Metres. Lower points within an outline are the ground, and no part of the roof."""
MIN_SHARE_ON_PLANES = 0.3
MIN_COVER_FOR_PLANES = 2 / 3
"""With less, a whole side of the roof may be missing, and the other side's plane would rise on over it."""
FLAT = 2.0
"""Degrees. A flatter face has no aspect."""
FACE_FIELDS = ("area_m2", "slope_deg", "aspect_deg", "surface_m2", "rmse_m")
NO_HINTS = np.empty(0, object)


class Block(NamedTuple):
    """An outline's `ground_m`, `height_m` and `roof_cover`."""

    ground: float
    height: float
    cover: float

    @classmethod
    def of(cls, measured: BuildingHeight | None) -> "Block":
        return cls(measured.ground, measured.height, measured.cover) if measured else cls(math.nan, math.nan, math.nan)


class Solid(NamedTuple):
    lod: str
    origin: np.ndarray
    """The whole metres east and north from which its vertices count."""
    shell: list[Surface]
    faces: Footprints
    """Its roof on the map, with the FACE_FIELDS, in the order of the shell's first surfaces."""
    errors: np.ndarray
    """The metres from each of its points to its shell."""
    fallback: str | None
    """Why it is a block, if more was asked for."""


@dataclass(frozen=True)
class Reconstruction:
    solids: list[Solid]
    """One for each part of the outline that stands above the ground."""
    fallback: str | None
    """Why it, or one of its parts, is a block or has no solid."""

    @property
    def rmse(self) -> float:
        errors = np.concatenate([[], *(solid.errors for solid in self.solids)])
        return round(math.sqrt(np.mean(errors**2)), 3) if len(errors) else math.nan


def points_within(heights: Heights, outline: shapely.Geometry | None, crs: CRS) -> np.ndarray:
    """(N, 3) in `crs`: the points within an outline. If enough are classed as building, only those."""
    grid = heights.grid
    assert grid.crs
    in_cells = grid.to_pixels(np.array([outline]), crs)[0]
    if not (window := window_around(heights, in_cells, margin=0)):
        return np.empty((0, 3))
    points = heights.surface.points(window)
    points = points[shapely.contains_xy(in_cells, *points[:, :2].T)]
    classed = points[points[:, 3] == BUILDING_CLASS]
    if _cells_under(classed) >= MIN_COVER * _cells_under(points):
        points = classed
    x, y = grid.transform @ (points[:, 0], points[:, 1])
    if grid.crs != crs:
        x, y = transformer(grid.crs, crs).transform(x, y)
    return np.column_stack([x, y, points[:, 2]])


def _cells_under(points: np.ndarray) -> int:
    return len(np.unique(np.floor(points[:, :2]) @ [1, 2**26]))


def _on_grid(outline: shapely.Geometry) -> np.ndarray:
    """The outline's parts in whole millimetres. Rings that touch become one, or four walls would share an edge."""
    parts = polygon_parts(shapely.set_precision(polygon_parts(np.array([outline]))[0], MILLIMETRE))[0]
    rings = shapely.get_rings(parts)
    if len(rings) > len(parts) and shapely.STRtree(rings).query(rings, "intersects").shape[1] > len(rings):
        shrunk = shapely.buffer(shapely.set_precision(parts, 0), -5 * MILLIMETRE, join_style="mitre")
        parts = polygon_parts(shapely.set_precision(polygon_parts(shrunk)[0], MILLIMETRE))[0]
    return shapely.set_precision(parts, 0)


def _roof(
    outline: shapely.Polygon, points: np.ndarray, block: Block, hints: np.ndarray
) -> tuple[Partition, list[Surface]] | str:
    """The faces and the shell of one polygon, or the reason why it has none."""
    if block.cover < MIN_COVER_FOR_PLANES:
        return "partly without heights"
    base = block.ground
    found = find_planes(points[points[:, 2] > base + GROUND_CLUTTER], outline.area, hints)
    if not len(found.planes) or np.mean(found.labels != NO_PLANE) < MIN_SHARE_ON_PLANES:
        return "no planes"
    lines = np.append(border_lines(found, outline), shapely.boundary(hints))
    roof = partition(found, outline, lines, base + 2 * LOWEST_EAVE)
    corners, face = shapely.get_coordinates(roof.faces, return_index=True)
    if (heights_at(roof.planes, corners)[np.arange(len(face)), face] < base + LOWEST_EAVE).any():
        return "roof under the ground"
    shell = build_shell(roof, base)
    if len(positions := open_edges(shell)):
        roof = with_patches(roof, outline, positions)
        shell = build_shell(roof, base)
        if len(open_edges(shell)):
            return "not closed"
    return roof, shell


def _face_fields(roof: Partition, points: np.ndarray, errors: np.ndarray, place: Grid) -> dict[str, np.ndarray]:
    """The FACE_FIELDS, in ground metres and from true north. `place` has pixels of one unit of the map."""
    east, north = place.ground_steps
    areas = shapely.area(roof.faces) * abs(east) * abs(north)
    uphill = roof.planes[:, :2] @ [1 / east.conjugate(), 1 / north.conjugate()]
    slopes = np.degrees(np.arctan(abs(uphill)))
    aspects = np.where(slopes >= FLAT, np.degrees(np.arctan2(-uphill.real, -uphill.imag)), np.nan)
    face = face_of_points(roof.faces, points)
    counts = np.bincount(face, minlength=len(areas))
    rmse = np.sqrt(np.bincount(face, errors**2, len(areas)) / np.where(counts, counts, np.nan))
    surfaces = areas * np.hypot(1, abs(uphill))
    values = areas.round(2), slopes.round(1), (aspects % 360).round(1) % 360, surfaces.round(2), rmse.round(3)
    return dict(zip(FACE_FIELDS, values, strict=True))


def reconstruct(
    outline: shapely.Geometry | None, points: np.ndarray, crs: CRS, block: Block, hints: np.ndarray | None
) -> Reconstruction:
    """Model an outline from its points. The CRS is in metres.

    `hints` are its faces as a picture shows them, or NO_HINTS. With None, and where the roof cannot be modelled, the
    solid is its block.
    """
    if outline is None or not GROUND_CLUTTER < block.height <= TALLEST_BUILDING:
        return Reconstruction([], "not above the ground" if block.height <= GROUND_CLUTTER else "no heights")
    origin = np.floor(outline.bounds[:2])
    place = Grid(Affine.translation(*origin), (1, 1), crs)
    points = points - [*origin, 0]
    local_hints = shapely.transform(NO_HINTS if hints is None else hints, lambda positions: positions - origin)
    parts = _on_grid(shapely.transform(outline, lambda positions: positions - origin))
    if not len(parts):
        return Reconstruction([], "too thin")
    solids = []
    for part in parts:
        own = points[shapely.intersects_xy(part, *points[:, :2].T)]
        modelled = None if hints is None else _roof(part, own, block, local_hints)
        if isinstance(modelled, tuple):
            roof, shell = modelled
            lod, fallback = "2.2", None
        else:
            roof = Partition(np.array([part]), np.array([[0, 0, block.ground + block.height]]))
            shell = build_shell(roof, block.ground)
            lod, fallback = "1.2", modelled
        errors = distances(shell, own)
        fields = _face_fields(roof, own, errors, place)
        if lod == "1.2":
            fields |= {name: np.array([np.nan]) for name in ("slope_deg", "aspect_deg", "surface_m2")}
        solids.append(Solid(lod, origin, shell, Footprints(place.to_map(roof.faces), fields, crs), errors, fallback))
    return Reconstruction(solids, _first_fallback(solids))


def reconstruct_building(
    heights: Heights, outline: shapely.Geometry | None, crs: CRS, whole: Block, hints: np.ndarray | None
) -> Reconstruction:
    """Model a building from the heights. Each part of a multipart outline has its own ground and its own height."""
    if shapely.get_num_geometries(outline) < 2:
        return reconstruct(outline, points_within(heights, outline, crs), crs, whole, hints)
    models = [
        reconstruct_building(heights, part, crs, Block.of(measure_on_map(heights, part, crs)), hints)
        for part in shapely.get_parts(outline)
    ]
    return Reconstruction([solid for model in models for solid in model.solids], _first_fallback(models))


def _first_fallback(parts: list[Solid] | list[Reconstruction]) -> str | None:
    return next((part.fallback for part in parts if part.fallback), None)
