"""Generated inputs for scaling.py: inputs.py scene|sheets|terraces|layers SIZE FOLDER"""

import math
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from footprint_cli.evaluation.geometry import shifted
from footprint_cli.fields import Fields
from footprint_cli.grid import Grid
from footprint_cli.imagery.saved_fields import fields_writer
from footprint_cli.towns import generate_town
from footprint_cli.window import Window

SIDE = 1280
TOWN = generate_town(1, (SIDE, SIDE))


def scene(side: int, folder: Path) -> None:
    """A VRT that repeats one town."""
    TOWN.save(folder / "town.tif")
    size = f'xSize="{SIDE}" ySize="{SIDE}"'
    bands = [
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">town.tif</SourceFilename><SourceBand>{band}</SourceBand>'
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in product(range(0, side, SIDE), repeat=2)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    ]
    place = (
        f"<SRS>{TOWN.grid.crs}</SRS><GeoTransform>{', '.join(map(str, TOWN.grid.transform.to_gdal()))}</GeoTransform>"
    )
    (folder / "scene.vrt").write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{"".join(bands)}</VRTDataset>'
    )


def sheets(count: int, folder: Path) -> None:
    (folder / "sheets").mkdir(exist_ok=True)
    for number in range(count):
        row, column = divmod(number, 100)
        grid = TOWN.grid.cropped(Window(0, 0, 64, 64).shifted(64 * row, 64 * column))
        replace(TOWN, pixels=TOWN.pixels[:64, :64], grid=grid).save(folder / f"sheets/{number}.tif")


def terraces(houses: int, folder: Path) -> None:
    """Saved rasters of one block of houses, 20 by 30 pixels each."""
    rows = math.isqrt(houses // 2)
    y, x = np.ogrid[: rows * 30, : houses // rows * 20]
    edge = (2 - np.minimum(abs((x + 10.5) % 20 - 10), abs((y + 15.5) % 30 - 15))).clip(0, 1).astype(np.float32)
    grid = Grid(TOWN.grid.transform, edge.shape, TOWN.grid.crs)
    ones = np.ones_like(edge)
    with fields_writer(folder / "rasters", grid, grid.crs, 0.3) as write:
        write(grid.window, Fields.quantise(ones, edge, ones, ones > 0))


def layers(count: int, folder: Path) -> None:
    """A reference, and two copies in which each building is moved a little."""
    rng, (copy, building) = np.random.default_rng(0), np.divmod(np.arange(count), len(TOWN.polygons))
    places = np.column_stack(np.divmod(copy, math.isqrt(copy[-1]) + 1)) * SIDE
    for name, pixels in (("truth", 0), ("first", 2), ("second", 3)):
        polygons = TOWN.grid.to_map(
            shifted(shapely.simplify(TOWN.polygons, 0.2)[building], places + rng.normal(0, pixels, (count, 2)))
        )
        gpd.GeoDataFrame({"score": rng.random(count)}, geometry=polygons, crs=TOWN.grid.crs).to_file(
            folder / f"{name}.gpkg"
        )


if __name__ == "__main__":
    {"scene": scene, "sheets": sheets, "terraces": terraces, "layers": layers}[sys.argv[1]](
        int(sys.argv[2]), Path(sys.argv[3])
    )
