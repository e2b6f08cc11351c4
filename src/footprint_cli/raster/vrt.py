"""The sources of a VRT, and where each lies."""

import math
from collections import defaultdict
from pathlib import PurePath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from rasterio.io import DatasetReader

from footprint_cli.core.window import Window

VRT_DRIVERS = ("VRT", "STACIT")
"""GDAL makes a VRT of STAC items."""


class VrtSource(NamedTuple):
    path: str | None
    """The source's file, or None for a name that is no file, such as a subdataset's."""
    place: Window
    part: Window | None
    """The window that the VRT takes from it, in its own pixels. None is all of it, unscaled."""

    def own(self, window: Window) -> Window:
        """Convert a window of the VRT to the source's pixels."""
        if not self.part:
            return window
        scale = np.divide(self.part.shape, self.place.shape)
        corners = (np.reshape(window & self.place, (2, 2)) - self.place[:2]) * scale + self.part[:2]
        return Window(*corners.astype(int).ravel().tolist()).grown(1)

    def placed(self, window: Window) -> Window:
        """Convert a window of the source to the VRT's pixels."""
        if not self.part:
            return window
        scale = np.divide(self.place.shape, self.part.shape)
        corners = (np.reshape(window, (2, 2)) - self.part[:2]) * scale + self.place[:2]
        return Window(*corners.round().astype(int).ravel().tolist())


def _rectangle(element: ElementTree.Element | None) -> Window | None:
    if element is None:
        return None
    x, y, width, height = (float(element.attrib[name]) for name in ("xOff", "yOff", "xSize", "ySize"))
    return Window(math.floor(y), math.floor(x), math.ceil(y + height), math.ceil(x + width))


class VrtSources:
    def __init__(self, dataset: DatasetReader) -> None:
        document = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
        whole = Window(0, 0, *dataset.shape)
        self.is_plain = not any(element.get("subClass") for element in document.iter())
        """Whether it only places its sources. One that warps or computes can have values anywhere."""
        # GDAL has resolved the relative names in its list of files.
        files = defaultdict(list)
        for file in dataset.files[1:]:
            files[PurePath(file).name].append(file)
        found = {}
        for element in document.iterfind(".//*[SourceFilename]"):
            name = element.findtext("SourceFilename", "")
            path = min(
                (file for file in files[PurePath(name).name] if file.endswith(name.lstrip("./"))), key=len, default=None
            )
            source = VrtSource(path, _rectangle(element.find("DstRect")) or whole, _rectangle(element.find("SrcRect")))
            if element.tag.endswith("Source"):
                found[source] = source.place
        self.all = list(found)
        self._places = np.reshape(list(found.values()), (-1, 4))

    def under(self, window: Window) -> list[VrtSource]:
        return [self.all[index] for index in np.flatnonzero(window.meets(self._places))]
