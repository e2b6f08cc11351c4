"""Polygons from any vector file that GDAL reads."""

from pathlib import Path

import geopandas
import numpy as np
import shapely
from pyproj import CRS

from footprint_cli.errors import FootprintError
from footprint_cli.footprints import LAYER
from footprint_cli.grid import Grid


def polygon_parts(geometries: np.ndarray) -> np.ndarray:
    """The valid, flat, single polygons that the geometries hold."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapely.force_2d(geometries))))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def read_polygons(
    path: str | Path, layer: str | None = None, within: Grid | None = None
) -> tuple[np.ndarray, CRS | None]:
    """Read `layer`; by default the file's only layer, or else the one called `buildings`. `within` picks by bounds."""
    try:
        layers = geopandas.list_layers(path).dropna().name.tolist()
        layer = layer or (layers[0] if len(layers) == 1 else LAYER)
        if layer not in layers:
            raise FootprintError(f"{path} has no layer '{layer}'. Choose among: {', '.join(layers) or 'none'}.")
        bounds = None
        if within:
            crs = geopandas.read_file(path, layer=layer, rows=0).crs
            if crs is None:
                raise FootprintError(f"{path} has no CRS. Assign one with ogr2ogr -a_srs.")
            bounds = within.outline(crs).bounds
        frame = geopandas.read_file(path, layer=layer, bbox=bounds, columns=[], on_invalid="fix")
    except RuntimeError as error:
        raise FootprintError(f"Cannot read {path}: {str(error).removeprefix(f'{path}: ').split(';')[0]}") from error
    return polygon_parts(frame.geometry.to_numpy()), frame.crs
