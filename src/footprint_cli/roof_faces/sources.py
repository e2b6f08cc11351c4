"""Where a run's roofs come from: heights alone, or a model's view of the imagery, which heights then correct."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import reproject
from footprint_cli.elevation.heights import Heights
from footprint_cli.elevation.measures import BuildingHeight, measure_on_map
from footprint_cli.elevation.squares import batches_by_square
from footprint_cli.roof_faces.crops import RoofCrop, RoofCropSource
from footprint_cli.roof_faces.finder import ROOFS_PER_BATCH, RoofFinder
from footprint_cli.roof_faces.reconstruction import FACE_FIELDS, NO_HINTS, Block, Reconstruction, reconstruct_building
from footprint_cli.roof_faces.trimming import own_faces

BUILDINGS_PER_TASK = 32
NARROWEST_REMAINDER = 2.0
MODELLED_TYPES = dict.fromkeys(FACE_FIELDS, "float") | {"fallback": "str"}
NO_FACES = Footprints(np.empty(0, object), {})


@dataclass(frozen=True)
class Roof:
    label: object
    """The building's id, or the picture's name."""
    faces: Footprints
    height: BuildingHeight | None = None
    model: Reconstruction | None = None


@dataclass(frozen=True)
class RoofSource:
    tasks: Iterator[Callable[[], list[Roof | None]]]
    """Several threads call these. None is a building that the imagery does not show."""
    count: int
    label: tuple[str, str]
    """The field's name and type."""
    face_types: dict[str, str]


def _modelled(heights: Heights, crs: CRS, label: object, outline: shapely.Geometry | None, hints: np.ndarray) -> Roof:
    measured = measure_on_map(heights, outline, crs)
    model = reconstruct_building(heights, outline, crs, Block.of(measured), hints)
    parts = [
        replace(one.faces, columns=one.faces.columns | {"fallback": np.full(len(one.faces), one.fallback, object)})
        for one in model.solids
    ]
    return Roof(label, Footprints.joined(parts) if parts else NO_FACES, measured, model)


def roofs_in_heights(heights: Heights, buildings: Footprints, label_type: str, crs: CRS) -> RoofSource:
    """The roofs of buildings that have a `building_id`, in a metric CRS."""
    corners = shapely.bounds(heights.grid.to_pixels(buildings.polygons, buildings.crs))[:, :2]

    def work(batch: Footprints) -> list[Roof | None]:
        rows = zip(batch.columns["building_id"], reproject(batch.polygons, batch.crs, crs), strict=True)
        return [_modelled(heights, crs, label, outline, NO_HINTS) for label, outline in rows]

    tasks = (partial(work, buildings[rows]) for rows in batches_by_square(corners, heights.side, BUILDINGS_PER_TASK))
    return RoofSource(tasks, len(buildings), ("building_id", label_type), MODELLED_TYPES)


@dataclass(frozen=True)
class RoofsInImagery:
    finder: RoofFinder
    crs: CRS | None
    """With heights, a metric one."""
    heights: Heights | None
    keeps_outlines: bool
    """Whether the faces end at the building's walls, as those of a solid do, and not at its eaves."""

    def source(self, crops: RoofCropSource) -> RoofSource:
        types = {"score": "float"}
        if self.crs:
            types |= MODELLED_TYPES if self.heights else {"area_m2": "float"}
        readers = crops.readers
        starts = range(0, len(readers), ROOFS_PER_BATCH)
        tasks = (partial(self._work, readers[first : first + ROOFS_PER_BATCH]) for first in starts)
        return RoofSource(tasks, len(readers), crops.label, types)

    def _work(self, readers: list[Callable[[], RoofCrop | None]]) -> list[Roof | None]:
        crops = [crop for read in readers if (crop := read())]
        found = self.finder([crop.pixels for crop in crops]) if crops else []
        return [*map(self._roof, crops, found), *[None] * (len(readers) - len(crops))]

    def _roof(self, crop: RoofCrop, faces: Footprints) -> Roof:
        if crop.building:
            faces = own_faces(faces, crop.building, crop.neighbours, NARROWEST_REMAINDER / crop.grid.resolution)
        columns = dict(faces.columns)
        if self.crs:
            across, down = crop.grid.ground_steps
            columns["area_m2"] = (shapely.area(faces.polygons) * abs((across.conjugate() * down).imag)).round(2)
        seen = Footprints(crop.grid.to_map(faces.polygons, self.crs), columns, self.crs)
        if not (self.heights and self.crs and len(seen)):
            return Roof(crop.label, seen)
        outline = crop.building if self.keeps_outlines and crop.building else shapely.union_all(faces.polygons)
        (outline,) = crop.grid.to_map(np.array([outline]), self.crs)
        roof = _modelled(self.heights, self.crs, crop.label, outline, seen.polygons)
        # A solid has only the faces that the heights gave.
        return roof if self.keeps_outlines else replace(roof, faces=_corrected(seen, roof))


def _corrected(seen: Footprints, roof: Roof) -> Footprints:
    """The faces from the heights, each with the score of the face that it was seen as. Else those that were seen."""
    assert roof.model
    if all(solid.fallback for solid in roof.model.solids):
        unknown = {name: np.full(len(seen), np.nan) for name in FACE_FIELDS}
        reasons = np.full(len(seen), roof.model.fallback, object)
        return replace(seen, columns=unknown | seen.columns | {"fallback": reasons})
    nearest = shapely.STRtree(seen.polygons).nearest(shapely.point_on_surface(roof.faces.polygons))
    return replace(roof.faces, columns=roof.faces.columns | {"score": seen.columns["score"][nearest]})
