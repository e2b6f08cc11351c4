"""Plain pictures: decoding them, drawing outlines on them and encoding them."""

from pathlib import Path

import cv2
import numpy as np
import shapely

from footprint_cli.errors import FootprintError

YELLOW = (255, 230, 0)
FRACTION_BITS = 4


def draw_outlines(picture: np.ndarray, polygons: np.ndarray, colour: tuple[int, int, int]) -> None:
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


def decode_picture(path: str | Path, shape: tuple[int, int] | None = None) -> np.ndarray:
    """A plain picture's RGB bytes, several times sooner than through GDAL."""
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION) if len(encoded) else None
    if pixels is None or (shape and pixels.shape[:2] != shape):
        size = f" of {shape[1]}x{shape[0]} pixels" if shape else ""
        raise FootprintError(f"{path} is damaged, or is not a picture{size}.")
    return pixels
