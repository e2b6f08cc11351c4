"""A table in a PostGIS database as a command's output. All that a command writes there is one transaction."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from platformdirs import user_cache_path
from pyproj import CRS

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.footprints import Footprints
from footprint_cli.errors import FootprintError, WriteError
from footprint_cli.vector.base_destination import AnyDestination, LayerRead, RunLayer
from footprint_cli.vector.batches import Batches, Layer
from footprint_cli.vector.coverage import ITEM, as_text
from footprint_cli.vector.ogr import Append
from footprint_cli.vector.parquet import parquet_writer, read_parquet
from footprint_cli.vector.postgis.catalog import Relation
from footprint_cli.vector.postgis.connection import transaction
from footprint_cli.vector.postgis.identity import draws_on
from footprint_cli.vector.postgis.writer import check_writable, target_srid, write_layer
from footprint_cli.vector.styles import Style
from footprint_cli.vector.table import Table

SKIPPED = "skipped"


@dataclass(frozen=True)
class DatabaseDestination(AnyDestination):
    address: DatabaseTable
    usual_layer: str
    drafts: Path | None = None

    @property
    def name(self) -> str:
        return str(self.address)

    @property
    def skipped_name(self) -> str:
        return str(self._run_tables[1])

    def _tables(self, layers: Sequence[str]) -> list[DatabaseTable]:
        """A table for each layer: the one that was named for the first, and TABLE_LAYER for any other."""
        named = self.address
        if not named.table:
            return [replace(named, table=layer) for layer in layers]
        return [named, *(_beside(named, layer) for layer in layers[1:])]

    @property
    def _run_tables(self) -> list[DatabaseTable]:
        """The tables of a run's buildings and of its skipped areas."""
        (buildings,) = self._tables([self.usual_layer])
        return [buildings, _beside(buildings, SKIPPED)]

    def check(
        self, overwrite: bool, source_crs: CRS | None, dst_crs: str | None, reads: Iterable[LayerRead] = ()
    ) -> CRS | None:
        crs = super().check(overwrite, source_crs, dst_crs)
        _check_spares(self._run_tables, reads)
        with transaction(self.address, writes=True) as database, database.transaction(force_rollback=True):
            buildings, skipped = self._run_tables
            target_srid(database, check_writable(database, buildings, overwrite), crs)
            if Relation.find(database, skipped):
                target_srid(database, check_writable(database, skipped, overwrite), crs)
        return crs

    def check_tables(
        self, layers: Sequence[str], overwrite: bool, reads: Iterable[LayerRead] = (), suffixes: tuple[str, ...] = ()
    ) -> None:
        _check_spares(self._tables(layers), reads)
        with transaction(self.address, writes=True) as database:
            for table in self._tables(layers):
                check_writable(database, table, overwrite)

    def work_place(self) -> Path:
        """A place in the user's cache folder, so that a run resumes from any directory and with a new password."""
        table = self._run_tables[0]
        with transaction(table, writes=False) as database:
            identity = [database.info.host, database.info.port, database.info.dbname, table.schema, table.table]
        folder = user_cache_path("footprint") / "tables"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteError(f"Cannot write in {folder}: {error.strerror}. XDG_CACHE_HOME moves it.") from error
        return folder / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]

    def drafting_in(self, folder: Path) -> Self:
        return replace(self, drafts=folder)

    @contextmanager
    def writer(self, layer: RunLayer) -> Iterator[Append]:
        """Collect the buildings in a file, so that no transaction is open for the hours that a run may take.

        Only a table that is there now may be replaced, and none that another program makes meanwhile.
        """
        buildings, skipped = self._run_tables
        with transaction(buildings, writes=False) as database:
            had_buildings, had_skipped = (bool(Relation.find(database, table)) for table in self._run_tables)
        metadata = {"DESCRIPTION": json.dumps(layer.made_with)}
        with tempfile.TemporaryDirectory(dir=self.drafts) as folder:
            draft = Path(folder, "buildings.parquet")
            with parquet_writer(draft, layer.crs, layer.types, "") as append:
                yield append
            if layer.coverage and layer.crs:
                metadata[ITEM] = as_text(layer.coverage(), layer.crs)
            rows = Batches(lambda: read_parquet(draft, None, None))
            rows = rows.map(lambda batch: replace(batch, crs=layer.crs, geometry_column="", metadata=metadata))
            areas = layer.skipped()
            with transaction(buildings, writes=True) as database:
                write_layer(database, buildings, rows, had_buildings)
                if len(areas) or had_skipped:
                    reasons = {"reason": areas.columns.get("reason", np.empty(0, object))}
                    table = Table.of(Footprints(areas.polygons.astype(object), reasons, layer.crs), SKIPPED)
                    write_layer(database, skipped, Batches.of(table), had_skipped)

    def write_tables(self, tables: Sequence[Layer], overwrite: bool, styles: Mapping[str, Style] = {}) -> None:
        """Write each layer as a table, without its style: QGIS keeps those in one table that all users share."""
        layers = list(map(Batches.of, tables))
        with transaction(self.address, writes=True) as database:
            for table, layer in zip(self._tables([layer.head.name for layer in layers]), layers, strict=True):
                write_layer(database, table, layer, overwrite)


def _beside(table: DatabaseTable, layer: str) -> DatabaseTable:
    return replace(table, table=f"{table.table}_{layer}", geometry_column="")


def _check_spares(tables: Sequence[DatabaseTable], reads: Iterable[LayerRead]) -> None:
    for source, layer in reads:
        if isinstance(source, DatabaseTable):
            for table in tables:
                if draws_on(source if source.table else source.with_layer(layer), table):
                    raise FootprintError(f"{table} is also an input, or the table behind one. Choose another output.")
