"""Draw the solids of a CityJSON file from the south-west: draw_city.py [CITY_JSON PICTURE]

Without arguments it models a generated town from its points, and draws city.png. Blocks get grey roofs.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import geopandas
import numpy as np
from PIL import Image

import footprint_cli
from footprint_cli.synthetic.roofs import TOWN_CRS, plan_houses, save_survey, survey

COLOURS = {"RoofSurface": (214, 96, 66), "WallSurface": (244, 238, 224), "block": (150, 160, 175)}
TOWARDS_VIEWER = np.array([-0.42, -0.66, 0.62])
TOWARDS_SUN = np.array([-0.62, -0.15, 0.77])
SUPERSAMPLING = 2


def surfaces(city: dict) -> Iterator[tuple[list[np.ndarray], tuple[int, int, int]]]:
    """The rings and the colour of each surface but the ground."""
    vertices = np.array(city["vertices"]) * city["transform"]["scale"]
    for building in city["CityObjects"].values():
        for solid in building.get("geometry", []):
            for rings, meaning in zip(solid["boundaries"][0], solid["semantics"]["values"][0], strict=True):
                kind = solid["semantics"]["surfaces"][meaning]["type"]
                if kind != "GroundSurface":
                    is_block = (kind, solid["lod"]) == ("RoofSurface", "1.2")
                    yield [vertices[ring] for ring in rings], COLOURS["block" if is_block else kind]


def draw(city: dict, width: int) -> Image.Image:
    """An orthographic view with a depth buffer. Surfaces are drawn only from outside, so a reversed one is a hole."""
    right = np.cross([0, 0, 1], TOWARDS_VIEWER)
    view = np.array([right, np.cross(right, TOWARDS_VIEWER), TOWARDS_VIEWER])
    view /= np.linalg.norm(view, axis=1, keepdims=True)
    seen = np.array(city["vertices"]) * city["transform"]["scale"] @ view.T
    low, extent = seen.min(axis=0) - 2, np.ptp(seen, axis=0) + 4
    scale = SUPERSAMPLING * width / extent[0]
    shape = int(extent[1] * scale), int(extent[0] * scale)
    picture, depth, owner = np.full((*shape, 3), 255, np.uint8), np.zeros(shape), np.zeros(shape, int)
    for number, (rings, colour) in enumerate(surfaces(city), 1):
        normal = np.cross(rings[0], np.roll(rings[0], -1, axis=0)).sum(axis=0)
        normal /= np.linalg.norm(normal)
        if (facing := view @ normal)[2] < 0.01:
            continue
        rings = [(ring @ view.T - low) * scale for ring in rings]
        corner = rings[0][:, :2].min(axis=0).astype(int)
        mask = np.zeros((rings[0][:, :2].max(axis=0).astype(int) - corner + 2)[::-1], np.uint8)
        cv2.fillPoly(mask, [np.rint(16 * (ring[:, :2] - corner)).astype(np.int32) for ring in rings], 1, shift=4)
        y, x = np.nonzero(mask) + corner[::-1, None]
        nearness = (rings[0][0] @ facing - x * facing[0] - y * facing[1]) / facing[2]
        shown = nearness.clip(max=rings[0][:, 2].max()) > depth[y, x]
        y, x = y[shown], x[shown]
        depth[y, x], owner[y, x] = nearness[shown], number
        picture[y, x] = np.multiply(colour, 0.6 + 0.4 * max(normal @ TOWARDS_SUN, 0))
    picture[(owner != np.roll(owner, 1, axis=0)) | (owner != np.roll(owner, 1, axis=1))] = 60
    return Image.fromarray(picture).reduce(SUPERSAMPLING)


def generated_city() -> dict:
    rng = np.random.default_rng(0)
    houses = plan_houses(rng, 16)
    outlines = geopandas.GeoSeries([house.outline for house in houses], crs=TOWN_CRS)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "town.city.json")
        points = save_survey(survey(rng, houses), Path(folder, "town.las"))
        footprint_cli.roofs(buildings=outlines, height=points, output=output)
        return json.loads(output.read_bytes())


if __name__ == "__main__":
    if sys.argv[1:]:
        draw(json.loads(Path(sys.argv[1]).read_bytes()), 2000).save(sys.argv[2])
    else:
        picture = draw(generated_city(), 1000).quantize(64, dither=Image.Dither.NONE)
        picture.save(Path(__file__).with_name("city.png"), optimize=True)
