"""The MapAI competition's IoU and Boundary IoU: for each tile, the mean over the classes in its reference."""

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from footprint_cli.evaluation.tiles import Tiles

BAND = 0.02
"""The boundary band's width, as a share of a tile's diagonal."""


def _iou(first: np.ndarray, second: np.ndarray) -> float:
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def _band(mask: np.ndarray) -> np.ndarray:
    """A mask's inner boundary band. The tile's border counts as a boundary."""
    square = np.ones((2 * max(round(BAND * np.hypot(*mask.shape)), 1) + 1,) * 2, np.uint8)
    return mask & (cv2.erode(mask.view(np.uint8), square, borderValue=[0]) == 0)


def measure_mapai(tiles: Tiles, predicted: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """The two metrics of each tile, from predicted and reference regions on the tiles' plane."""
    trees = [shapely.STRtree(regions) for regions in (predicted, truth)]
    rows = []
    for origin, size in zip(tiles.origins(np.arange(len(tiles.sizes))), tiles.sizes, strict=True):
        found = (tree.geometries[tree.query(shapely.box(*origin, *(origin + size)))] for tree in trees)
        shape = tuple(size[::-1].tolist())
        transform = Affine.translation(*origin)
        first, second = (geometry_mask(near, shape, transform) if len(near) else np.ones(shape, bool) for near in found)
        classes = ((first, second), (~first, ~second))
        rows.append(np.mean([(_iou(a, b), _iou(_band(a), _band(b))) for a, b in classes if b.any()], axis=0))
    return dict(zip(("mapai_iou", "mapai_boundary_iou"), np.transpose(rows), strict=True))
