"""The stream of training samples."""

from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, default_collate

from footprint_cli.core.window import Window
from footprint_cli.model.card import band_range
from footprint_cli.training.augmentation import distance_from_random_line, random_view, recolour, warp, warped
from footprint_cli.training.cache import CELL, DatasetCache
from footprint_cli.training.collage import copy_paste, fill_from, join_at_seam, label_fill_as_background, mixup
from footprint_cli.training.decoys import with_decoys
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.hard_cases import in_false_colour, with_cast_shadows, with_cloud, with_shaded_slopes
from footprint_cli.training.pseudo_labels import with_pseudo_labels
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.targets import Sample, draw_sample
from footprint_cli.training.walls import Walls
from footprint_cli.util.threads import core_count

MAX_FILLS, FULL = 3, 0.97
MAX_LOADERS = 14
STEPS_A_LOADER = 10
"""A loader process takes seconds to start, which fewer steps than this do not repay."""


class Samples(Dataset[Any]):
    """A sample depends on the seed and its index alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, stores: list[DatasetCache], recipe: Recipe) -> None:
        self.stores, self.recipe = stores, recipe
        sampling_weights = [store.scene_weights() for store in stores]
        shares = [
            source.weight * sampling_weight / sampling_weight.sum()
            for source, sampling_weight in zip(recipe.train, sampling_weights, strict=True)
        ]
        self.cumulative_share = np.concatenate(shares).cumsum()
        self.first_scenes = np.cumsum([0, *map(len, sampling_weights)])

    def draw_scene(self, rng: np.random.Generator) -> tuple[DatasetCache, int]:
        drawn = _draw(rng, self.cumulative_share)
        source = self.first_scenes.searchsorted(drawn, "right") - 1
        return self.stores[source], drawn - self.first_scenes[source]

    def drawn(self, index: int) -> Sample[np.ndarray]:
        """The sample of this index, with its targets as maps."""
        raise NotImplementedError

    def __getitem__(self, index: int) -> Any:
        return self.drawn(index)

    def batches(self, first: int, last: int, world: DistributedContext) -> DataLoader:
        """This process's share of the steps from `first` up to `last`."""
        size, device = self.recipe.batch_size, world.device
        starts = range((first * world.size + world.rank) * size, last * world.size * size, world.size * size)
        # On the CPU every core is better spent on the network.
        loaders = 0 if device.type == "cpu" else min(core_count(None) // world.local_size - 1, MAX_LOADERS)
        loaders = min(loaders, (last - first) // STEPS_A_LOADER)
        return DataLoader(
            self,
            batch_sampler=(list(range(start, start + size)) for start in starts),
            num_workers=max(loaders, 0),
            collate_fn=_collate,
            worker_init_fn=_use_one_thread,
            pin_memory=device.type == "cuda",
            multiprocessing_context="spawn" if loaders > 0 else None,
        )


class Crops(Samples):
    def drawn(self, index: int) -> Sample[np.ndarray]:
        rng, settings = np.random.default_rng([self.recipe.seed, index]), self.recipe.augmentation
        sample = self._crop(rng)
        if rng.random() < settings.paste:
            sample = copy_paste(sample, self._crop(rng))
        if rng.random() < settings.decoys:
            sample = with_decoys(rng, sample, self.recipe.resolution)
        if _happens(rng, settings.fill):
            for _ in range(MAX_FILLS):
                if sample.valid.mean() < FULL:
                    sample = fill_from(rng, sample, self._crop(rng))
        if rng.random() < settings.seam:
            sample = join_at_seam(rng, sample, self._crop(rng))
        if rng.random() < settings.blend:
            sample = mixup(rng, sample, self._crop(rng))
        for chance, change in (
            (settings.shaded_slopes, with_shaded_slopes),
            (settings.cast_shadows, with_cast_shadows),
            (settings.infrared, in_false_colour),
            (settings.clouds, with_cloud),
        ):
            if _happens(rng, chance):
                sample = change(rng, sample)
        colours = sample.pixels[..., 2::-1] if _happens(rng, settings.swapped) else sample.pixels[..., :3]
        pixels = recolour(rng, np.ascontiguousarray(colours), settings)
        if self.recipe.inputs != "imagery":
            pixels = np.dstack([pixels, sample.pixels[..., 3]])
        if self.recipe.inputs == "both" and rng.random() < settings.height_gap:
            pixels[distance_from_random_line(rng, len(pixels)) > 0, 3] = 0
        sample = sample._replace(pixels=cv2.bitwise_and(pixels, pixels, mask=(sample.valid > 0).view(np.uint8)))
        sample = label_fill_as_background(sample) if rng.random() < settings.collar else sample
        return sample._replace(pixels=np.ascontiguousarray(sample.pixels[..., band_range(self.recipe.bands)]))

    def _crop(self, rng: np.random.Generator) -> Sample[np.ndarray]:
        size, (store, scene) = self.recipe.crop_size, self.draw_scene(rng)
        pixels = store.pixels(scene)
        extent = np.array(pixels.shape[1::-1])
        cell = divmod(_draw(rng, store.cells(scene)), -(-extent[0] // CELL))
        # Centres keep away from the border, where most of a crop would be spent on no imagery.
        inset = np.minimum(size / 2, extent / 2)
        centre = ((np.array(cell[::-1]) + rng.random(2)) * CELL).clip(inset, extent - inset)

        view = random_view(rng, centre, size, self.recipe.augmentation)
        x, y = centre.astype(int).tolist()
        whole = Window(0, 0, *pixels.shape[:2])
        window = Window(y, x, y, x).grown(int(0.71 * size * self.recipe.augmentation.scale) + 3) & whole
        # OpenCV cannot warp from an image over 32,767 pixels a side.
        from_window = np.column_stack([view[:, :2], view @ [window.left, window.top, 1]])
        crop, valid = warp(pixels[window.within(whole)], from_window, size)
        if self.recipe.inputs != "imagery":
            height = warped(store.height(scene)[window.within(whole)], from_window, size, cv2.INTER_LINEAR)
            crop, valid = np.dstack([crop, height]), valid & ((height > 0) | (self.recipe.inputs == "both"))
        walls = store.walls(scene, window.grown(int(2 * self.recipe.targets.gap_width))).moved(view)
        has_outlines = store.supervision(scene) in ("exact", "outlines")
        if not has_outlines:
            walls = Walls(*(part[:0] for part in walls))
        sample = draw_sample(crop, valid, walls, store.scenes["merged"][scene], self.recipe.targets)
        if labels := store.pseudo_labels(scene, window, from_window, size):
            return with_pseudo_labels(sample, labels, self.recipe.pseudo_labels.share if has_outlines else 1)
        return sample


def _happens(rng: np.random.Generator, chance: float) -> bool:
    """True with this chance. A chance of 0 draws nothing, so that a setting which is off changes no other crop."""
    return chance > 0 and rng.random() < chance


def _collate(samples: list[Any]) -> Any:
    """Maps travel in 16 bits: copying them is what limits a GPU's loaders. Lists are padded to one length."""
    batch = {}
    for name, parts in zip(samples[0]._fields, zip(*samples, strict=True), strict=True):
        tensors = list(map(torch.from_numpy, parts))
        if name in ("vertices", "sides"):
            batch[name] = pad_sequence(tensors, batch_first=True)
        else:
            batch[name] = default_collate(tensors if name == "pixels" else [tensor.half() for tensor in tensors])
    return type(samples[0])(**batch)


def _use_one_thread(loader: int) -> None:
    cv2.setNumThreads(1)


def _draw(rng: np.random.Generator, cumulative: np.ndarray) -> int:
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], "right"))
