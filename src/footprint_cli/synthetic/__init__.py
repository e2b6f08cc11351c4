"""Generated towns with exact building polygons, for the demo, tests, benchmarks and training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import rasterio.features
from affine import Affine
from pyproj import CRS

from footprint_cli.core.grid import Grid
from footprint_cli.synthetic.layout import plan_town
from footprint_cli.synthetic.painting import paint


@dataclass(frozen=True)
class Town:
    pixels: np.ndarray
    """(H, W, 3) bytes."""
    polygons: np.ndarray
    """One for each building, in pixel coordinates."""
    kinds: np.ndarray
    """For each building: house, terrace, courtyard, tank, wedge or warehouse."""
    grid: Grid
    heights: np.ndarray
    """For each building, in metres."""

    def above_ground(self) -> np.ndarray:
        """(H, W) metres. The roofs are flat, and there are no trees."""
        metres = np.zeros(self.grid.shape, np.float32)
        if len(self.polygons):
            rasterio.features.rasterize(zip(self.polygons, self.heights, strict=True), out=metres)
        return metres

    def save(self, image: Path, labels: Path | None = None) -> None:
        import geopandas

        height, width = self.grid.shape
        profile = {"crs": self.grid.crs, "transform": self.grid.transform, "height": height, "width": width}
        with rasterio.open(image, "w", count=3, dtype="uint8", tiled=True, compress="deflate", **profile) as file:
            file.write(self.pixels.transpose(2, 0, 1))
        if labels:
            outlines = self.grid.to_map(self.polygons)
            geopandas.GeoDataFrame({"kind": self.kinds}, geometry=outlines, crs=self.grid.crs).to_file(labels)


def generate_town(seed: int, shape: tuple[int, int] = (768, 768), resolution: float = 0.3) -> Town:
    """A random town of `shape` pixels. A seed and a ground size give the same buildings at any resolution."""
    rng = np.random.default_rng(seed)
    layout = plan_town(rng, shape[1] * resolution, shape[0] * resolution)
    grid = Grid(Affine(resolution, 0, 500_000, 0, -resolution, 5_300_000), shape, CRS.from_epsg(32633))
    in_metres = np.array([building.outline for building in layout.buildings], dtype=object)
    polygons = Grid(Affine.scale(resolution), shape, None).to_pixels(in_metres)
    kinds = np.array([building.kind for building in layout.buildings])
    return Town(paint(layout, rng, shape, resolution), polygons, kinds, grid, rng.uniform(3, 15, len(kinds)))
