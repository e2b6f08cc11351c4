"""What the first look loses and saves: first_look.py IMAGE_OR_FOLDER [...]

Each is run with and without it. A building is lost if under half of it is still outlined.
"""

import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

import footprint_cli


def timed(image: Path, model: object, first_look: bool) -> tuple[gpd.GeoDataFrame, float]:
    started = time.process_time()
    found = footprint_cli.infer(image, model=model, device="cpu", first_look=first_look)
    return found, time.process_time() - started


def lost(whole: np.ndarray, kept: np.ndarray) -> np.ndarray:
    first, second = shapely.STRtree(kept).query(whole)
    shared = np.bincount(first, shapely.area(shapely.intersection(whole[first], kept[second])), len(whole))
    return shared < shapely.area(whole) / 2


def main() -> None:
    model = footprint_cli.load_model()
    for source in map(Path, sys.argv[1:]):
        (whole, slow), (kept, fast) = (timed(source, model, first_look) for first_look in (False, True))
        missing = whole[lost(whole.geometry.values.to_numpy(), kept.geometry.values.to_numpy())]
        print(
            f"{source.name}: {len(missing)} of {len(whole)} lost, in {fast / slow:.2f} of the CPU time;",
            f"their areas are {sorted(missing.area_m2.round().astype(int))} m²",
        )


if __name__ == "__main__":
    main()
