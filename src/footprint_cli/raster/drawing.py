"""Outlines on a picture."""

import cv2
import numpy as np
import shapely

YELLOW = (255, 230, 0)
FRACTION_BITS = 4


def draw_outlines(picture: np.ndarray, polygons: np.ndarray, colour: tuple[int, int, int] = YELLOW) -> None:
    """Draw polygons, in the picture's pixel coordinates, on (H, W, 3) RGB bytes."""
    # Clipping keeps far vertices within OpenCV's fixed-point range.
    lines = shapely.get_parts(
        shapely.clip_by_rect(shapely.boundary(polygons), -2, -2, picture.shape[1] + 2, picture.shape[0] + 2)
    )
    points, line = shapely.get_coordinates(lines, return_index=True)
    if len(points):
        fixed_point = np.rint((points - 0.5) * 2**FRACTION_BITS).astype(np.int32)
        parts = np.split(fixed_point, np.flatnonzero(np.diff(line)) + 1)
        cv2.polylines(picture, parts, False, colour, 1, cv2.LINE_AA, FRACTION_BITS)


def encode(picture: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
