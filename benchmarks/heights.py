"""How right the heights are on classified points and generated hillsides.

python benchmarks/heights.py [BUILDINGS POINTS...]
"""

import sys
import tempfile
from pathlib import Path

import geopandas
import laspy
import numpy as np
import rasterio
import shapely

import footprint_cli
from footprint_cli.synthetic import generate_town

NEARBY_GROUND = 6


def measured(folder, buildings, height):
    footprint_cli.heights(buildings, folder / "heights.parquet", height=height, overwrite=True)
    return geopandas.read_parquet(folder / "heights.parquet").height_m.to_numpy(float)


def report(name, errors):
    known = abs(errors[np.isfinite(errors)])
    median, most, worst = np.quantile(known, [0.5, 0.95, 1])
    print(f"{name}: {len(known)} of {len(errors)} buildings, median {median:.2f}, 95% {most:.2f}, worst {worst:.2f} m")


def against_classes(folder, buildings, files):
    """The truth is the median of a polygon's building points, less that of the ground points around it."""
    clouds = [laspy.read(file) for file in files]
    x, y, z, classes = np.hstack([[cloud.x, cloud.y, cloud.z, cloud.classification] for cloud in clouds])
    polygons = geopandas.read_file(buildings).geometry
    medians = []
    for areas, kind in ((polygons, 6), (polygons.buffer(NEARBY_GROUND), 2)):
        area, point = shapely.STRtree(shapely.points(x, y)[classes == kind]).query(areas, "contains")
        medians.append(geopandas.pd.Series(z[classes == kind][point]).groupby(area).median().reindex(range(len(areas))))
    truth = (medians[0] - medians[1]).to_numpy()
    report("Classified points", measured(folder, buildings, files) - truth)
    for number, cloud in enumerate(clouds):
        cloud.classification[:] = 0
        cloud.write(folder / f"bare{number}.las")
    report("The same without classes", measured(folder, buildings, sorted(folder.glob("bare*.las"))) - truth)


def on_hillsides(folder, slope):
    errors = []
    for seed in range(100, 110):
        town = generate_town(seed)
        town.save(folder / "town.tif", folder / "town.gpkg")
        y, x = np.indices(town.grid.shape) * 0.3
        ground = 300 + slope * (x * np.cos(seed) + y * np.sin(seed)) + 1.5 * np.sin(x / 45) * np.cos(y / 60)
        numbers = rasterio.features.rasterize(zip(town.polygons, range(1, 9999), strict=False), ground.shape)
        heights = town.heights + 3
        roofs = [np.median(ground[numbers == number]) + height for number, height in enumerate(heights, 1)]
        place = {"crs": town.grid.crs, "transform": town.grid.transform, "width": 768, "height": 768}
        with rasterio.open(folder / "dsm.tif", "w", count=1, dtype="float32", **place) as file:
            file.write(np.where(numbers, np.array([0, *roofs])[numbers], ground), 1)
        errors.append(measured(folder, folder / "town.gpkg", folder / "dsm.tif") - heights)
    report(f"Ten towns on a slope of {slope:.0%}", np.concatenate(errors))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if sys.argv[1:]:
            against_classes(Path(name), sys.argv[1], sys.argv[2:])
        for slope in (0.05, 0.15, 0.3):
            on_hillsides(Path(name), slope)
