"""changes_without_inference.py REGISTER ROOFS IMAGE OUT: `changes --image`, with a layer in place of the model's run.

All that follows the run is real, including the look at the probabilities and the imagery.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import pyogrio
import rasterio.features
import shapely
from affine import Affine

from footprint_cli.cli import main
from footprint_cli.core.footprints import Footprints
from footprint_cli.pipeline.interior import CELL
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.util.packing import pack

register, roofs, image, output = sys.argv[1:]


def replay(pipeline: Pipeline, *_: object) -> Iterator[Footprints]:
    started, grid = time.process_time(), pipeline.source.grid
    for block in pipeline.planned:
        window = pipeline.source.layout.window(block)
        *_, wkb, (scores,) = pyogrio.raw.read(roofs, bbox=grid.cropped(window).outline().bounds)
        polygons = grid.to_pixels(shapely.from_wkb(wkb))
        shape, place = np.floor_divide(window.shape, CELL), window.transform @ Affine.scale(CELL)
        interior = rasterio.features.rasterize(polygons, shape, transform=place, default_value=240, dtype="uint8")
        pipeline.interior.add(block, pack([interior]))
        pipeline.stats.imaged.append(window.box.wkb)
        is_own = shapely.contains_xy(window.box, *shapely.bounds(polygons)[:, :2].T)
        yield Footprints(grid.to_map(polygons[is_own], pipeline.crs), {"score": scores[is_own]}, pipeline.crs)
    print(f"of which the stand-in for inference took {time.process_time() - started:.1f} CPU s")


Pipeline.run = replay
sys.argv[1:] = ["changes", register, "--image", image, "-o", output, "--overwrite", "--quiet"]
main()
