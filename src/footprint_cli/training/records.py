"""What a run leaves beside its model: a picture of samples, a CSV log and a plot of it."""

import csv
import math
from pathlib import Path

import cv2
import numpy as np

from footprint_cli.raster.drawing import YELLOW, encode
from footprint_cli.training.targets import Sample
from footprint_cli.util.files import staged

SAMPLES_PER_ROW = 6
PANELS_PER_ROW = 4


def write_samples(samples: list[Sample[np.ndarray]], path: Path) -> None:
    """Whole rows of crops, and their heights, above the targets: roofs grey, walls by direction, no loss black."""
    pictures = []
    for sample in samples:
        edge, valid = sample.edge[..., None], sample.valid[..., None]
        hue = np.arctan2(sample.tangent[1], sample.tangent[0]) % (2 * np.pi) * (90 / np.pi)
        colours = cv2.cvtColor(np.dstack([hue, *[np.full_like(hue, 255)] * 2]).astype(np.uint8), cv2.COLOR_HSV2RGB)
        views = [sample.pixels[..., first : first + 3] for first in range(0, sample.pixels.shape[2], 3)]
        outlined = [view + (np.array(YELLOW) - view) * 0.5 * edge**4 * valid for view in views]
        targets = (40 + 120 * sample.interior[..., None]) * (1 - edge) + colours * edge
        targets *= sample.interior_weight[..., None] > 0
        pictures.append(
            np.pad(np.vstack([*outlined, targets]).astype(np.uint8), [(3, 3), (3, 3), (0, 0)], constant_values=255)
        )
    rows = [np.hstack(pictures[start : start + SAMPLES_PER_ROW]) for start in range(0, len(pictures), SAMPLES_PER_ROW)]
    with staged(path) as draft:
        draft.write_bytes(encode(np.vstack(rows), ".png"))


def _columns(history: list[dict[str, float]]) -> list[str]:
    return list(dict.fromkeys(key for row in reversed(history) for key in row))


def write_log(history: list[dict[str, float]], path: Path) -> None:
    with staged(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _columns(history))
        writer.writeheader()
        writer.writerows(history)


def plot_curves(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    columns = [column for column in _columns(history) if column not in ("epoch", "step", "seconds")]
    rows = max(math.ceil(len(columns) / PANELS_PER_ROW), 1)
    figure = Figure((3 * PANELS_PER_ROW, 2 * rows))
    figure.subplots_adjust(0.05, 0.15 / rows, 0.98, 1 - 0.15 / rows, 0.3, 0.45)
    for number, column in enumerate(columns, 1):
        epochs, values = zip(*((row["epoch"], row[column]) for row in history if column in row), strict=True)
        axes = figure.add_subplot(rows, PANELS_PER_ROW, number)
        axes.plot(epochs, values, marker=".")
        axes.set_title(column, fontsize=9, parse_math=False)
        axes.locator_params(nbins=3)
    with staged(path) as draft:
        figure.savefig(draft, format="png")
