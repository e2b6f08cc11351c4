"""Polygons from any vector file that GDAL reads."""

import warnings
from collections import Counter
from pathlib import Path

import geopandas
import numpy as np
import pyogrio
import shapely
from pyproj import CRS

from footprint_cli.errors import FootprintError
from footprint_cli.footprints import LAYER
from footprint_cli.grid import Grid

FAULTS = {
    "null": "without geometry (skipped)",
    "invalid": "invalid (repaired)",
    "3D": "3D (flattened)",
    "multipart": "multipart (split)",
}


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid, flat, single polygons that the geometries hold, and the index of the geometry that each is from."""
    parts, source = geometries.copy(), np.arange(len(geometries))
    raised = shapely.has_z(parts)
    parts[raised] = shapely.force_2d(parts[raised])
    broken = ~shapely.is_valid(parts)
    parts[broken] = shapely.make_valid(parts[broken], method="structure", keep_collapsed=False)
    # Only collections are taken apart, because get_parts copies what it is given.
    while (several := shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        pieces, whole = shapely.get_parts(parts[several], return_index=True)
        parts, source = np.append(parts[~several], pieces), np.append(source[~several], source[several][whole])
    kept = np.flatnonzero((shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts))
    kept = kept[np.argsort(source[kept], kind="stable")]
    return parts[kept], source[kept]


def count_faults(geometries: np.ndarray) -> Counter[str]:
    """How many `features` there are, and how many have each of the FAULTS."""
    null = shapely.is_missing(geometries) | shapely.is_empty(geometries)
    flags = {
        "null": null,
        "invalid": ~null & (~shapely.is_valid(geometries) | (shapely.get_dimensions(geometries) < 2)),
        "3D": shapely.has_z(geometries),
        "multipart": shapely.get_num_geometries(geometries) > 1,
    }
    return Counter({fault: int(flag.sum()) for fault, flag in flags.items()} | {"features": len(geometries)})


def describe_faults(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[fault]:,} {text}" for fault, text in FAULTS.items() if counts[fault])


def choose_layer(path: str | Path, layer: str | None) -> str:
    """By default the file's only layer, or else the one called `buildings`."""
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    except RuntimeError as error:
        raise unreadable(path, error) from error
    layer = layer or (layers[0] if len(layers) == 1 else LAYER)
    if layer not in layers:
        raise FootprintError(f"{path} has no layer '{layer}'. Choose among: {', '.join(layers) or 'none'}.")
    return layer


def read_frame(
    path: str | Path, layer: str | None = None, fields: tuple[str, ...] = (), within: Grid | None = None
) -> geopandas.GeoDataFrame:
    """The geometries, with those of the lower-case `fields` that the layer has. `within` picks by bounds."""
    if Path(path).suffix.lower() == ".parquet":
        return _read_parquet(path, fields, within)
    layer = choose_layer(path, layer)
    try:
        # GDAL warns of open rings, which on_invalid closes.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            info = pyogrio.read_info(path, layer=layer)
            if within and bool(within.crs) != bool(info["crs"]):
                raise FootprintError(f"Only one of {path} and the image has a CRS. See --src-crs, or ogr2ogr -a_srs.")
            bounds = within.outline(info["crs"] and CRS(info["crs"])).bounds if within else None
            columns = [name for name in info["fields"] if name.lower() in fields]
            return geopandas.read_file(
                path, layer=layer, bbox=bounds, columns=columns, fid_as_index=True, on_invalid="fix"
            )
    except RuntimeError as error:
        raise unreadable(path, error) from error


def _read_parquet(path: str | Path, fields: tuple[str, ...], within: Grid | None) -> geopandas.GeoDataFrame:
    try:
        frame = geopandas.read_parquet(path).reset_index(drop=True)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from error
    frame = frame[[*(name for name in frame if name.lower() in fields), frame.geometry.name]]
    return frame[frame.intersects(within.outline(frame.crs))] if within else frame


def require_crs(path: str | Path, crs: CRS | None) -> None:
    if crs is None:
        raise FootprintError(f"{path} has no CRS. Assign one with ogr2ogr -a_srs.")


def read_polygons(
    path: str | Path, layer: str | None = None, within: Grid | None = None
) -> tuple[np.ndarray, CRS | None]:
    frame = read_frame(path, layer, within=within)
    return polygon_parts(frame.geometry.to_numpy())[0], frame.crs


def unreadable(path: str | Path, error: Exception) -> FootprintError:
    return FootprintError(f"Cannot read {path}: {str(error).removeprefix(f'{path}: ').split(';')[0].rstrip('.')}.")
