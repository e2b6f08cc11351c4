"""The roofs of a run, each ready to show to a model: cut from imagery by its building, or a picture of its own."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import geometry_mask

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import ImagerySettings, RoofSettings
from footprint_cli.core.window import Window
from footprint_cli.elevation.files import Place, layer_place
from footprint_cli.errors import FootprintError, require, without_secrets
from footprint_cli.pipeline.scene import image_place
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.roof_faces.framing import MARGIN
from footprint_cli.vector.read import LayerSource, polygon_parts, read_table, require_crs
from footprint_cli.vector.table import Table

COARSEST = 0.25
MIN_PLAIN_SIDE, MAX_SIDE = 48, 8192
MAX_PICTURE_METRES = 150
EAVES = 0.3
MIN_IMAGED_SHARE = 0.9
STRIP = 2048


@dataclass(frozen=True)
class RoofCrop:
    pixels: np.ndarray
    grid: Grid
    label: object
    """The building's id, or the picture's name."""
    building: shapely.Polygon | None = None
    neighbours: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """In the crop's pixels, like the building."""


@dataclass(frozen=True)
class RoofCropSource:
    readers: list[Callable[[], RoofCrop | None]]
    """None is a building that the imagery does not show. Several threads call these."""
    label: tuple[str, str]
    """The field's name and type."""
    place: Place


def _check_resolution(image: Mosaic) -> None:
    image.check_georeferencing()
    if (size := image.groups[-1].grid.resolution) > 1.05 * COARSEST:
        raise FootprintError(
            f"{image.groups[-1].sheets[0].path} has pixels of {size:.3g} m, too coarse to show roof faces. "
            f"They need {COARSEST:g} m or finer, and are best at 0.1 m."
        )


def _ids(table: Table, path: LayerSource, id_field: str | None) -> tuple[np.ndarray, str]:
    if not id_field or id_field.lower() == table.id_column.lower():
        return table.ids, "int"
    if (values := table.find(id_field)) is None:
        raise FootprintError(f"{path} has no field '{id_field}'.")
    if pyarrow.types.is_integer(values.type) or pyarrow.types.is_floating(values.type):
        with suppress(pyarrow.ArrowInvalid):
            return np.array(values.cast(pyarrow.int64()).to_pylist(), object), "int"
    return np.array([None if value is None else str(value) for value in values.to_pylist()], object), "str"


def read_buildings(settings: RoofSettings, encoding: str | None) -> tuple[Footprints, str]:
    """The settings' layer with each feature's `building_id`, and the type of that field."""
    path, id_field = settings.buildings, settings.id_field
    assert path
    table = read_table(path, settings.buildings_layer, (id_field.lower(),) if id_field else (), encoding=encoding)
    if len(table):
        require_crs(path, table.crs)
    ids, id_type = _ids(table, path, id_field)
    return Footprints(table.geometries, {"building_id": ids.astype(object)}, table.crs), id_type


def extent_of_buildings(settings: RoofSettings, encoding: str | None) -> tuple[shapely.Geometry, CRS | None]:
    """The area to open of a tile service."""
    buildings, _ = read_buildings(settings, encoding)
    polygons = polygon_parts(buildings.polygons)[0]
    require(len(polygons), f"{settings.buildings} holds no buildings, so it gives no area of the tile service.")
    return shapely.box(*shapely.total_bounds(polygons)), buildings.crs


def building_crops(image: Mosaic, resolution: float, settings: RoofSettings, encoding: str | None) -> RoofCropSource:
    """A crop around each of the settings' buildings that lies on the imagery."""
    _check_resolution(image)
    image.fit_to(max(image.source_grid.resolution, image.groups[-1].grid.resolution / 3, resolution))
    grid = image.grid
    buildings, id_type = read_buildings(settings, encoding)
    ids = buildings.columns["building_id"]
    in_pixels = grid.to_pixels(buildings.polygons, buildings.crs)
    in_pixels[~np.isfinite(shapely.bounds(in_pixels).reshape(-1, 4)).all(axis=1)] = None
    polygons, source = polygon_parts(in_pixels)
    index, bounds = shapely.STRtree(polygons), shapely.bounds(polygons).reshape(-1, 4)
    shown = np.unique(index.query(image.sheet_outlines(), "intersects")[1])
    if len(buildings) and not len(shown):
        raise FootprintError(f"No building of {settings.buildings} lies on the imagery. Check the CRS of both.")

    def read(number: int) -> RoofCrop | None:
        low, high = bounds[number].reshape(2, 2)
        margin = MARGIN * (high - low).max() + EAVES / image.resolution
        window = Window(*np.rint([*(low - margin)[::-1], *(high + margin)[::-1]]).astype(int).tolist())
        if max(window.shape) > MAX_SIDE:
            return None
        others = np.setdiff1d(index.query(shapely.box(*(low - margin), *(high + margin))), number)
        moved = shapely.transform(polygons[[number, *others]], lambda points: points - (window.left, window.top))
        tile = image.read(window)
        if not tile.valid.all():
            inside = geometry_mask(moved[:1], window.shape, Affine.identity(), all_touched=True, invert=True)
            if tile.valid[inside].mean() < MIN_IMAGED_SHARE:
                return None
        return RoofCrop(tile.pixels, grid.cropped(window), ids[source[number]], moved[0], moved[1:])

    # Neighbours are read one after another, while their pixels and heights are still at hand.
    order = shown[np.lexsort((bounds[shown, 0], bounds[shown, 1] // STRIP))]
    return RoofCropSource(
        [partial(read, number) for number in order.tolist()], ("building_id", id_type), image_place(image)
    )


def _opened(path: str, settings: ImagerySettings) -> Mosaic:
    image, whole_scene = Mosaic(path, None, settings), False
    sheet = image.sheets[0]
    if sheet.needs_warping or not sheet.grid.transform.is_identity:
        _check_resolution(image)
        image.fit_to(image.source_grid.resolution)
        whole_scene = max(image.grid.shape) * image.resolution > MAX_PICTURE_METRES
    elif max(image.grid.shape) < MIN_PLAIN_SIDE:
        raise FootprintError(f"{path} is under {MIN_PLAIN_SIDE} pixels long, too coarse to show roof faces.")
    if whole_scene or max(image.grid.shape) > MAX_SIDE:
        raise FootprintError(f"{path} is too large to be a picture of one roof. Give its buildings with --buildings.")
    return image


def picture_crops(paths: list[str], settings: ImagerySettings) -> RoofCropSource:
    """Each picture as one roof's crop."""
    images = [_opened(path, settings) for path in paths]
    crs: CRS | None = images[0].crs
    if odd := [image for image in images if bool(image.crs) != bool(crs)]:
        raise FootprintError(
            f"Only one of {paths[0]} and {odd[0].sheets[0].path} is georeferenced. Run each kind by itself."
        )
    public = list(map(without_secrets, paths))
    names = [Path(path).name for path in public]

    def read(image: Mosaic, name: str) -> RoofCrop:
        with image:
            return RoofCrop(image.read(image.grid.window).pixels, image.grid, name)

    labelled = zip(images, names if len(set(names)) == len(names) else public, strict=True)
    place = layer_place("the imagery", np.array([image.grid.outline(crs) for image in images]), crs)
    return RoofCropSource([partial(read, *pair) for pair in labelled], ("image", "str"), place)
