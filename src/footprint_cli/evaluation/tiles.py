"""Many small images laid out on one plane, far enough apart to be scored as one scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from affine import Affine

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.grid import Grid
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.evaluation.geometry import shifted
from footprint_cli.raster.resampling import between_centres, reach_of

MAX_DETECTIONS = 100
MAX_CAPPED_SIDE = 1024
"""COCO's cap on detections is meant for tiles. Larger images are scenes, and have none."""


@dataclass(frozen=True)
class Tiles:
    """A square array of images on one plane, numbered row by row."""

    sizes: np.ndarray
    """(N, 2): each image's width and height in pixels."""
    scales: np.ndarray
    """(N,): the plane's units a pixel."""
    names: list[str]

    @property
    def across(self) -> int:
        return math.isqrt(len(self.sizes)) + 1

    def under(self, points: np.ndarray) -> np.ndarray:
        """The index of the image under each of (N, 2) points of the plane."""
        return (points // self.pitch).astype(int) @ [1, self.across]

    @cached_property
    def pitch(self) -> float:
        """The distance between neighbouring images' origins."""
        return 2 * float((self.sizes * self.scales[:, None]).max(initial=1))

    def origins(self, tile: np.ndarray) -> np.ndarray:
        """(N, 2): where the given images' top left corners lie on the plane."""
        return np.stack(np.divmod(tile, self.across)[::-1], axis=-1) * self.pitch

    def lay_out(self, buildings: Footprints) -> Footprints:
        """Move buildings from their `tile`'s pixel coordinates to the plane, and clip them to that image."""
        tile = buildings.columns["tile"]
        polygons = buildings.polygons.copy()
        bounds = shapely.bounds(polygons).reshape(-1, 4)
        sizes = self.sizes[tile]
        over = (bounds[:, :2] < 0).any(axis=1) | (bounds[:, 2:] > sizes).any(axis=1)
        polygons[over] = shapely.buffer(shapely.intersection(polygons[over], shapely.box(0, 0, *sizes[over].T)), 0)
        scales = np.repeat(self.scales[tile], shapely.get_num_coordinates(polygons))[:, None]
        return Footprints(
            shifted(shapely.transform(polygons, lambda points: points * scales), self.origins(tile)), buildings.columns
        )

    def within_cap(self, tile: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Whether each detection is among those that COCO counts: the highest-scoring ones of its image."""
        order = np.lexsort((-scores, tile))
        ranks = np.empty(len(tile), int)
        ranks[order] = np.arange(len(tile)) - np.searchsorted(tile[order], tile[order])
        return (ranks < MAX_DETECTIONS) | (self.sizes.max(axis=1)[tile] > MAX_CAPPED_SIDE)

    def view(self, grid: Grid) -> tuple[int, Grid]:
        """The tile under a grid of the plane, and that grid in the tile's pixel coordinates."""
        tile = int(self.under(np.array(grid.outline().centroid.coords[0])))
        to_pixels = Affine.scale(1 / self.scales[tile]) @ Affine.translation(*-self.origins(np.array(tile)))
        return tile, Grid(to_pixels @ grid.transform, grid.shape, None)


def picture(read: Callable[[Window], Tile], view: Grid) -> np.ndarray:
    """An image's RGB bytes on a grid that is given in its pixel coordinates."""
    window = reach_of(view.transform, view.window)
    matrix = between_centres(view.transform, window, view.window)
    return cv2.warpAffine(read(window).pixels, matrix, view.shape[::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
