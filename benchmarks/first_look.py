"""What the first look loses and saves: first_look.py SOURCE [SOURCE ...]

A source is imagery, or a folder with `images`, whose pictures are run one by one. Each is run with and without the
first look. A building is lost if under half of it is still outlined. Those that `gt` calls ground do not count.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import shapely

import footprint_cli

MODEL = footprint_cli.load_model()


def compared(image: object, labels: np.ndarray | None = None, **reading: object) -> Counter:
    totals, found = Counter(), {}
    for first_look in (False, True):
        started = time.process_time()
        result = footprint_cli.infer(image, model=MODEL, device="cpu", first_look=first_look, **reading)
        totals["with" if first_look else "without"] = time.process_time() - started
        found[first_look] = result.geometry.to_numpy()
    whole, kept = found[False], found[True]
    if labels is not None:
        x, y = shapely.get_coordinates(shapely.point_on_surface(whole)).astype(int).T
        whole = whole[labels[abs(y), x] > 127]
    first, second = shapely.STRtree(kept).query(whole)
    shared = np.bincount(first, shapely.area(shapely.intersection(whole[first], kept[second])), len(whole))
    return totals + Counter(buildings=len(whole), lost=int((shared < shapely.area(whole) / 2).sum()))


def measured(source: Path) -> Counter:
    if not (source / "images").is_dir():
        return compared(source)
    totals = Counter()
    for picture in sorted((source / "images").iterdir()):
        mask = source / f"gt/{picture.stem}.png"
        totals += compared(picture, cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE) if mask.exists() else None, res=0.3)
    return totals


if __name__ == "__main__":
    for source in map(Path, sys.argv[1:]):
        totals = measured(source)
        share = totals["with"] / totals["without"]
        print(f"{source}: {totals['lost']} of {totals['buildings']} lost, in {share:.2f} of the CPU time", flush=True)
