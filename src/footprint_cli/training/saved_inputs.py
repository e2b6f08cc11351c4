"""Training data from memory or a database, as files: a recipe holds paths, and a stopped run resumes from them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import rasterio.shutil

from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.inputs import MemoryLayer
from footprint_cli.core.settings import HeightSettings
from footprint_cli.core.training_settings import TrainingDataSettings
from footprint_cli.errors import require
from footprint_cli.model.predictor import file_digest
from footprint_cli.raster.memory import is_in_memory
from footprint_cli.util.files import remove_if_empty, scratch_folder
from footprint_cli.util.workspace import work_folder
from footprint_cli.vector.read import read_table, require_crs
from footprint_cli.vector.write import Destination


@contextmanager
def saved_inputs(
    data: TrainingDataSettings, heights: HeightSettings, output: Path
) -> Iterator[tuple[TrainingDataSettings, HeightSettings]]:
    """Yield the settings with files in `OUTPUT.inputs` for what is in none. They stay while a run is unfinished."""
    folder = output.with_name(f"{output.name}.inputs")
    files: list[Path] = []

    def as_file(source: Any) -> Any:
        is_layer = isinstance(source, MemoryLayer | DatabaseTable)
        if not (is_layer or is_in_memory(source or "")):
            return source
        require(os.environ.get("WORLD_SIZE", "1") == "1", "Under torchrun, give the training data as files.")
        folder.mkdir(exist_ok=True)
        files.append(_save_layer(source, folder) if is_layer else _save_raster(source, folder))
        return str(files[-1])

    try:
        saved = {name: as_file(getattr(data, name)) for name in ("image", "labels", "labelled_area", "boxes")}
        yield replace(data, **saved), heights.with_paths(as_file)
    finally:
        if files and not work_folder(output).exists():
            for file in files:
                file.unlink(missing_ok=True)
            remove_if_empty(folder)


def _save_layer(source: MemoryLayer | DatabaseTable, folder: Path) -> Path:
    """Write a layer to a file that is named by its content, so that the same call finds its data unchanged."""
    table = read_table(source, fields=())
    require_crs(source, table.crs)
    digest = hashlib.sha256(b"".join([str(table.crs).encode(), *filter(None, table.wkb)])).hexdigest()
    file = folder / f"layer-{digest[:16]}.gpkg"
    if not file.exists():
        Destination(file).write_tables([table], overwrite=False)
    return file


def _save_raster(name: str, folder: Path) -> Path:
    with scratch_folder(folder) as scratch:
        draft = scratch / "raster.tif"
        rasterio.shutil.copy(name, draft, driver="GTiff", tiled=True)
        file = folder / f"raster-{file_digest(draft)[:16]}.tif"
        return file if file.exists() else draft.rename(file)
