"""A user's layer with more fields: in its own file or table, or in a copy in another file."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.grid import is_wgs_84
from footprint_cli.core.inputs import STANDARD_OUTPUT, AnyOutput
from footprint_cli.errors import FootprintError
from footprint_cli.util.files import is_same_file, staged
from footprint_cli.vector import geojson, geopackage, parquet, shapefile
from footprint_cli.vector.batches import Batches
from footprint_cli.vector.conversion import write_drafts
from footprint_cli.vector.coverage import copy_coverage
from footprint_cli.vector.ogr import writing
from footprint_cli.vector.read import LayerSource, read_table
from footprint_cli.vector.table import Table
from footprint_cli.vector.write import TABLE_SUFFIXES, Destination, check_layer_output, turn_to_write


def _dbf_files(path: Path) -> list[Path]:
    return shapefile.existing_parts(path, (".dbf",))


class LayerEdit(Protocol):
    """A layer that was read as `table`, and is later written with more fields. Nothing else about it changes."""

    table: Table

    def write(self, fields: dict[str, np.ndarray]) -> None:
        """Write a number, or NaN for null, for each feature. Fields of the same names, in any case, are replaced."""


def open_edit(
    source: LayerSource, layer: str | None, encoding: str | None, output: AnyOutput, overwrite: bool
) -> LayerEdit | None:
    """Check the output, which may be the source itself, and read the layer.

    It returns None for standard output and for another table, which take the layer as they would any other.
    """
    if isinstance(output, Path) and output != STANDARD_OUTPUT:
        return _FileEdit(source, layer, encoding, output, overwrite)
    if isinstance(source, DatabaseTable) and isinstance(output, DatabaseTable):
        from footprint_cli.vector.postgis.editing import TableEdit
        from footprint_cli.vector.postgis.identity import is_same_table

        # As in a GeoPackage, an output that names no table means the one that is read.
        read = source.with_layer(layer)
        output = output if output.table else replace(output, schema=read.schema, table=read.table)
        if is_same_table(read, output):
            return TableEdit(replace(output, geometry_column=read.geometry_column), overwrite)
    return None


class _FileEdit:
    """An edit of the layer's own file, or a copy in any format."""

    def __init__(
        self, source: LayerSource, layer: str | None, encoding: str | None, output: Path, overwrite: bool
    ) -> None:
        check_layer_output(output, overwrite, TABLE_SUFFIXES)
        self._source = Path(source)
        self._output = output
        self._overwrite = overwrite
        self._suffix = output.suffix.lower()
        self._in_place = is_same_file(self._source, output)
        self._stamps = self._stamp_files()
        # In place the other fields are never decoded, so not even an unknown encoding can harm them.
        needs_fields = not self._in_place or self._suffix == ".fgb"
        self.table = read_table(source, layer, None if needs_fields else (), encoding=encoding)
        if not self._in_place:
            Destination(output).check(overwrite, self.table.crs, None)

    def write(self, fields: dict[str, np.ndarray]) -> None:
        if self._in_place and self._suffix == ".gpkg":
            geopackage.set_fields(self._output, self.table.name, self.table.ids, fields)
        elif self._in_place:
            self._replace_in_place(fields)
        elif self._keeps_its_format():
            with Destination(self._output).draft([self.table.name], self._overwrite) as draft, writing(self._output):
                self._copy_with_fields(draft, fields)
                if self._suffix == ".shp":
                    self._copy_shapes(draft)
                copy_coverage(self.table, draft, self._output)
        else:
            Destination(self._output).write_tables([self.table.with_columns(fields)], self._overwrite)

    def _stamp_files(self) -> list[tuple[int, int]]:
        files = shapefile.existing_parts(self._source) if self._source.suffix.lower() == ".shp" else [self._source]
        return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if os.path.isfile(file)]

    def _keeps_its_format(self) -> bool:
        """Whether the output can be an edited copy of the source's own file."""
        if self._source.suffix.lower() != self._suffix or not self._stamps:
            return False
        if self._suffix == ".geojson":
            return bool(self.table.crs and is_wgs_84(self.table.crs.to_2d()))
        return self._suffix == ".parquet" or (self._suffix == ".shp" and bool(_dbf_files(self._source)))

    def _replace_in_place(self, fields: dict[str, np.ndarray]) -> None:
        """Swap in one edited file atomically. Of a Shapefile, that is the .dbf."""
        targets = _dbf_files(self._output) if self._suffix == ".shp" else [self._output]
        if not targets:
            raise FootprintError(f"{self._output} has no .dbf file to take a field. Choose another output.")
        target = targets[0]
        with turn_to_write(self._output), staged(target) as file, writing(self._output):
            draft = file.with_suffix(self._suffix)
            self._copy_with_fields(draft, fields)
            draft.with_suffix(target.suffix.lower()).rename(file)

    def _copy_with_fields(self, draft: Path, fields: dict[str, np.ndarray]) -> None:
        self._check_unchanged()
        match self._suffix:
            case ".shp":
                dbf = _dbf_files(self._source)[0]
                shapefile.copy_with_fields(dbf, draft.with_suffix(".dbf"), self.table.ids, fields)
            case ".geojson":
                geojson.copy_with_fields(self._source, draft, fields)
                self._check_order(draft, fields)
            case ".parquet":
                parquet.copy_with_fields(self._source, draft, fields)
            case _:
                write_drafts([Batches.of(self.table.with_columns(fields))], draft, self._output)
        self._check_unchanged()

    def _check_order(self, draft: Path, fields: dict[str, np.ndarray]) -> None:
        """Check that GDAL reads the GeoJSON's features in the order of its text, in which the values were set."""
        written = read_table(draft, fields=tuple(fields))
        for name, values in fields.items():
            column = written.find(name)
            found = np.array([] if column is None else column.to_pylist(), float)
            if not np.array_equal(found, values, equal_nan=True):
                raise FootprintError(f"{self._source} is no plain collection of features. Write a .gpkg.")

    def _check_unchanged(self) -> None:
        if self._stamp_files() != self._stamps:
            raise FootprintError(f"Another program changed {self._source} meanwhile. Run the command again.")

    def _copy_shapes(self, draft: Path) -> None:
        """Copy a Shapefile's other files. If the text's encoding had to be inferred, the copy declares it."""
        for part in reversed(shapefile.existing_parts(self._source, (".shp", ".shx", ".prj", ".cpg"))):
            shutil.copyfile(part, draft.with_suffix(part.suffix.lower()))
        if self.table.encoding:
            draft.with_suffix(".cpg").write_text(self.table.encoding.upper().removeprefix("CP"), "ascii")
