"""A model's accuracy on the scenes of docs/measurements.md: accuracy.py DATA OUT [SCENE ...] [--set KEY=VALUE ...]

DATA is the folder that models/README.md describes. The mosaics and each result are left in OUT.
`--versus quality=best` runs each scene a second time with that option, and prints the changes.
"""

import argparse
import json
import time
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import Resampling

import footprint_cli
from footprint_cli.synthetic import generate_town

TILE = 500
RESOLUTION = 0.3
METRICS = ("iou", "f1_50", "f1_75", "recall_50_small", "recall_50_large", "polis", "vertex_ratio", "right_angles")
CONFIDENCE_METRICS = ("confidence_auc", "confidence_best_third", "confidence_calibration", "accepted_20")
FOR_CHOOSING = ("world", "banepa", "empty", "years", "infrared")
FOR_REPORTING = ("brazil", "sweden")
OTHERS = ("blurred", "coarse", "demo", "city", "rural")
BANEPA = Path("drone/val/banepa-east.tif")


def write_mosaic(tiles: list[np.ndarray], columns: int, path: Path) -> Path:
    """(H, W, bands) tiles in full rows, at a made-up place."""
    rows = [np.hstack(tiles[first : first + columns]) for first in range(0, len(tiles) - columns + 1, columns)]
    bands = np.moveaxis(np.vstack(rows), -1, 0)
    count, height, width = bands.shape
    place = {"crs": "EPSG:32633", "transform": Affine(RESOLUTION, 0, 500_000, 0, -RESOLUTION, 5_300_000)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype="uint8", tiled=True, **place) as file:
        file.write(bands)
    return path


def write_degraded(source: Path, path: Path, blur: float = 0, coarsening: int = 1) -> Path:
    """A copy of an RGB image with a Gaussian blur of so many pixels, or with pixels so many times as wide."""
    with rasterio.open(source) as file:
        height, width = file.height // coarsening, file.width // coarsening
        bands = file.read((1, 2, 3), out_shape=(height, width), resampling=Resampling.average)
        place = {"crs": file.crs, "transform": file.transform @ Affine.scale(coarsening)}
    if blur:
        bands = np.stack([cv2.GaussianBlur(band, (0, 0), blur) for band in bands])
    with rasterio.open(path, "w", "GTiff", width, height, 3, dtype="uint8", tiled=True, **place) as file:
        file.write(bands)
    return path


