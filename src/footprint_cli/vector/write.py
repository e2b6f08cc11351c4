"""The buildings' output: which format, whether it can be written, and its writer."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import CRS

from footprint_cli.errors import FootprintError, require
from footprint_cli.files import check_output
from footprint_cli.footprints import LAYER, Footprints
from footprint_cli.grid import WGS_84, Grid, parse_crs
from footprint_cli.vector import ogr
from footprint_cli.vector.coco import coco_writer

SUFFIXES = (*ogr.DRIVERS, ".parquet", ".json")


def check_layer_output(path: Path, overwrite: bool, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    require(path.suffix.lower() in suffixes, f"The name of {path} must end in {', '.join(suffixes)}.")
    parts = (".dbf", ".shx", ".prj", ".cpg") if path.suffix.lower() == ".shp" else ()
    for file in (path, *map(path.with_suffix, parts)):
        check_output(file, overwrite)


@dataclass(frozen=True)
class Destination:
    path: Path
    layer: str | None = None
    image: tuple[str, Grid] | None = None
    """The name and the grid of the one image, in whose pixels COCO is written."""
    drafts: Path | None = None
    usual_layer: str = LAYER

    def check(self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None) -> CRS | None:
        """Returns the CRS to write in. A layer with a new name may be added to a GeoPackage without `overwrite`."""
        suffix, crs = self.path.suffix.lower(), parse_crs(dst_crs)
        adds = self.layer and suffix == ".gpkg" and ogr.lacks_layer(self.path, self.layer)
        check_layer_output(self.path, bool(overwrite or adds))
        require(not self.layer or suffix in (".gpkg", ".geojson", ".fgb"), f"A {suffix} file has no layer name.")
        require(
            not self.layer or ogr.is_layer_name(self.layer),
            "A layer's name must start with a letter or a digit, and not with gpkg.",
        )
        require(
            suffix != ".json" or (self.image and not crs),
            "COCO JSON is in the pixels of one image: give one, and no --dst-crs. For GeoJSON, use .geojson.",
        )
        if suffix == ".geojson":
            require(
                not crs or crs.equals(WGS_84, ignore_axis_order=True),
                "GeoJSON is always in WGS 84. Leave out --dst-crs.",
            )
            crs = WGS_84
        if crs and not source_crs:
            raise FootprintError(f"The input has no CRS, so {self.path} cannot be written in {crs.name}.")
        return crs or source_crs

    @property
    def _skipped_place(self) -> tuple[Path, str]:
        """The layer of areas that could not be read: in the output if that holds layers, and else beside it."""
        in_place = self.path.suffix.lower() == ".gpkg"
        return self.path if in_place else self.path.with_name(
            f"{self.path.name}.skipped.gpkg"
        ), f"{self.layer or self.usual_layer}_skipped"

    @property
    def skipped_name(self) -> str:
        return "{}, layer {}".format(*self._skipped_place)

    @contextmanager
    def writer(
        self,
        crs: CRS | None,
        types: dict[str, str],
        made_with: dict[str, object],
        skipped: Callable[[], Footprints] = lambda: Footprints(np.empty(0), {}),
    ) -> Iterator[ogr.Append]:
        """Yield a function that appends buildings. The file appears when it is complete, with the skipped areas."""
        file, layer = self._skipped_place
        with ogr.draft_of(self.path, self.drafts, outdated=layer) as draft:
            with self._appender(draft, crs, types, made_with) as append:
                yield append
            if len(areas := skipped()):
                schema = {"geometry": "Polygon", "properties": {"reason": "str"}}
                with ogr.open_layer(draft.with_name(file.name), file, layer, crs, schema) as append:
                    append(areas)
        if file != self.path and not len(areas):
            file.unlink(missing_ok=True)

    def _appender(
        self, draft: Path, crs: CRS | None, types: dict[str, str], made_with: dict[str, object]
    ) -> AbstractContextManager[ogr.Append]:
        suffix, description = self.path.suffix.lower(), json.dumps(made_with)
        if suffix in ogr.DRIVERS:
            schema = {"geometry": "Polygon", "properties": types}
            return ogr.open_layer(draft, self.path, self.layer or self.usual_layer, crs, schema, description)
        if suffix == ".json":
            assert self.image
            return coco_writer(draft, *self.image, made_with)
        # pyarrow takes a tenth of a second to load.
        from footprint_cli.vector.parquet import parquet_writer

        return parquet_writer(draft, crs, types, description)
