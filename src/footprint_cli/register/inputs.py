"""The two sides of a comparison: the register, and a newer survey of the same ground."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow
import shapely
from pyproj import CRS

from footprint_cli.core.footprints import Footprints
from footprint_cli.evaluation.layer import to_crs
from footprint_cli.pipeline.interior import InteriorStore
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.register.stores import StoredPolygons, StoredTable
from footprint_cli.util.spill_store import SpillStore
from footprint_cli.vector import geopackage
from footprint_cli.vector.coverage import read_coverage
from footprint_cli.vector.read import LayerSource, polygonal, read_batches, read_polygons, require_crs
from footprint_cli.vector.write import Destination

WORLD = shapely.box(-1e8, -1e8, 1e8, 1e8)


def checksums(geometries: np.ndarray) -> list[str]:
    """Checksums of the vertices, which tell whether a feature is still the one compared, in whatever format."""
    # Complex numbers sort by x and then by y.
    corners = (np.unique(shapely.get_coordinates(geometry).view(complex)) for geometry in geometries)
    return [f"{zlib.crc32(points.astype('<c16').tobytes()):08x}" for points in corners]


def read_stored(
    source: LayerSource,
    layer: str | None,
    spill: SpillStore,
    fields: tuple[str, ...] | None = None,
    encoding: str | None = None,
) -> StoredTable:
    table = StoredTable(read_batches(source, layer, fields, encoding=encoding), spill)
    require_crs(source, table.head.crs)
    return table


@dataclass(frozen=True)
class Register:
    name: str
    table: StoredTable
    outlines: StoredPolygons
    """The valid, flat ground that each row covers, in the register's own CRS."""
    ground_plans: StoredPolygons
    """The same on the survey's plane."""

    @classmethod
    def on_plane(cls, name: str, table: StoredTable, plane: CRS | None, spill: SpillStore) -> Self:
        register = cls(name, table, StoredPolygons(spill), StoredPolygons(spill))
        for batch in table:
            outlines = polygonal(batch.geometries)
            register.outlines.add(outlines)
            register.ground_plans.add(to_crs(outlines, batch.crs, plane))
        return register

    @property
    def crs(self) -> CRS | None:
        return self.table.head.crs


@dataclass(frozen=True)
class RoofSurvey:
    """The newer buildings and what is known about them, on a plane in metres."""

    plane: CRS | None
    roofs: StoredPolygons
    ids: np.ndarray | None = None
    """The features' in their layer, if they come from one."""
    scores: np.ndarray | None = None
    """A model's mean probability within each. Buildings without are taken at their word."""
    examined: shapely.Geometry | None = None
    """None if nothing says that any ground was left out."""
    imagery: Mosaic | None = None
    interior: InteriorStore | None = None

    @property
    def extents(self) -> np.ndarray:
        """The box around the roofs, and the examined ground. A layer may have buildings where its imagery ends."""
        extents = np.append(self.roofs.extent, shapely.get_parts(self.examined))
        return extents[~shapely.is_empty(extents)]

    @classmethod
    def of_run(
        cls, pipeline: Pipeline, results: Iterable[Footprints], imagery: Mosaic | None, spill: SpillStore
    ) -> Self:
        """The survey made by a pipeline that keeps the interior, and whose CRS is the plane."""
        roofs = StoredPolygons(spill)
        roofs.add(np.empty(0, object), score=np.empty(0))
        for found in results:
            roofs.add(found.polygons, score=found.columns["score"])
        # They come in the order of the blocks, which are larger on a cluster.
        roofs.number_by_place()
        return cls(pipeline.crs, roofs, None, roofs.columns["score"], pipeline.coverage(), imagery, pipeline.interior)

    @classmethod
    def of_layer(
        cls, source: LayerSource, found: StoredTable, plane: CRS | None, imagery: Mosaic | None, spill: SpillStore
    ) -> Self:
        examined = read_coverage(source, found.head, plane)
        if examined is None:
            examined = _all_but_skipped(source, found.head.name, plane)
        if imagery:
            imaged = imagery.imaged_area(plane)
            examined = imaged if examined is None else examined & imaged
        roofs = StoredPolygons(spill)
        for batch in found:
            polygons = to_crs(polygonal(batch.geometries), batch.crs, plane)
            roofs.add(polygons, id=batch.ids, score=_scores(batch.find("score"), len(batch)))
        scores = roofs.columns["score"]
        are_probabilities = ((scores >= 0) & (scores <= 1)).all() and (scores < 1).any()
        return cls(plane, roofs, roofs.columns["id"], scores if are_probabilities else None, examined, imagery)


def _scores(column: pyarrow.Array | None, count: int) -> np.ndarray:
    if column is None or not pyarrow.types.is_floating(column.type):
        return np.ones(count)
    return np.nan_to_num(column.to_numpy(zero_copy_only=False), nan=1)


def _all_but_skipped(source: LayerSource, layer: str, plane: CRS | None) -> shapely.Geometry | None:
    """The examined area of a layer from a version of `infer` that recorded only what it could not read."""
    if not os.path.isfile(source):
        return None
    is_package = Path(source).suffix.lower() == ".gpkg"
    file, name = Destination(Path(source), layer if is_package else None).skipped_place
    if not (geopackage.is_database(file) and geopackage.has_table(file, name)):
        return None
    return WORLD - shapely.union_all(to_crs(*read_polygons(file, name), plane))
