"""Folders of images, with a label file of the same name for each in a folder beside them."""

from pathlib import Path
from typing import Literal

from footprint_cli.core.settings import AS_SAVED, ImagerySettings
from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.labelled import VECTOR_SUFFIXES, labelled_image
from footprint_cli.errors import FootprintError
from footprint_cli.raster.file import RASTER_SUFFIXES

Split = Literal["train", "val"]

IMAGE_FOLDERS = ("images", "image")
LABEL_FOLDERS = ("gt", "labels", "label", "masks")
SEARCH_DEPTH = 3


def find(root: Path, pattern: str) -> list[Path]:
    """The shallowest matches under `root`. Archives unpack into folders of their own, so they may lie a little deep."""
    matches = (sorted(root.glob("*/" * depth + pattern)) for depth in range(SEARCH_DEPTH + 1))
    return next(filter(None, matches), [])


def _files(root: Path, folders: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Path]:
    found = (file for folder in folders for file in (root / folder).glob("[!.]*"))
    return sorted(file for file in found if file.suffix.lower() in suffixes)


def pairs(root: Path, resolution: float, reading: ImagerySettings = AS_SAVED, as_pixels: bool = False) -> list[Entry]:
    """An entry for each image that a folder holds, with its label file.

    `as_pixels` ignores any georeferencing, and takes the images to have the model's resolution.
    """
    images = _files(root, IMAGE_FOLDERS, RASTER_SUFFIXES)
    labels = {file.stem: file for file in _files(root, LABEL_FOLDERS, RASTER_SUFFIXES + VECTOR_SUFFIXES)}
    if unlabelled := [image for image in images if image.stem not in labels]:
        raise FootprintError(f"{unlabelled[0]} has no label file of the same name ({len(unlabelled)} such images).")
    return [labelled_image(image, labels[image.stem], resolution, reading, as_pixels=as_pixels) for image in images]


def folder(root: Path, split: Split, resolution: float, reading: ImagerySettings = AS_SAVED) -> list[Entry]:
    """The entries of a split. A folder without `train` and `val` is all of whichever split is asked for."""
    return pairs(root / split if (root / split).is_dir() else root, resolution, reading)
