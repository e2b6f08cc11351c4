"""The stream of training samples."""

import numpy as np
from torch.utils.data import Dataset

from footprint_cli.recipe import Recipe
from footprint_cli.training.augmentation import random_view, recolour, warp
from footprint_cli.training.cache import CELL, CachedScene
from footprint_cli.training.targets import Sample, draw_sample
from footprint_cli.window import Window


class Crops(Dataset[Sample[np.ndarray]]):
    """A crop depends on the seed and its index alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, sources: list[list[CachedScene]], recipe: Recipe) -> None:
        self.recipe = recipe
        self.scenes = [scene for scenes in sources for scene in scenes]
        appeals = [np.array([scene.appeal for scene in scenes]) for scenes in sources]
        shares = [source.weight * appeal / appeal.sum() for source, appeal in zip(recipe.train, appeals, strict=True)]
        self.cumulative_share = np.concatenate(shares).cumsum()

    def __getitem__(self, index: int) -> Sample[np.ndarray]:
        rng, size = np.random.default_rng([self.recipe.seed, index]), self.recipe.crop_size
        scene = self.scenes[_draw(rng, self.cumulative_share)]
        pixels, cells = scene.pixels(), scene.cells()
        cell = np.unravel_index(_draw(rng, cells.cumsum()), cells.shape)
        extent = np.array(pixels.shape[1::-1])
        # Centres keep away from the border, where most of a crop would be spent on no imagery.
        inset = np.minimum(size / 2, extent / 2)
        centre = ((np.array(cell[::-1]) + rng.random(2)) * CELL).clip(inset, extent - inset)

        view = random_view(rng, centre, size, self.recipe.augmentation)
        x, y = centre.astype(int)
        window = Window(y, x, y, x).grown(int(size * self.recipe.augmentation.scale))
        crop, valid = warp(np.asarray(pixels), view, size)
        crop = recolour(rng, crop, self.recipe.augmentation) * valid[..., None]
        return draw_sample(crop, valid, scene.walls(window).moved(view), scene.merged, self.recipe.targets)


def _draw(rng: np.random.Generator, cumulative: np.ndarray) -> int:
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))
