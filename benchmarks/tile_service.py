"""The buildings from a tile server that fails a third of first requests, against those from its file.

python benchmarks/tile_service.py IMAGE [xyz] [wms]
"""

import os
import sys
from pathlib import Path

import geopandas as gpd
import shapely

import footprint_cli
from footprint_cli.raster.mosaic import Mosaic

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tile_server

PATHS = {"xyz": "/xyz/{z}/{x}/{y}.jpg", "wms": "/wms?SERVICE=WMS&CRS=EPSG:3857&BBOX=-2e7,-2e7,2e7,2e7"}


def iou(first: gpd.GeoSeries, second: gpd.GeoSeries) -> float:
    one, other = (shapely.union_all(layer.to_crs(first.crs).make_valid()) for layer in (first, second))
    return (one & other).area / (one | other).area


def main(image: str, *kinds: str) -> None:
    os.environ["GDAL_HTTP_RETRY_DELAY"] = "0.01"
    grid = Mosaic(image).grid
    area = gpd.GeoSeries([grid.outline()], crs=grid.crs)
    expected = footprint_cli.infer(image).geometry
    print(f"file: {len(expected)} buildings")
    for kind in kinds or PATHS:
        with tile_server.serving(image) as server:
            server.fault = tile_server.a_third_of_first_requests
            found = footprint_cli.infer(server.root + PATHS[kind], aoi=area).geometry
        repeated = sum(count > 1 for count in server.asked.values())
        print(
            f"{kind}: {len(found)} buildings, iou {iou(expected, found):.3f}; {repeated} of {len(server.asked)} "
            f"requests repeated, no tile sent more than {max(server.sent.values())} times"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
