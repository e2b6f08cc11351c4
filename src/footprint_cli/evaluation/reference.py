"""The reference, on a plane where lengths are ground metres, and how other layers are brought to it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.core.grid import Grid, describe_bounds, local_crs
from footprint_cli.core.settings import AS_SAVED, ImagerySettings, ScoringSettings
from footprint_cli.datasets.coco import Coco, read_coco
from footprint_cli.errors import FootprintError, require
from footprint_cli.evaluation.geometry import anchors, dissolve
from footprint_cli.evaluation.inputs import EvaluationInputs
from footprint_cli.evaluation.layer import (
    COLLINEAR,
    ScoredLayer,
    clipped,
    dissolved,
    middle,
    projected,
    to_crs,
    unscored,
)
from footprint_cli.evaluation.offset import aligned
from footprint_cli.evaluation.reading import coco_layer, coco_on_map, read_by_image, read_layer
from footprint_cli.evaluation.shapes import FlatPolygons
from footprint_cli.evaluation.tiles import Tiles, picture
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.raster.listing import raster_paths
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.vector.read import LayerSource, read_area

BOOTSTRAP_BLOCKS = 1024
"""Metrics are summed by spatial block, for the block bootstrap. A block is every square that hashes to its number."""
MIN_TILES_AS_BLOCKS = 20

Backdrop = Callable[[Grid], np.ndarray | None]
"""The imagery's RGB bytes on a grid of the plane."""


