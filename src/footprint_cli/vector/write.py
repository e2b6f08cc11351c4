"""The one writer of layers in files. A draft is written, proved whole, and only then takes its place."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeGuard

from pyproj import CRS

from footprint_cli.core.footprints import LAYER
from footprint_cli.core.grid import Grid, is_wgs_84, parse_crs
from footprint_cli.errors import FootprintError, OutputExistsError, require
from footprint_cli.util.files import check_not_input, check_output, is_same_file, locked, publish, scratch_folder
from footprint_cli.vector import geopackage, ogr, shapefile
from footprint_cli.vector.base_destination import AnyDestination, LayerRead, RunLayer
from footprint_cli.vector.coco import coco_writer
from footprint_cli.vector.coverage import as_text, copy_coverage, record_coverage, sidecar_of
from footprint_cli.vector.read import reading
from footprint_cli.vector.styles import Style, as_qml

if TYPE_CHECKING:
    from footprint_cli.vector.batches import Layer
    from footprint_cli.vector.table import Table

TABLE_SUFFIXES = (*ogr.DRIVERS, ".parquet")
SUFFIXES = (*TABLE_SUFFIXES, ".json")
LOCK_SECONDS = 300


def is_cityjson(output: object) -> TypeGuard[Path]:
    return isinstance(output, Path) and output.name.lower().endswith((".city.json", ".city.jsonl"))


def check_layer_output(path: Path, overwrite: bool, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    require(not is_cityjson(path), "Only heights, roofs and infer --height write CityJSON.")
    require(path.suffix.lower() in suffixes, f"The name of {path} must end in {', '.join(suffixes)}.")
    check_output(path, overwrite)
    if path.suffix.lower() == ".shp":
        require(path.suffix in (".shp", ".SHP"), f"GIS programs would not find {path}. End it in .shp or .SHP.")
        for part in shapefile.existing_parts(path):
            check_output(part, overwrite)


def check_spares_layers(path: Path, written: Sequence[str], reads: Iterable[LayerRead]) -> None:
    """Refuse an output that would replace an input. A GeoPackage may gain layers beside the one that is read."""
    for source, layer in reads:
        if not isinstance(source, str | Path):
            continue
        if path.suffix.lower() != ".gpkg":
            parts = shapefile.existing_parts(path) if path.suffix.lower() == ".shp" else []
            for file in (path, *parts):
                check_not_input(file, [source])
        elif is_same_file(path, source):
            # pyogrio takes a fifth of a second to load.
            from footprint_cli.vector.ogr_reader import choose_layer

            with reading(source):
                layer = choose_layer(source, layer)
            if layer.lower() in map(str.lower, written):
                raise FootprintError(f"The layer '{layer}' of {path} is also an input. Choose another output.")


def _with_layer_name(table: "Table") -> "Table":
    return table if geopackage.is_layer_name(table.name) else replace(table, name=LAYER)


def turn_to_write(path: Path) -> AbstractContextManager[None]:
    """Commands take turns to put their finished drafts in a file's place."""
    busy = f"Another run is writing {path}. Wait for it, or choose another output."
    return locked(path.with_name(f".{path.name}.lock"), LOCK_SECONDS, busy)


