"""A legend beside a picture."""

import warnings

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from footprint_cli.previews.colouring import ColourGroup

BACKGROUND = 70
POINTS_PER_INCH = 72
"""At this resolution a point is a pixel."""
MIN_FONT_SIZE = 12
FONT_SHARE = 1 / 70
"""The font's size as a share of the picture's longer side."""
MAX_LABEL = 60


def with_legend(picture: np.ndarray, groups: list[ColourGroup]) -> np.ndarray:
    """A wider picture with the legend at its right, where it hides nothing. Pictures are (H, W, 3) RGB bytes."""
    legend = _drawn(groups, max(MIN_FONT_SIZE, FONT_SHARE * max(picture.shape)))
    height, width = picture.shape[:2]
    whole = np.full((max(height, len(legend)), width + legend.shape[1], 3), BACKGROUND, np.uint8)
    whole[:height, :width] = picture
    whole[: len(legend), width:] = legend
    return whole


def _label(group: ColourGroup) -> str:
    text = " ".join(group.label.split())
    if len(text) > MAX_LABEL:
        text = f"{text[:MAX_LABEL]}…"
    # Between dollar signs, matplotlib would read a formula.
    return f" {text} ({len(group.polygons):,})".replace("$", r"\$")


def _drawn(groups: list[ColourGroup], font_size: float) -> np.ndarray:
    figure = Figure(dpi=POINTS_PER_INCH, facecolor=str(BACKGROUND / 255))
    canvas = FigureCanvasAgg(figure)
    handles = [Patch(color=np.divide(group.colour, 255).tolist(), label=_label(group)) for group in groups]
    legend = figure.legend(
        handles=handles, loc="upper left", fontsize=font_size, labelcolor="white", frameon=False, handletextpad=0.4
    )
    # A letter that the font lacks is drawn as a box.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.set_size_inches(*np.add(legend.get_window_extent().size, font_size) / POINTS_PER_INCH)
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
