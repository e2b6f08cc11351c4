"""The two sides of a comparison: the register, and a newer survey of the same ground."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow
import shapely
from pyproj import CRS

from footprint_cli.evaluation.layer import projected, unscored
from footprint_cli.pipeline.interior import InteriorStore
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.vector import geopackage
from footprint_cli.vector.coverage import read_coverage
from footprint_cli.vector.read import LayerSource, read_polygons, read_table, require_crs, whole_polygons
from footprint_cli.vector.table import Table
from footprint_cli.vector.write import Destination

WORLD = shapely.box(-1e8, -1e8, 1e8, 1e8)


def to_crs(polygons: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Valid polygons stay valid."""
    return projected(unscored(polygons, source), target).polygons


def checksums(geometries: np.ndarray) -> list[str]:
    """They tell whether a feature is still the one that was compared, in whatever format it has been saved since."""
    corners = (np.unique(shapely.get_coordinates(geometry), axis=0) for geometry in geometries)
    return [f"{zlib.crc32(points.astype('<f8').tobytes()):08x}" for points in corners]


@dataclass(frozen=True)
class Buildings:
    """A layer, and the valid, flat ground that those of its `rows` cover that cover any."""

    name: str
    table: Table
    polygons: np.ndarray
    rows: np.ndarray

    @classmethod
    def read(
        cls, source: LayerSource, layer: str | None, fields: tuple[str, ...] | None = None, encoding: str | None = None
    ) -> Self:
        table = read_table(source, layer, fields, encoding=encoding)
        require_crs(source, table.crs)
        return cls(str(source), table, *whole_polygons(table.geometries))

    @property
    def crs(self) -> CRS | None:
        return self.table.crs

    def on(self, plane: CRS | None) -> np.ndarray:
        return to_crs(self.polygons, self.crs, plane)


@dataclass(frozen=True)
class RoofSurvey:
    """The newer buildings and what is known about them, on a plane in metres."""

    plane: CRS | None
    roofs: np.ndarray
    ids: np.ndarray | None = None
    """The features' in their layer, if they come from one."""
    scores: np.ndarray | None = None
    """A model's mean probability within each. Buildings without are taken at their word."""
    examined: shapely.Geometry | None = None
    """None if nothing says that any ground was left out."""
    imagery: Mosaic | None = None
    interior: InteriorStore | None = None

    @classmethod
    def of_layer(cls, source: LayerSource, found: Buildings, plane: CRS | None, imagery: Mosaic | None) -> Self:
        examined = read_coverage(source, found.table, plane)
        if examined is None:
            examined = _all_but_skipped(source, found.table.name, plane)
        if imagery:
            imaged = imagery.imaged_area(plane)
            examined = imaged if examined is None else examined & imaged
        return cls(plane, found.on(plane), found.table.ids[found.rows], _scores(found), examined, imagery)


def _scores(found: Buildings) -> np.ndarray | None:
    column = found.table.find("score")
    if column is None or not pyarrow.types.is_floating(column.type):
        return None
    scores = np.nan_to_num(column.to_numpy(zero_copy_only=False)[found.rows], nan=1)
    are_probabilities = ((scores >= 0) & (scores <= 1)).all() and (scores < 1).any()
    return scores if are_probabilities else None


def _all_but_skipped(source: LayerSource, layer: str, plane: CRS | None) -> shapely.Geometry | None:
    """For a layer from a version of `infer` that recorded only what it could not read."""
    if not os.path.isfile(source):  # noqa: PTH113
        return None
    is_package = Path(source).suffix.lower() == ".gpkg"
    file, name = Destination(Path(source), layer if is_package else None).skipped_place
    if not (geopackage.is_database(file) and geopackage.has_table(file, name)):
        return None
    return WORLD - shapely.union_all(to_crs(*read_polygons(file, name), plane))
