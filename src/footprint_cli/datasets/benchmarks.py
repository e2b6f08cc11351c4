"""The published data sets whose labels are one file an image."""

import logging
import re
from pathlib import Path

from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.folder import Split, find, pairs
from footprint_cli.datasets.labelled import labelled_image

log = logging.getLogger(__name__)

INRIA_VALIDATION_SCENES = 5
SPACENET_VALIDATION_SHARE = 0.1


def _number(name: str) -> int:
    """The last number in a file's name."""
    return int(["0", *re.findall(r"\d+", Path(name).stem)][-1])


def inria(root: Path, split: Split, resolution: float) -> list[Entry]:
    """Inria Aerial Image Labeling. Its test labels are withheld, so each city's first five scenes validate."""
    found = find(root, "train/gt/[a-z]*[a-z]1.tif")
    scenes = pairs(found[0].parents[1], resolution) if found else []
    return [scene for scene in scenes if (_number(scene.name) <= INRIA_VALIDATION_SCENES) == (split == "val")]


def whu(root: Path, split: Split, resolution: float) -> list[Entry]:
    """The WHU aerial building data set, with its own split. Its tiles are read as pixels."""
    found = find(root, f"{split}/label")
    return pairs(found[0].parent, resolution, as_pixels=True) if found else []


def mapai(root: Path, split: Split, resolution: float) -> list[Entry]:
    """NORA's "MapAI: Precision in Building Segmentation", with its own split. Its tiles are read as pixels."""
    found = find(root, "train/masks" if split == "train" else "validation/masks")
    return pairs(found[0].parent, resolution, as_pixels=True) if found else []


def _spacenet_cities(root: Path) -> list[tuple[Path, Path]]:
    """Each city's folders of images and of labels, as the archives have them and as the bucket does."""
    archived = [(labels.parents[1] / "RGB-PanSharpen", labels) for labels in find(root, "geojson/buildings")]
    in_bucket = find(root, "geojson_buildings") or find(root, "train/*/geojson_buildings")
    return archived or [(labels.with_name("PS-RGB"), labels) for labels in in_bucket]


def spacenet(root: Path, split: Split, resolution: float) -> list[Entry]:
    """SpaceNet 2 buildings. It has no validation split, so the highest-numbered tiles of each city are held out."""
    entries, unlabelled = [], []
    for image_folder, label_folder in _spacenet_cities(root):
        images = sorted(image_folder.glob("[!.]*.tif"), key=lambda image: _number(image.name))
        labels = {_number(file.name): file for file in label_folder.glob("[!.]*.geojson")}
        held_out = max(round(SPACENET_VALIDATION_SHARE * len(images)), 1)
        for image in images[-held_out:] if split == "val" else images[:-held_out]:
            if own := labels.get(_number(image.name)):
                entries.append(labelled_image(image, own, resolution))
            else:
                unlabelled.append(image.name)
    note_unlabelled(unlabelled, split)
    return entries


def note_unlabelled(names: list[str], split: Split) -> None:
    """Say which images of a published data set are left out."""
    if names:
        log.warning("Skipped the %s images that have no labels (%d), such as %s.", split, len(names), names[0])
