"""Which of a file's bands are the colours, and how their values become bytes."""

from typing import NamedTuple

import cv2
import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from footprint_cli.errors import FootprintError

COLOURS = ("red", "green", "blue")
WORLDVIEW = (5, 3, 2)
STRETCH_PERCENTILES = (0.5, 99.5)
USUAL_MEDIAN = 0.4


class Stretch(NamedTuple):
    limits: tuple[tuple[float, float], ...]
    """The values that become 0 and 255: one pair for all the bands, or one for each."""
    gamma: float = 1.0

    def __str__(self) -> str:
        ranges = " / ".join(f"{low:.6g} to {high:.6g}" for low, high in self.limits)
        return ranges if self.gamma == 1 else f"{ranges}, gamma {self.gamma:.2f}"


def colour_bands(dataset: DatasetReader, chosen: tuple[int, ...] | None) -> tuple[int, ...]:
    """Red, green and blue, or the one grey or palette band."""
    if chosen:
        if max(chosen) > dataset.count:
            raise FootprintError(f"{dataset.name} has no band {max(chosen)}: it has {dataset.count}.")
        return chosen
    # GDAL tags any three or four bands of bytes as red, green and blue, so names that were given count first.
    for names in ([(name or "").lower() for name in dataset.descriptions], [tag.name for tag in dataset.colorinterp]):
        if set(COLOURS) <= set(names):
            return tuple(names.index(colour) + 1 for colour in COLOURS)
    return WORLDVIEW if dataset.count == 8 else (1, 2, 3) if dataset.count >= 3 else (1,)


def palette_of(dataset: DatasetReader, band: int) -> np.ndarray | None:
    """(entries, 4) RGBA bytes."""
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        return None
    entries = dataset.colormap(band)
    return np.array([entries[index] for index in range(len(entries))], np.uint8)


def find_stretch(values: np.ndarray) -> Stretch:
    """From (bands, N) values. Those that fill a range of 1 or a power of two are a finished picture, and are only
    rescaled. A sensor's own values are stretched band by band, which takes out their colour cast, and brightened."""
    if not values.size:
        return Stretch(((0.0, 1.0),))
    low, median, high = np.percentile(values, [STRETCH_PERCENTILES[0], 50, STRETCH_PERCENTILES[1]]).tolist()
    largest = float(values.max())
    full = 1.0 if largest <= 1 else 2 ** np.ceil(np.log2(largest + 1)).item() * 255 / 256
    if low >= 0 and high >= 0.6 * full and 0.2 * full <= median <= 0.75 * full:
        return Stretch(((0.0, full),))
    lows, medians, highs = np.percentile(values, [STRETCH_PERCENTILES[0], 50, STRETCH_PERCENTILES[1]], axis=1)
    highs = np.where(highs > lows, highs, lows + 1)
    middle = np.clip(np.mean((medians - lows) / (highs - lows)), USUAL_MEDIAN**2.2, USUAL_MEDIAN)
    return Stretch(tuple(zip(lows.tolist(), highs.tolist(), strict=True)), float(np.log(USUAL_MEDIAN) / np.log(middle)))


def to_bytes(bands: np.ndarray, stretch: Stretch | None) -> np.ndarray:
    """One or three (H, W) bands to (H, W, 3) bytes."""
    if stretch:
        low, high = np.array(stretch.limits[: len(bands)], np.float32).T[..., None, None]
        with np.errstate(over="ignore", invalid="ignore"):
            shares = np.nan_to_num((bands.astype(np.float32) - low) / (high - low)).clip(0, 1)
        bands = (shares**stretch.gamma * 255 + 0.5).astype(np.uint8)
    return cv2.merge(list(bands) * (3 // len(bands)))
