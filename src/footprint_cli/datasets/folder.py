"""A folder of images, with a label file of the same name for each in a folder beside it."""

from pathlib import Path

from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.labelled import VECTOR_SUFFIXES, labelled_image
from footprint_cli.errors import FootprintError
from footprint_cli.imagery.raster import RASTER_SUFFIXES

IMAGE_FOLDERS = ("images", "image")
LABEL_FOLDERS = ("gt", "labels", "label", "masks")


def _files(root: Path, folders: tuple[str, ...], suffixes: tuple[str, ...]) -> list[Path]:
    found = (file for folder in folders for file in (root / folder).glob("[!.]*"))
    return sorted(file for file in found if file.suffix.lower() in suffixes)


def folder_entries(root: Path, resolution: float) -> list[Entry]:
    images = _files(root, IMAGE_FOLDERS, RASTER_SUFFIXES)
    labels = {file.stem: file for file in _files(root, LABEL_FOLDERS, RASTER_SUFFIXES + VECTOR_SUFFIXES)}
    if not images:
        raise FootprintError(f"Found no images in {root / 'images'}. Expected images/NAME.tif with gt/NAME.tif.")
    if unlabelled := [image for image in images if image.stem not in labels]:
        raise FootprintError(
            f"{unlabelled[0]} has no label file of the same name in {root / 'gt'} ({len(unlabelled)} such images)."
        )
    return [labelled_image(image, labels[image.stem], resolution) for image in images]