@dataclass(frozen=True)
class Destination(AnyDestination):
    """A file as a command's output. `draft` is the one place that knows how each format is replaced."""

    path: Path
    layer: str | None = None
    image: tuple[str, Grid] | None = None
    """The name and the grid of the one image, in whose pixels COCO is written."""
    drafts: Path | None = None
    usual_layer: str = LAYER

    @property
    def name(self) -> str:
        return str(self.path)

    def work_place(self) -> Path:
        return self.path

    def drafting_in(self, folder: Path) -> Self:
        return replace(self, drafts=folder)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def _layer_name(self) -> str:
        return self.layer or self.usual_layer

    @property
    def _is_database(self) -> bool:
        return self._suffix == ".gpkg" and geopackage.is_database(self.path)

    def _holds(self, layer: str) -> bool:
        return geopackage.has_table(self.path, layer) if self._is_database else self.path.exists()

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS | None:
        """Refuse what the format cannot hold or would replace. A GeoPackage gains a new layer without `overwrite`."""
        suffix = self._suffix
        crs = parse_crs(dst_crs)
        adds = self.layer and self._is_database and not self._holds(self.layer)
        check_spares_layers(self.path, [self._layer_name, self._skipped_layer], reads)
        check_layer_output(self.path, bool(overwrite or adds))
        require(not self.layer or suffix in (".gpkg", ".geojson", ".fgb"), f"A {suffix} file has no layer name.")
        require(
            not self.layer or geopackage.is_layer_name(self.layer),
            "A layer's name must start with a letter or a digit, and not with gpkg, rtree_ or sqlite_. "
            "QGIS keeps layer_styles for itself.",
        )
        require(
            suffix != ".json" or (self.image and not crs),
            "COCO JSON is in the pixels of one image: give one file, and no --dst-crs. For GeoJSON, use .geojson.",
        )
        if suffix == ".geojson":
            require(not crs or is_wgs_84(crs), "GeoJSON is always in WGS 84. Leave out --dst-crs.")
            dst_crs = "EPSG:4326"
        return super().check(overwrite, source_crs, dst_crs)

    def check_tables(
        self,
        layers: Sequence[str],
        overwrite: bool,
        reads: Iterable[LayerRead] = (),
        suffixes: tuple[str, ...] = TABLE_SUFFIXES,
    ) -> None:
        """Refuse what `write_tables` could not write, before the work starts. Of files, only `suffixes` will do."""
        check_spares_layers(self.path, layers, reads)
        check_layer_output(self.path, overwrite, suffixes)

    @property
    def _skipped_file(self) -> Path:
        """The areas that could not be read go in the output if that holds layers, and else beside it."""
        return self.path if self._suffix == ".gpkg" else self.path.with_name(f"{self.path.name}.skipped.gpkg")

    @property
    def _skipped_layer(self) -> str:
        return f"{self._layer_name}_skipped"

    @property
    def skipped_place(self) -> tuple[Path, str]:
        return self._skipped_file, self._skipped_layer

    @property
    def skipped_name(self) -> str:
        return f"{self._skipped_file}, layer {self._skipped_layer}"

    @contextmanager
    def writer(self, layer: RunLayer) -> Iterator[ogr.Append]:
        """Yield a function that appends buildings. The file appears when it is complete."""
        crs, file = layer.crs, self._skipped_file
        styles = {self._layer_name: layer.style} if layer.style else {}
        with self.draft([self._layer_name], replaces_skipped=True, styles=styles) as draft:
            with self._appender(draft, crs, layer.types, layer.made_with) as append:
                yield append
            if len(areas := layer.skipped()):
                areas_draft = draft if file == self.path else draft.with_name(file.name)
                with ogr.layer_writer(areas_draft, file, self._skipped_layer, crs, {"reason": "str"}) as append:
                    append(areas)
            if layer.coverage and crs and self._suffix in TABLE_SUFFIXES:
                with ogr.writing(self.path):
                    record_coverage(draft, self.path, self._layer_name, as_text(layer.coverage(), crs))

    def _appender(
        self, draft: Path, crs: CRS | None, types: dict[str, str], made_with: dict[str, object]
    ) -> AbstractContextManager[ogr.Append]:
        description = json.dumps(made_with)
        if self._suffix in ogr.DRIVERS:
            return ogr.layer_writer(draft, self.path, self._layer_name, crs, types, description)
        if self._suffix == ".json":
            assert self.image
            return coco_writer(draft, *self.image, made_with)
        # pyarrow takes a tenth of a second to load.
        from footprint_cli.vector.parquet import parquet_writer

        return parquet_writer(draft, crs, types, description)

    def write_tables(self, tables: Sequence["Layer"], overwrite: bool, styles: Mapping[str, Style] = {}) -> None:
        """Write layers under their own names. Only a GeoPackage holds several, or `styles`, by layer name."""
        from footprint_cli.vector.batches import Batches
        from footprint_cli.vector.conversion import write_drafts

        layers = [Batches.of(table).map(_with_layer_name) for table in tables]
        with self.draft([one.head.name for one in layers], overwrite, styles=styles) as draft, ogr.writing(self.path):
            write_drafts(layers, draft, self.path)
            for layer in layers:
                copy_coverage(layer.head, draft, self.path)

    @contextmanager
    def draft(
        self,
        layers: list[str],
        overwrite: bool | None = None,
        replaces_skipped: bool = False,
        styles: Mapping[str, Style] = {},
    ) -> Iterator[Path]:
        """Yield a file to write these layers in. On success it becomes the output, or they join a GeoPackage.

        By default only layers that are there now may be replaced, and none that another writer adds meanwhile.
        """
        new = [layer for layer in layers if not (self._holds(layer) if overwrite is None else overwrite)]
        with scratch_folder(self.drafts or self.path.parent) as folder:
            # GDAL gives a Shapefile's files lower-case suffixes, whatever it is asked for.
            draft = (folder / self.path.name).with_suffix(self._suffix)
            yield draft
            if self._suffix == ".gpkg":
                for layer, style in styles.items():
                    geopackage.set_style(draft, layer, as_qml(style))
            with turn_to_write(self.path):
                if any(map(self._holds, new)):
                    raise OutputExistsError(f"Another program wrote {self.path} meanwhile. Choose another output.")
                if self._is_database:
                    geopackage.replace_layers(self.path, draft, [self._skipped_layer] if replaces_skipped else [])
                else:
                    self._replace_files(draft, replaces_skipped)

    def _replace_files(self, draft: Path, replaces_skipped: bool) -> None:
        outdated = [self._skipped_file] if replaces_skipped and self._skipped_file != self.path else []
        outdated.append(sidecar_of(self.path))
        if self._suffix == ".gpkg":
            outdated += [self.path.with_name(self.path.name + log) for log in ("-wal", "-shm", "-journal")]
        if self._suffix == ".shp":
            outdated += shapefile.existing_parts(self.path, shapefile.PARTS + shapefile.INDEXES)
            for part in shapefile.existing_parts(draft) if self.path.suffix.isupper() else ():
                if part.suffix.islower():
                    part.rename(part.with_suffix(part.suffix.upper()))
        else:
            draft.rename(draft.with_name(self.path.name))
        outdated = [file for file in outdated if file.exists() and not draft.with_name(file.name).exists()]
        publish(draft.parent, self.path, outdated)