@dataclass(frozen=True)
class Reference:
    truth: ScoredLayer
    settings: ScoringSettings
    in_metres: bool
    source_crs: CRS | None = None
    area: shapely.Geometry | None = None
    tiles: Tiles | None = None
    coco: Coco | None = None
    rasters: list[str] = field(default_factory=list)
    reading: ImagerySettings = AS_SAVED
    backdrop: Backdrop = lambda grid: None
    dataset: str = ""
    """The data set's layout, if any. MapAI and RoofOpt have metrics of their own."""

    @property
    def pixel(self) -> float:
        """The length that the papers' pixel stands for."""
        return 0.3 if self.in_metres else 1.0

    @cached_property
    def scored(self) -> ScoredLayer:
        """The reference's buildings that count."""
        return self._trimmed(self.truth)

    @cached_property
    def outlines(self) -> FlatPolygons:
        return FlatPolygons.of(self.scored.polygons, self.truth.staircase or COLLINEAR)

    @cached_property
    def regions(self) -> np.ndarray:
        return dissolve(self.scored.polygons)[0]

    @cached_property
    def block_side(self) -> float:
        if self.tiles and len(self.tiles.sizes) >= MIN_TILES_AS_BLOCKS:
            return self.tiles.pitch
        extent = np.ptp(anchors(self.scored.polygons), axis=0).prod() if len(self.scored.polygons) else 0
        return float(np.clip(np.sqrt(extent / 50), 100 * self.pixel, 1500 * self.pixel))

    def bootstrap_blocks(self, polygons: np.ndarray) -> np.ndarray:
        column, row = (anchors(polygons) // self.block_side).astype(np.int64).T
        return (column + 33 * row) % BOOTSTRAP_BLOCKS

    def read(self, path: LayerSource) -> ScoredLayer:
        """A file of predictions, ready to score."""
        if self.tiles and self.dataset:
            return self.adopt(read_by_image(path, self.settings.layer, self.tiles.names))
        file = read_coco(str(path), self.coco.category if self.coco else None)
        if self.tiles and self.coco:
            if not file:
                raise FootprintError(f"The reference is in pixels, and {path} is not. Give the imagery with --image.")
            return self.adopt(coco_layer(file, self.coco.images))
        rasters = self.rasters
        if not rasters and self.truth.extent is not None:
            # A reference that is a mask places the pixels itself.
            rasters = [self.truth.name]
        return self.adopt(coco_on_map(file, rasters, self.reading) if file else read_layer(path, self.settings.layer))

    def adopt(self, layer: ScoredLayer) -> ScoredLayer:
        plane = self.truth.buildings.crs
        if self.tiles:
            buildings = self.tiles.lay_out(layer.buildings)
        else:
            check_same_kind(layer, self.truth.name, plane)
            buildings = projected(layer.buildings, plane)
            check_overlap(layer, buildings.polygons, self.truth, self.area)
        if self.truth.merged or self.settings.dissolve:
            buildings = dissolved(buildings)
        layer = replace(layer, buildings=buildings)
        if self.settings.align:
            require(not self.tiles, "--align needs a reference on one map, not a data set's or COCO's images.")
            layer = aligned(layer, self.truth.polygons, self.pixel)
        return self._trimmed(layer)

    def _trimmed(self, layer: ScoredLayer) -> ScoredLayer:
        buildings = layer.buildings if self.area is None else clipped(layer.buildings, self.area)
        return replace(layer, buildings=buildings[shapely.area(buildings.polygons) >= self.settings.min_area])


def check_same_kind(layer: ScoredLayer, other_name: str, other_crs: CRS | None) -> None:
    if len(layer.polygons) and (layer.buildings.crs is None) != (other_crs is None):
        lacking, having = (other_name, layer.name) if layer.buildings.crs else (layer.name, other_name)
        raise FootprintError(f"{having} has a CRS and {lacking} has none. Assign one with ogr2ogr -a_srs.")


def check_overlap(
    layer: ScoredLayer, on_plane: np.ndarray, other: ScoredLayer, area: shapely.Geometry | None = None
) -> None:
    """Refuse a layer whose extent meets neither `other` nor `area`, which are on the plane.

    The message gives both extents in the layer's own CRS.
    """
    others = other.polygons if area is None or area.is_empty else np.append(other.polygons, area)
    if not (len(on_plane) and len(others)):
        return
    first, second = shapely.total_bounds(on_plane), shapely.total_bounds(others)
    if np.isfinite(first).all() and (first[:2] <= second[2:]).all() and (second[:2] <= first[2:]).all():
        return
    own, there = map(describe_bounds, (layer.polygons, to_crs(others, other.buildings.crs, layer.buildings.crs)))
    crs = f" in {layer.buildings.crs.name}" if layer.buildings.crs else ""
    raise FootprintError(f"The layers do not overlap{crs}: {layer.name} spans {own}, and {other.name} spans {there}.")


def plane_of(name: str, polygons: np.ndarray, crs: CRS | None) -> CRS | None:
    """A projection in ground metres around the polygons."""
    if crs is None or shapely.is_empty(polygons).all():
        return crs
    if (plane := local_crs(middle(polygons), crs)) is None:
        raise FootprintError(f"The coordinates of {name} are no place on Earth in its CRS ({crs.name}).")
    return plane


def read_reference(inputs: EvaluationInputs, settings: ScoringSettings, predictions: list[LayerSource]) -> Reference:
    """The reference layer and the area to score. The predictions tell pixels from the map, and place an empty one."""
    path, aoi, reading = inputs.truth, inputs.where.aoi, inputs.reading
    assert path
    file = read_coco(str(path))
    rasters = raster_paths(inputs.where.image) if inputs.where.image else []
    if file and not file.images:
        raise FootprintError(f"{path} lists no images, so it cannot be a reference. Give a COCO annotation file.")
    if file and all(read_coco(str(other), file.category) for other in predictions):
        require(not aoi, "--aoi cannot be used between COCO files, which are in pixels.")
        return _on_tiles(file, settings, rasters, reading)
    truth = coco_on_map(file, rasters, reading) if file else read_layer(path, settings.truth_layer, scored=False)
    crs, around = truth.buildings.crs, truth
    if not len(truth.polygons) and crs:
        files = [other for other in predictions if not isinstance(other, str) or os.path.isfile(other)]
        layers = [read_layer(other, settings.layer) for other in files if not read_coco(str(other))]
        around = next((layer for layer in layers if len(layer.polygons) and layer.buildings.crs), truth)
    plane = plane_of(around.name, around.polygons, around.buildings.crs)

    areas = []
    imagery = open_imagery(rasters, None, reading, inputs.focus) if rasters else None
    if imagery:
        with imagery:
            if plane:
                imagery.check_georeferencing()
            areas.append(imagery.imaged_area(plane))
    if truth.extent is not None:
        areas.append(to_crs(np.array([truth.extent]), crs, plane)[0])
    if aoi:
        limits = ScoredLayer(str(aoi), unscored(*read_area(aoi, crs)))
        check_same_kind(limits, truth.name, crs)
        areas.append(shapely.union_all(projected(limits.buildings, plane).polygons))
    truth = replace(truth, buildings=projected(truth.buildings, plane))
    area = shapely.intersection_all(areas) if areas else None
    if area is not None and area.is_empty:
        raise FootprintError("No ground is left to score: the area of interest, the imagery and the mask do not meet.")
    if area is not None:
        check_overlap(ScoredLayer("the area to score", unscored(np.array([area]), plane)), np.array([area]), truth)
    backdrop = partial(_shown, imagery)
    return Reference(truth, settings, plane is not None, crs, area, rasters=rasters, reading=reading, backdrop=backdrop)


def _on_tiles(file: Coco, settings: ScoringSettings, rasters: list[str], reading: ImagerySettings) -> Reference:
    sizes = np.array([(image.width, image.height) for image in file.images])
    tiles = Tiles(sizes, np.ones(len(sizes)), [str(image.id) for image in file.images])
    truth = coco_layer(file, file.images)
    by_name = {Path(raster).stem: raster for raster in rasters}

    def backdrop(grid: Grid) -> np.ndarray | None:
        tile, view = tiles.view(grid)
        if not (raster := by_name.get(Path(file.images[tile].file_name).stem)):
            return None
        with Mosaic(raster, None, reading) as image:
            return picture(image.read, view)

    truth = replace(truth, buildings=tiles.lay_out(truth.buildings))
    return Reference(truth, settings, False, tiles=tiles, coco=file, backdrop=backdrop)


def _shown(imagery: Mosaic | None, grid: Grid) -> np.ndarray | None:
    if imagery is None:
        return None
    with imagery:
        return imagery.on_grid(grid).read(grid.window).pixels
