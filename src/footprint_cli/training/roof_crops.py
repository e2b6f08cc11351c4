"""The stream of training samples for roofs: each is one whole roof."""

from typing import Generic, NamedTuple

import numpy as np

from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.model.card import PolyRoofConfig
from footprint_cli.roof_faces.framing import scaled
from footprint_cli.training.augmentation import recolour
from footprint_cli.training.crops import Samples
from footprint_cli.training.targets import Array, Sample, draw_sample
from footprint_cli.training.walls import Walls

MAX_OVERSIZE = 1.04
MAX_SHIFT = 0.015
"""A share of the crop's side. With MAX_OVERSIZE it keeps a roof inside the crop, given its margin."""


class RoofSample(NamedTuple, Generic[Array]):
    """A training sample for PolyRoof. A batch pads `vertices` and `sides` with zeros."""

    pixels: Array
    interior: Array
    edge: Array
    vertices: Array
    """(V, 3): x, y and 1."""
    sides: Array
    """(S, 3): the vertex that each starts at, the one that it ends at, and its face, counted from 1."""


class RoofCrops(Samples):
    def _roof(self, index: int) -> tuple[Sample[np.ndarray], Walls]:
        rng = np.random.default_rng([self.recipe.seed, index])
        size = self.recipe.crop_size
        store, scene = self.draw_scene(rng)
        source = store.pixels(scene)[..., :3]
        zoom = self.recipe.augmentation.scale
        pixels, stretch = scaled(source, round(size * rng.uniform(1 / zoom, min(zoom, MAX_OVERSIZE))))
        view = np.diag([*stretch, 1])
        for axis in (0, 1):
            if rng.random() < 0.5:
                pixels = np.flip(pixels, 1 - axis)
                view[axis] = [0, 0, pixels.shape[1 - axis]] - view[axis]
        if rng.random() < 0.5:
            pixels = pixels.swapaxes(0, 1)
            view = view[[1, 0, 2]]
        top, left = ((np.array(pixels.shape[:2]) - size) / 2 + rng.uniform(-1, 1, 2) * MAX_SHIFT * size).astype(int)
        crop = Tile.all_valid(pixels).crop(Window(top, left, top + size, left + size))
        view[:2, 2] -= left, top
        walls = store.walls(scene, Window(0, 0, *source.shape[:2])).moved(view[:2])
        if np.linalg.det(view) < 0:
            walls = walls._replace(start=walls.end, end=walls.start)
        pixels = recolour(rng, np.ascontiguousarray(crop.pixels), self.recipe.augmentation) * crop.valid[..., None]
        # The black around a roof counts as ground.
        return draw_sample(pixels, np.ones_like(crop.valid), walls, False, self.recipe.targets), walls

    def drawn(self, index: int) -> Sample[np.ndarray]:
        return self._roof(index)[0]

    def __getitem__(self, index: int) -> Sample[np.ndarray] | RoofSample[np.ndarray]:
        sample, walls = self._roof(index)
        if not isinstance(self.recipe.architecture, PolyRoofConfig):
            return sample
        points, ends = np.unique([walls.start, walls.end], return_inverse=True)
        vertices = np.column_stack([points.real, points.imag, np.ones(len(points))]).astype(np.float32)
        sides = np.column_stack([*ends, walls.building + 1])
        return RoofSample(sample.pixels, sample.interior, sample.edge, vertices, sides)
