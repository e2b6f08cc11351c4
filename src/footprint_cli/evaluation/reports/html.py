"""What the HTML reports share: their templates, and pictures of buildings with outlines."""

import base64

import jinja2
import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import Grid
from footprint_cli.raster.drawing import encode


def render(package: str, template: str, **values: object) -> str:
    """Fill a template that lies in a package's folder. The values are escaped."""
    loader = jinja2.PackageLoader(package, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return templates.get_template(template).render(**values)


def jpeg_base64(pixels: np.ndarray) -> str:
    return base64.b64encode(encode(pixels, ".jpg")).decode()


def view_of(building: shapely.Geometry, min_length: float, side: int, plane: CRS | None) -> Grid:
    """A square of `side` pixels around a building, which shows at least `min_length` of the plane."""
    left, low, right, high = building.bounds
    step = max(1.5 * (right - left), 1.5 * (high - low), min_length) / side
    # North is up on a map, and y runs down in an image.
    scale = Affine.scale(step, -step if plane else step)
    centre = Affine.translation((left + right) / 2, (low + high) / 2)
    return Grid(centre @ scale @ Affine.translation(-side / 2, -side / 2), (side, side), plane)


def svg_path(polygons: np.ndarray, side: int) -> str:
    """The outlines, in pixels, as far as a square picture shows them."""
    lines = shapely.get_parts(shapely.clip_by_rect(shapely.boundary(polygons), -2, -2, side + 2, side + 2))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.coords) for line in lines)