def read_picture(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def labelled_tiles(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """The top left square of each picture that is large enough, with that of its mask."""
    tiles = []
    for path in sorted((folder / "images").iterdir()):
        picture = read_picture(path)
        if min(picture.shape[:2]) >= TILE:
            mask = read_picture(folder / "gt" / f"{path.stem}.png")[:TILE, :TILE, :1] > 127
            tiles.append((picture[:TILE, :TILE], mask.astype(np.uint8)))
    return tiles


def measure(scene: str, data: Path, out: Path, options: dict[str, object]) -> dict[str, object]:
    def infer(image: Path, name: str = scene, **reading: object) -> Path:
        footprint_cli.infer(image, out / f"{name}.gpkg", overwrite=True, **reading, **options)
        return out / f"{name}.gpkg"

    def score(result: Path, truth: Path, **scoring: object) -> dict[str, object]:
        summary = footprint_cli.evaluate(result, truth, min_area=5, **scoring).summary()
        return {key: summary[key] and round(summary[key], 3) for key in METRICS + CONFIDENCE_METRICS if key in summary}

    def score_banepa(image: Path) -> dict[str, object]:
        return score(infer(image), (data / BANEPA).with_suffix(".geojson"), image=image)

    match scene:
        case "world":
            pictures, masks = map(list, zip(*labelled_tiles(data / "world/val"), strict=True))
            truth = write_mosaic(masks, 10, out / "world-truth.tif")
            return score(infer(write_mosaic(pictures, 10, out / "world.tif")), truth, dissolve=True)
        case "empty":
            pictures = [read_picture(path) for path in sorted((data / "empty/val").iterdir())]
            image = write_mosaic(pictures, 17, out / "empty.tif")
            summary = footprint_cli.infer(image, out / "empty.gpkg", overwrite=True, **options)
            return {"buildings_a_km2": round(summary.buildings / summary.area_km2, 1)}
        case "years":
            return score(*(infer(data / "years" / year, year) for year in ("2018", "2020")))
        case "infrared":
            # Copies without band names or a fourth band, so that nothing says what they hold.
            tiles = [rasterio.open(path).read() for path in sorted((data / "formats/naip-rgbn").glob("*.tif"))]
            enlarged = [cv2.resize(np.moveaxis(tile, 0, -1), None, None, 2, 2, cv2.INTER_CUBIC) for tile in tiles]
            colour, infrared, swapped = (
                infer(write_mosaic([tile[..., bands] for tile in enlarged], 4, out / f"{name}.tif"), name)
                for name, bands in (("colour", [0, 1, 2]), ("infrared", [3, 0, 1]), ("swapped", [2, 1, 0]))
            )
            return {"infrared_iou": score(infrared, colour)["iou"], "swapped_iou": score(swapped, colour)["iou"]}
        case "banepa":
            return score_banepa(data / BANEPA)
        case "blurred":
            return score_banepa(write_degraded(data / BANEPA, out / "blurred.tif", blur=2.2))
        case "coarse":
            return score_banepa(write_degraded(data / BANEPA, out / "coarse.tif", coarsening=4))
        case "demo":
            generate_town(0, (1024, 1024)).save(out / "demo.tif", out / "demo-truth.gpkg")
            return score(infer(out / "demo.tif"), out / "demo-truth.gpkg")
        case "brazil":
            return score(infer(data / "unseen/brazil"), data / "unseen/brazil.gpkg", image=data / "unseen/brazil")
        case "sweden":
            return score(infer(data / "unseen/sweden.tif"), data / "unseen/sweden.gpkg", dissolve=True)
        case "city":
            tiles = sorted(labelled_tiles(data / "world/train"), key=lambda tile: -cv2.connectedComponents(tile[1])[0])
            return {"wrote": str(write_mosaic([picture for picture, _ in tiles[:100]], 10, out / "city.tif"))}
        case "rural":
            tiles = [tile for tile in labelled_tiles(data / "world/train") if tile[0].any(axis=2).mean() > 0.99]
            open_ground = cycle(picture for picture, mask in tiles if not mask.any())
            hamlets = (picture for picture, mask in tiles if 0 < mask.mean() < 0.05)
            pictures = [next(open_ground if place % 9 else hamlets) for place in range(100)]
            return {"wrote": str(write_mosaic(pictures, 10, out / "rural.tif"))}
    raise SystemExit(f"Choose among: {', '.join(FOR_CHOOSING + FOR_REPORTING + OTHERS)}.")


def timed(scene: str, data: Path, out: Path, options: dict[str, object]) -> dict[str, object]:
    """A scene's figures, and the seconds that making, running and scoring it took."""
    started = time.perf_counter()
    return measure(scene, data, out, options) | {"seconds": round(time.perf_counter() - started, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("scenes", nargs="*", default=FOR_CHOOSING)
    parser.add_argument("--set", action="append", default=[], help="an option of infer, such as tta=true or model=FILE")
    parser.add_argument("--versus", help="a further option, for a second run of each scene")
    arguments = parser.parse_args()
    options = dict(map(parse_option, arguments.set))
    arguments.out.mkdir(parents=True, exist_ok=True)
    for scene in arguments.scenes:
        figures = timed(scene, arguments.data, arguments.out, options)
        print(scene, json.dumps(figures), flush=True)
        if arguments.versus:
            others = timed(scene, arguments.data, arguments.out, options | dict([parse_option(arguments.versus)]))
            print(scene, arguments.versus, json.dumps(others))
            print(scene, "change", json.dumps(changes(figures, others)), flush=True)


def changes(before: dict[str, object], after: dict[str, object]) -> dict[str, float]:
    pairs = {key: (before[key], after.get(key)) for key in before}
    return {key: round(new - old, 3) for key, (old, new) in pairs.items() if {type(old), type(new)} == {float}}


def parse_option(text: str) -> tuple[str, object]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


if __name__ == "__main__":
    main()
