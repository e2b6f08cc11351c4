"""From a file's bands and bit depth to red, green and blue bytes."""

from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from footprint_cli.window import Window

STRETCH_PERCENTILES = (0.5, 99.5)
SAMPLE_WINDOWS_A_SIDE = 8
SAMPLE_SIDE = 256


@dataclass(frozen=True)
class Colours:
    indexes: tuple[int, ...]
    """The file's bands that hold red, green and blue, or its one grey or palette band."""
    stretch: tuple[float, float] | None = None
    """The values that become 0 and 255."""
    palette: np.ndarray | None = None

    def to_bytes(self, bands: np.ndarray) -> np.ndarray:
        """(bands, H, W) values to (H, W, 3) bytes."""
        if self.palette is not None:
            return self.palette[bands[0]]
        if self.stretch:
            low, high = self.stretch
            bands = np.nan_to_num((bands.astype(np.float32) - low) * (255 / (high - low)) + 0.5).clip(0, 255)
        return np.stack(list(np.broadcast_to(bands.astype(np.uint8, copy=False), (3, *bands.shape[1:]))), axis=-1)


def find_colours(dataset: DatasetReader) -> Colours:
    tags = dataset.colorinterp
    if tags[0] == ColorInterp.palette:
        entries = dataset.colormap(1)
        return Colours((1,), palette=np.array([entries[index][:3] for index in range(len(entries))], np.uint8))
    wanted = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if all(colour in tags for colour in wanted):
        indexes = tuple(tags.index(colour) + 1 for colour in wanted)
    else:
        indexes = (1, 2, 3) if dataset.count >= 3 else (1,)
    return Colours(indexes, None if dataset.dtypes[0] == "uint8" else _find_stretch(dataset, indexes))


def _find_stretch(dataset: DatasetReader, indexes: tuple[int, ...]) -> tuple[float, float]:
    """One stretch for the whole file, from the valid pixels of windows spread evenly over it."""
    samples = []
    cell_shape = (-(-side // SAMPLE_WINDOWS_A_SIDE) for side in dataset.shape)
    for cell in Window(0, 0, *dataset.shape).split(*cell_shape):
        sample = cell & Window(cell.top, cell.left, cell.top + SAMPLE_SIDE, cell.left + SAMPLE_SIDE)
        values = dataset.read(indexes, window=sample.ranges, masked=True).compressed()
        samples.append(values[np.isfinite(values) & (values != 0)])
    values = np.concatenate(samples)
    low, high = np.percentile(values, STRETCH_PERCENTILES) if len(values) else (0, 1)
    return float(low), float(high if high > low else low + 1)
