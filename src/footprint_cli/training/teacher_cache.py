"""A teacher's fields for a source, computed once and kept on disk, with the cells that the student gets wrong."""

import hashlib
import math
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from footprint_cli.core.fields import EDGE, INTERIOR
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.training.augmentation import warped
from footprint_cli.training.cache import BUILT_UP_PREFERENCE, CELL, DatasetCache, cell_shares
from footprint_cli.training.pseudo_labels import Ensemble, PseudoLabels, corrected_by_boxes, mean_of_views
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.walls import distance_maps
from footprint_cli.util.files import staged
from footprint_cli.util.progress import Reporter
from footprint_cli.util.threads import core_count, in_threads

CORE, CONTEXT = 12 * CELL, 2 * CELL
"""The teacher labels squares of the first side, and sees this much around each."""
PLANES = 5
"""A pixel's bytes: interior, edge, the two parts of the tangent, and weight."""
WEIGHT_SCALE = 100
FAINTEST = 3 / 255
SHARPENING = 1.5
"""Multiplies the logits where there are no outlines. A mean of views is less sure than any of them."""
SLIVER = np.ones((5, 5), np.uint8)
WALL_REACH = 4
"""Pixels. A wall that the student sees within a roof, farther than this from a true one, splits it wrongly."""
HARD_SHARE = 0.03
"""A cell is as hard as any when the student has this share of it wrong, slivers along the walls aside."""


class PseudoLabelCache(DatasetCache):
    """A `DatasetCache` whose cells are weighted anew, and that holds pseudo-labels for the scenes that need them."""

    def __init__(self, folder: Path, labels_folder: Path) -> None:
        super().__init__(folder)
        self.labels_folder = labels_folder

    def __reduce__(self) -> tuple[type["PseudoLabelCache"], tuple[Path, ...]]:
        return PseudoLabelCache, (self.folder, self.labels_folder)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.load(self.labels_folder / "starts.npy")

    @cached_property
    def _planes(self) -> np.ndarray:
        return np.asarray(np.memmap(self.labels_folder / "planes", np.uint8, "r"))

    @cached_property
    def _cell_weights(self) -> np.ndarray:
        return np.load(self.labels_folder / "cells.npy")

    def cells(self, scene: int) -> np.ndarray:
        first, last = self._starts[scene : scene + 2, 1]
        return self._cell_weights[first:last]

    def scene_weights(self) -> np.ndarray:
        return self._cell_weights[self._starts[1:, 1] - 1]

    def pseudo_labels(self, scene: int, window: Window, view: np.ndarray, size: int) -> PseudoLabels | None:
        first, last = self._starts[scene : scene + 2, 0]
        if first == last:
            return None
        shape = self.scenes["shape"][scene]
        planes = self._planes[first:last].reshape(*shape, PLANES)[window.within(Window(0, 0, *shape))]
        interior, edge, real, imaginary, weight = (
            warped(plane, view, size, cv2.INTER_LINEAR).astype(np.float32) for plane in cv2.split(planes)
        )
        tangent = (real - 128) + 1j * (imaginary - 128)
        if np.linalg.det(view[:, :2]) < 0:
            tangent = tangent.conj()
        heading = complex(*view[:, 0]) / math.hypot(*view[:, 0])
        return PseudoLabels(interior / 255, edge / 255, tangent * (heading**2 / 127), weight / WEIGHT_SCALE)


class _Strip(NamedTuple):
    planes: np.ndarray
    cell_weights: np.ndarray


class _Truth(NamedTuple):
    """The (H, W) masks that the student is judged against."""

    roofs: np.ndarray
    known: np.ndarray
    far_from_walls: np.ndarray
    """Within roofs, where the student must see no wall."""


