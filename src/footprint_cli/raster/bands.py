"""Which of a file's bands are the colours."""

import re
from collections.abc import Iterable

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

COLOUR_WORDS = (
    {"red", "r", "rot", "rouge", "rood", "rojo", "rosso", "vermelho"},
    {"green", "g", "grün", "gruen", "vert", "groen", "verde"},
    {"blue", "b", "blau", "bleu", "blauw", "azul", "blu"},
)
OTHER_LIGHT = {"edge", "infra", "near", "far", "coastal", "deep"}
"""Words that make a colour's name that of another band."""
WORLDVIEW = (5, 3, 2)


def words_in(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))


def _named_colours(names: Iterable[str | None]) -> list[int | None]:
    """The numbers of the red, green and blue bands."""
    # A letter names a colour only by itself: B4 is a band's number.
    words = [{word for word in words_in(name) if len(word) > 1 or len(name) == 1} for name in (n or "" for n in names)]
    return [
        next((band for band, own in enumerate(words, 1) if own & colour and not own & OTHER_LIGHT), None)
        for colour in COLOUR_WORDS
    ]


def colour_bands(dataset: DatasetReader) -> tuple[int, ...]:
    """The numbers of the red, green and blue bands, or of the one grey or palette band.

    A colour that the camera lacks takes its neighbour's band.
    """
    # GDAL tags any three or four bands of bytes as red, green and blue, so names that were given count first.
    for names in (dataset.descriptions, [tag.name for tag in dataset.colorinterp]):
        red, green, blue = _named_colours(names)
        if len({red, green, blue} - {None}) >= 2 and (middle := green or red):
            return red or middle, middle, blue or middle
    if dataset.count == 8:
        return WORLDVIEW
    return (1, 2, 3) if dataset.count >= 3 else (1,)


def palette_of(dataset: DatasetReader, band: int) -> np.ndarray | None:
    """A band's colour table as (entries, 4) RGBA bytes, or None if it has none."""
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        return None
    entries = dataset.colormap(band)
    return np.array([entries[index] for index in range(len(entries))], np.uint8)
