"""What a run leaves beside its model: a picture of samples, a CSV log and a plot of it."""

import csv
from pathlib import Path

import cv2
import numpy as np

from footprint_cli.drawing.outlines import YELLOW, encode
from footprint_cli.files import staged
from footprint_cli.training.targets import Sample

SAMPLES_A_ROW = 6
PANEL = (190, 300)
PANELS_A_ROW = 4
INK, LINE = (60, 60, 60), (0, 114, 178)


def _save_picture(picture: np.ndarray, path: Path) -> None:
    with staged(path) as draft:
        draft.write_bytes(encode(picture, ".png"))


def _grid(pictures: list[np.ndarray], across: int) -> np.ndarray:
    pictures = pictures + [np.full_like(pictures[0], 255)] * (-len(pictures) % across)
    return np.vstack([np.hstack(pictures[start : start + across]) for start in range(0, len(pictures), across)])


def write_samples(samples: list[Sample[np.ndarray]], path: Path) -> None:
    """Each crop, and its heights, above its targets: the interior in grey, and the walls coloured by direction."""
    pictures = []
    for sample in samples:
        edge, valid = sample.edge[..., None], sample.valid[..., None]
        hue = np.arctan2(sample.tangent[1], sample.tangent[0]) % (2 * np.pi) * (90 / np.pi)
        colours = cv2.cvtColor(np.dstack([hue, *[np.full_like(hue, 255)] * 2]).astype(np.uint8), cv2.COLOR_HSV2RGB)
        views = [sample.pixels[..., first : first + 3] for first in range(0, sample.pixels.shape[2], 3)]
        outlined = [view + (np.array(YELLOW) - view) * 0.5 * edge**4 * valid for view in views]
        targets = ((40 + 120 * sample.interior[..., None]) * (1 - edge) + colours * edge) * valid
        pictures.append(
            np.pad(np.vstack([*outlined, targets]).astype(np.uint8), [(3, 3), (3, 3), (0, 0)], constant_values=255)
        )
    _save_picture(_grid(pictures, SAMPLES_A_ROW), path)


def write_history(history: list[dict[str, float]], log: Path, plot: Path) -> None:
    columns = list(dict.fromkeys(key for row in reversed(history) for key in row))
    with staged(log) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(history)
    plotted = [column for column in columns if column not in ("epoch", "step", "seconds")]
    _save_picture(_grid([_panel(history, column) for column in plotted], PANELS_A_ROW), plot)


def _panel(history: list[dict[str, float]], column: str) -> np.ndarray:
    points = np.array([(row["epoch"], row[column]) for row in history if column in row])
    low, high = (0, points[:, 1].min()), points.max(axis=0)
    picture, (left, top, right, bottom) = np.full((*PANEL, 3), 255, np.uint8), (62, 30, PANEL[1] - 16, PANEL[0] - 28)
    placed = np.rint(
        (points - low) / np.maximum(high - low, 1e-12) * (right - left, top - bottom) + (left, bottom)
    ).astype(np.int32)
    cv2.rectangle(picture, (left, top), (right, bottom), (215, 215, 215))
    cv2.polylines(picture, [placed], False, LINE, 2, cv2.LINE_AA)
    cv2.circle(picture, placed[-1].tolist(), 3, LINE, -1, cv2.LINE_AA)
    labels = [
        (column, left, 20),
        (f"{high[1]:.3g}", 4, top + 9),
        (f"{low[1]:.3g}", 4, bottom),
        (f"epoch {high[0]:.0f}", right - 60, bottom + 18),
    ]
    for text, x, y in labels:
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.42, INK, 1, cv2.LINE_AA)
    return picture