class Teacher:
    """Labels the sources of a recipe, and mines them with the model that the run starts from."""

    def __init__(self, model: str, recipe: Recipe, device: str) -> None:
        self.settings, self.workers = recipe.pseudo_labels, core_count(None)
        self.ensemble = Ensemble(model, self.settings.scales, device, self.workers)
        self.student = None
        if recipe.start_from and self.settings.mining:
            self.student = Ensemble(recipe.start_from, [1], device, self.workers)

    def labelled(self, store: DatasetCache, progress: Reporter) -> PseudoLabelCache:
        """The store with this teacher's labels, which are computed unless an earlier call left them."""
        made_by = repr((self.ensemble.digest, self.student and self.student.digest, self.settings))
        folder = store.folder / hashlib.sha256(made_by.encode()).hexdigest()[:16]
        if not (folder / "starts.npy").exists():
            folder.mkdir(exist_ok=True)
            with staged(folder / "starts.npy") as index:
                np.save(index, self._write(store, index.parent, progress))
        return PseudoLabelCache(store.folder, folder)

    def _write(self, store: DatasetCache, folder: Path, progress: Reporter) -> np.ndarray:
        """Write the planes and the cells' weights, and return where each scene's start in both."""
        strips = [list(Window(0, 0, *shape).split(CORE, shape[1])) for shape in store.scenes["shape"].tolist()]
        tasks = (partial(self._strip, store, scene, strip) for scene, own in enumerate(strips) for strip in own)
        starts, cells = [(0, 0)], []
        with (folder / "planes").open("wb") as planes, closing(in_threads(tasks, self.workers)) as results:
            for scene, own in enumerate(strips):
                weights = []
                for _, result in zip(own, results, strict=False):
                    planes.write(result.planes.data)
                    weights.append(result.cell_weights.ravel())
                cells.append(np.concatenate(weights).cumsum())
                starts.append((planes.tell(), starts[-1][1] + len(cells[-1])))
                progress("Labelling", scene + 1, len(strips))
        np.save(folder / "cells.npy", np.concatenate(cells))
        return np.array(starts)

    def _strip(self, store: DatasetCache, scene: int, strip: Window) -> _Strip:
        squares = [self._square(store, scene, core) for core in strip.split(CORE, CORE)]
        return _Strip(*map(np.hstack, zip(*squares, strict=True)))

    def _square(self, store: DatasetCache, scene: int, core: Window) -> _Strip:
        pixels, supervision = store.pixels(scene), store.supervision(scene)
        whole = Window(0, 0, *pixels.shape[:2])
        window = core.grown(CONTEXT) & whole
        inner, pixels = core.within(window), pixels[window.within(whole)]
        tile = Tile(np.ascontiguousarray(pixels[..., :3]), pixels[..., 3] > 0)
        has_outlines = supervision in ("exact", "outlines")
        is_taught = supervision != "exact" and (not has_outlines or self.settings.share > 0)
        planes = np.zeros((*core.shape, PLANES if is_taught else 0), np.uint8)
        imaged = cell_shares(tile.valid[inner])
        if not imaged.any():
            return _Strip(planes, imaged)

        views = self.ensemble.views(tile) if is_taught else []
        if is_taught:
            labels = _pseudo_labels(views, store, scene, window)
            planes = _as_bytes(labels, 1 if has_outlines else SHARPENING)[inner]
        truth = _truth_of_outlines(store, scene, window, tile) if has_outlines else _truth_of_labels(labels, tile)
        weights = np.where(cell_shares(truth.roofs[inner]) > 0, BUILT_UP_PREFERENCE, 1)
        if self.student:
            wrong = _mistakes(self._student_view(tile, views), truth)
            weights += self.settings.mining * (cell_shares(wrong[inner]) / HARD_SHARE).clip(0, 1)
        return _Strip(planes, imaged**2 * weights)

    def _student_view(self, tile: Tile, teacher_views: list[np.ndarray]) -> np.ndarray:
        assert self.student
        if teacher_views and (self.ensemble.digest, self.ensemble.scales[0]) == (self.student.digest, 1):
            return teacher_views[0]
        return self.student.views(tile)[0]


def _pseudo_labels(views: list[np.ndarray], store: DatasetCache, scene: int, window: Window) -> PseudoLabels:
    labels = mean_of_views(views)
    if store.supervision(scene) != "boxes":
        return labels
    return corrected_by_boxes(labels, [box.shifted(-window.top, -window.left) for box in store.boxes(scene, window)])


def _truth_of_outlines(store: DatasetCache, scene: int, window: Window, tile: Tile) -> _Truth:
    walls = store.walls(scene, window).moved(np.array([[1, 0, -window.left], [0, 1, -window.top]]))
    outlines = distance_maps(walls, window.shape, WALL_REACH + 1)
    roofs = outlines.coverage > 0.5
    has_party_walls = not store.scenes["merged"][scene]
    return _Truth(roofs, tile.valid, roofs & (outlines.nearest > WALL_REACH) & has_party_walls)


def _truth_of_labels(labels: PseudoLabels, tile: Tile) -> _Truth:
    return _Truth(labels.interior > 0.5, tile.valid & (labels.weight > 0), np.zeros_like(tile.valid))


def _mistakes(fields: np.ndarray, truth: _Truth) -> np.ndarray:
    """A mask of where a student's (H, W, 6) bytes have the roofs wrong, slivers aside, or a wall within a roof."""
    seen = fields > 127
    wrong_roofs = (seen[..., INTERIOR] != truth.roofs) & truth.known
    false_walls = seen[..., EDGE] & truth.far_from_walls
    return cv2.max(
        cv2.morphologyEx(wrong_roofs.view(np.uint8), cv2.MORPH_OPEN, SLIVER),
        cv2.dilate(false_walls.view(np.uint8), SLIVER),
    )


def _as_bytes(labels: PseudoLabels, sharpening: float) -> np.ndarray:
    levels = np.linspace(0, 1, 256)
    sharpened = levels**sharpening / (levels**sharpening + (1 - levels) ** sharpening)
    table = np.rint(255 * sharpened * (levels >= FAINTEST)).astype(np.uint8)
    interior = cv2.LUT(cv2.convertScaleAbs(labels.interior, alpha=255), table)
    edge = cv2.convertScaleAbs(labels.edge * (labels.edge >= FAINTEST), alpha=255)
    tangent = [
        cv2.convertScaleAbs(part.copy(), alpha=127, beta=128) for part in (labels.tangent.real, labels.tangent.imag)
    ]
    return cv2.merge([interior, edge, *tangent, cv2.convertScaleAbs(labels.weight, alpha=WEIGHT_SCALE)])
