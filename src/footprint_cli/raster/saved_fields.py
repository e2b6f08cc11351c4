"""Stitched fields as a folder of two GeoTIFFs."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio.errors import RasterioError

from footprint_cli.core.confidence import ConfidenceModel
from footprint_cli.core.fields import CHANNELS, FRAME, OFFSETS, SCALES, Fields
from footprint_cli.core.grid import Grid, parse_crs
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, ReadError, WriteError
from footprint_cli.raster.coverage import covered_windows
from footprint_cli.raster.file import Raster
from footprint_cli.util.files import check_not_input, check_output, remove_if_empty, staged

RASTERS_FORMAT = 1
FORMAT_TAG = "footprint_rasters_format"
SEGMENTATION = "segmentation.tif"
FILES = {SEGMENTATION: slice(0, FRAME), "crossfield.tif": slice(FRAME, CHANNELS)}
BAND_NAMES = ("interior", "edge", "c0_real", "c0_imaginary", "c2_real", "c2_imaginary")
LAYOUT = {
    "tiled": True,
    "sparse_ok": True,
    "compress": "deflate",
    "zlevel": 1,
    "predictor": 2,
    "interleave": "band",
    "bigtiff": "if_safer",
    "photometric": "minisblack",
}


def check_fields_folder(folder: Path, overwrite: bool, inputs: list[str]) -> None:
    for name in FILES:
        check_not_input(folder / name, inputs)
    for path in [folder / name for name in FILES] if folder.is_dir() else [folder]:
        check_output(path, overwrite)
    if folder.is_file():
        raise FootprintError(f"{folder} is a file. Name a folder for the rasters.")


@contextmanager
def fields_writer(
    folder: Path,
    grid: Grid,
    output_crs: CRS | None,
    resolution: float,
    drafts: Path | None = None,
    confidence: ConfidenceModel | None = None,
) -> Iterator[Callable[[Window, Fields], None]]:
    """Yield a function that writes a window of fields. The files take their place once they read back whole."""
    tags = {
        "rasters_format": RASTERS_FORMAT,
        "resolution": resolution,
        "output_crs": output_crs and output_crs.to_wkt(),
        "confidence": confidence and msgspec.json.encode(confidence).decode(),
    }
    profile = {
        "crs": grid.crs and grid.crs.to_wkt(),
        "transform": grid.transform,
        "height": grid.shape[0],
        "width": grid.shape[1],
    }
    try:
        with ExitStack() as stack:
            if not folder.exists():
                folder.mkdir()
                stack.callback(remove_if_empty, folder)
            paths = {name: stack.enter_context(staged(folder / name, drafts)) for name in FILES}
            files = {}
            open_files = stack.enter_context(ExitStack())
            checksums: dict[Window, int] = {}
            for name, channels in FILES.items():
                count = len(BAND_NAMES[channels])
                files[name] = file = open_files.enter_context(
                    rasterio.open(paths[name], "w", count=count, dtype="uint8", **profile, **LAYOUT)
                )
                file.descriptions = BAND_NAMES[channels]
                file.scales = np.divide(1, SCALES)[channels].tolist()
                file.offsets = (-np.divide(OFFSETS, SCALES))[channels].tolist()
                file.update_tags(**{f"footprint_{key}": value for key, value in tags.items() if value})
            # The mask is made first: GDAL 3.12 crashes if it must add one to a file that has filled the disk.
            files[SEGMENTATION].write_mask(np.zeros((1, 1), bool), window=((0, 1), (0, 1)))

            def write(window: Window, fields: Fields) -> None:
                inside = window & grid.window
                bands = fields.data[inside.within(window)].transpose(2, 0, 1)
                for name, channels in FILES.items():
                    files[name].write(bands[channels], window=inside.ranges)
                files[SEGMENTATION].write_mask(fields.valid[inside.within(window)], window=inside.ranges)
                checksums[inside] = _checksum(bands, fields.valid[inside.within(window)])

            yield write
            open_files.close()
            if not _reads_back(paths, checksums):
                raise WriteError(f"Cannot write the rasters in {folder}. Is the disk full?")
    except RasterioError as error:
        raise WriteError(f"Cannot write the rasters in {folder}: {error.__cause__ or error}") from error


def _checksum(bands: np.ndarray, valid: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(bands).data, zlib.crc32(np.packbits(valid).data))


def _reads_back(paths: dict[str, Path], checksums: dict[Window, int]) -> bool:
    """Whether the closed files hold what was written. GDAL drops the errors that it meets in closing one."""
    with suppress(ReadError), ExitStack() as stack:
        rasters = [stack.enter_context(Raster(path)) for path in paths.values()]
        for window, checksum in checksums.items():
            bands, valid = zip(*(file.read_bands(file.dataset.indexes, window) for file in rasters), strict=True)
            if _checksum(np.concatenate(bands), valid[0]) != checksum:
                return False
        return all(FORMAT_TAG in file.dataset.tags() for file in rasters)
    return False


class SavedFields(ExitStack):
    """Reads windows of the fields that `infer --save-rasters` wrote. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        if missing := [name for name in FILES if not (folder / name).exists()]:
            raise FootprintError(
                f"{folder} has no {missing[0]}. Name a folder from infer --save-rasters, or one raster file."
            )
        self._files = {name: self.enter_context(Raster(folder / name)) for name in FILES}
        self.grid = self._files[SEGMENTATION].grid
        tags = self._files[SEGMENTATION].dataset.tags()
        if not {FORMAT_TAG, "footprint_resolution"} <= set(tags) or any(
            file.grid != self.grid for file in self._files.values()
        ):
            raise FootprintError(f"The rasters in {folder} are not a pair that infer --save-rasters wrote.")
        if int(tags[FORMAT_TAG]) > RASTERS_FORMAT:
            raise FootprintError(f"{folder} was written by a newer footprint. Upgrade to open it.")
        self.crs = parse_crs(tags.get("footprint_output_crs"))
        self.resolution = float(tags["footprint_resolution"])
        try:
            self.confidence = msgspec.json.decode(tags.get("footprint_confidence", "null"), type=ConfidenceModel | None)
        except msgspec.DecodeError as error:
            raise FootprintError(f"The confidence model in {folder / SEGMENTATION} is damaged: {error}.") from error
        self._locks = {name: threading.Lock() for name in FILES}

    def sheet_outlines(self) -> list[shapely.Polygon]:
        """Where there can be buildings, in the grid's pixels."""
        return [window.box for window in covered_windows(self._files[SEGMENTATION], (1,))]

    def fields(self, window: Window) -> Fields:
        fields = Fields.blank(window.shape)
        inside = window & self.grid.window
        region = inside.within(window)
        for name, channels in FILES.items():
            with self._locks[name]:
                bands, valid = self._files[name].read_bands(self._files[name].dataset.indexes, inside)
            for channel, values in enumerate(bands, channels.start):
                fields.data[(*region, channel)] = values
            if name == SEGMENTATION:
                fields.valid[region] = valid
        return fields
