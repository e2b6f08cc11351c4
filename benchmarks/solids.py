"""The accuracy and the speed of roof planes and solids: solids.py [LIDAR_FOLDER]

The folder holds delft.gpkg, delft-1.laz, delft-2.laz, swiss.tif, swiss.copc.laz and st-barth.laz.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import geopandas
import laspy
import numpy as np
import rasterio
from affine import Affine
from measure import FOOTPRINT, make, measure, report

import footprint_cli
from footprint_cli.synthetic.roofs import TOWN_CRS, plan_houses, save_survey, survey

ROOF_MODEL = Path(__file__).parents[1] / "models/roofs.safetensors"
KINDS = ("gable", "hip", "flat", "stepped")


def is_closed_and_outward(solid, vertices):
    rings = [ring for surface in solid["boundaries"][0] for ring in surface]
    edges = Counter(edge for ring in rings for edge in zip(ring, np.roll(ring, -1).tolist(), strict=True))
    corners = [vertices[ring] - vertices[rings[0][0]] for ring in rings]
    volume = sum(ring[0] @ np.cross(ring, np.roll(ring, -1, axis=0)).sum(axis=0) for ring in corners)
    return volume > 0 and all(count == 1 == edges[end, start] for (start, end), count in edges.items())


def report_city(name, path):
    city = json.loads(path.read_bytes())
    vertices = np.array(city["vertices"], float)
    objects = city["CityObjects"].values()
    solids = [solid for one in objects for solid in one.get("geometry", [])]
    buildings = [one["attributes"] for one in objects if one["type"] == "Building"]
    closed = sum(is_closed_and_outward(solid, vertices) for solid in solids)
    median, most = np.nanquantile(np.array([one["rmse_m"] for one in buildings], float), [0.5, 0.95])
    print(
        f"{name}: {len(buildings)} buildings, LoD {dict(Counter(solid['lod'] for solid in solids))}, {closed} of "
        f"{len(solids)} solids closed and outward, rmse_m median {median:.3f} and 95% {most:.3f}"
    )


def delft(folder, data):
    files = sorted(data.glob("delft-*.laz"))
    bare = [folder / f"bare-{file.stem}.las" for file in files]
    for file, copy in zip(files, bare, strict=True):
        cloud = laspy.read(file)
        cloud.classification[:] = 0
        cloud.write(copy)
    for name, height in (("delft", files), ("delft-without-classes", bare)):
        output = folder / f"{name}.city.json"
        summary = footprint_cli.roofs(buildings=data / "delft.gpkg", height=height, output=output)
        report_city(f"{name} in {summary.seconds} s", output)
    footprint_cli.heights(data / "delft.gpkg", output := folder / "blocks.city.json", height=files)
    report_city("delft as blocks", output)


def swiss(data):
    """The outlines are the bundled model's."""
    points = data / "swiss.copc.laz"
    buildings = footprint_cli.infer(data / "swiss.tif", height=points)
    for name, imagery in (("points", {}), ("points and PolyRoof", {"images": data / "swiss.tif", "model": ROOF_MODEL})):
        faces = footprint_cli.roofs(buildings=buildings, height=points, **imagery)
        share = faces.area_m2[faces.slope_deg.notna()].sum() / faces.area_m2.sum()
        fit = np.quantile(faces.rmse_m.fillna(np.inf), 0.5, weights=faces.area_m2, method="inverted_cdf")
        print(f"swiss, {name}: {len(faces)} faces, slopes over {share:.0%} of the area, half of it within {fit} m")


def st_barth(folder, data):
    """It has no outlines, so `polygonize` draws them around its building points."""
    cloud, crs, cell = laspy.read(data / "st-barth.laz"), "EPSG:32620", 0.25
    transform = Affine(cell, 0, cloud.header.mins[0], 0, -cell, cloud.header.maxs[1])
    columns, rows = np.array(~transform @ (np.array(cloud.x), np.array(cloud.y)), int)[:, cloud.classification == 6]
    mask = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    mask[rows, columns] = 255
    profile = {"crs": crs, "transform": transform, "height": len(mask), "width": mask.shape[1], "count": 1}
    with rasterio.open(folder / "mask.tif", "w", dtype="uint8", **profile) as file:
        file.write(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5))), 1)
    buildings = footprint_cli.polygonize(folder / "mask.tif")
    footprint_cli.roofs(buildings=buildings, height=data / "st-barth.laz", output=folder / "st-barth.city.json")
    report_city("st-barth", folder / "st-barth.city.json")


def generated(folder, count, density):
    rng = np.random.default_rng(count)
    houses = plan_houses(rng, count, KINDS)
    outlines = geopandas.GeoSeries([house.outline for house in houses], crs=TOWN_CRS)
    points = save_survey(survey(rng, houses, density), folder / "town.las")
    slopes = footprint_cli.roofs(buildings=outlines, height=points).groupby("building_id").slope_deg.apply(list)
    right = Counter(house.kind for house, found in zip(houses, slopes, strict=True) if len(found) == house.faces)
    errors = np.concatenate([abs(np.subtract(found, house.slope)) for house, found in zip(houses, slopes, strict=True)])
    print(
        f"{count} generated roofs, {density} points a m²: the true number of faces for {right.total() / count:.1%} "
        f"({dict(right)}); slopes within 1° for {np.mean(errors <= 1):.1%} of faces, median error "
        f"{np.nanmedian(errors):.2f}°, largest {np.nanmax(errors):.2f}°"
    )
    measured = footprint_cli.heights(outlines, height=points)
    rises = np.array([house.width / 2 * np.tan(np.radians(house.slope)) + house.step for house in houses])
    eaves = np.array([house.eave for house in houses])
    for name, truth in (("eave_m", eaves), ("ridge_m", eaves + rises)):
        print(f"  {name}: errors from {min(measured[name] - truth):+.2f} to {max(measured[name] - truth):+.2f} m")


def speed(count):
    with tempfile.TemporaryDirectory() as name:
        make("surveyed_town", count, name)
        output = Path(name, "town.city.json")
        run = measure(
            FOOTPRINT, "roofs", "--buildings", Path(name, "houses.gpkg"), "--height", name, "-o", output, "-q"
        )
    report(f"roofs: {count} buildings, from LAZ to CityJSON", run, f"{count / run.seconds:.0f} a second")


if __name__ == "__main__":
    # The first run compiles.
    for count in (6, 1000, 3000):
        speed(count)
    with tempfile.TemporaryDirectory() as name:
        for density in (10, 4):
            generated(Path(name), 1000, density)
        for data in map(Path, sys.argv[1:]):
            delft(Path(name), data)
            st_barth(Path(name), data)
            swiss(data)
