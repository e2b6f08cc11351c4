"""Which colour each outline of a preview gets, and the legend that says so."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np

from footprint_cli.vector.styles import BY_CONFIDENCE, OTHER, Categorised, Category, Colour, Graduated, Range, Style

DISTINCT: tuple[Colour, ...] = (
    (255, 230, 0),
    (0, 225, 255),
    (255, 70, 220),
    (80, 255, 90),
    (255, 130, 20),
    (90, 120, 255),
    (255, 40, 60),
    (190, 140, 255),
)
"""For layers, and for a field's commonest values."""
BESIDE_CLASSES: tuple[Colour, ...] = ((255, 255, 255), (0, 0, 0), (0, 130, 70), (130, 70, 0))
"""For the layers without the field, when others are coloured by one."""
RAMP: tuple[Colour, ...] = ((130, 60, 255), (30, 150, 255), (0, 220, 180), (150, 240, 60), (255, 240, 40))


@dataclass(frozen=True)
class PreviewLayer:
    name: str
    polygons: np.ndarray
    """In the picture's pixels."""
    values: np.ndarray | None
    """Each polygon's value of the field, if the layer has it: floats with NaN, or text with None."""


@dataclass(frozen=True)
class ColourGroup:
    """Outlines of one colour, with their line in the legend."""

    label: str
    colour: Colour
    polygons: np.ndarray


def colour_groups(layers: list[PreviewLayer], field: str | None) -> list[ColourGroup]:
    """A group for each layer without the field, and then one for each class of the field."""
    plain = [layer for layer in layers if layer.values is None]
    colours = cycle(BESIDE_CLASSES if field else DISTINCT)
    groups = [ColourGroup(layer.name, next(colours), layer.polygons) for layer in plain]
    if not field:
        return groups
    polygons = np.concatenate([layer.polygons for layer in layers if layer.values is not None])
    values = np.concatenate([layer.values for layer in layers if layer.values is not None])
    style = _confidence_style(field, values) or _quantiles(field, values)
    if not style:
        values = np.array([_as_text(value) for value in values], object)
        style = _categories(field, values)
    classes = style.classify(values)
    if (classes < 0).any():
        groups.append(ColourGroup(f"{field}: other, or empty", OTHER, polygons[classes < 0]))
    legend: Sequence[Range | Category] = style.classes
    for index, one in enumerate(legend):
        groups.append(ColourGroup(f"{field}: {one.label}", one.colour, polygons[classes == index]))
    return groups


def _confidence_style(field: str, values: np.ndarray) -> Style | None:
    """The colours that QGIS shows, unless the field is another program's, on another scale."""
    if field.lower() != BY_CONFIDENCE.field or values.dtype == object:
        return None
    return None if ((values < 0) | (values > 1)).any() else BY_CONFIDENCE


def _quantiles(field: str, values: np.ndarray) -> Style | None:
    """Classes of about equal count, for numbers that are too many to get a colour each."""
    if values.dtype == object or len(np.unique(known := values[np.isfinite(values)])) <= len(DISTINCT):
        return None
    limits = np.unique(np.quantile(known, np.linspace(0, 1, len(RAMP) + 1), method="nearest")).tolist()
    spans = zip(pairwise(limits), RAMP, strict=False)
    return Graduated(field, tuple(Range(low, high, f"{low:.6g} to {high:.6g}", rgb) for (low, high), rgb in spans))


def _as_text(value: str | float | None) -> str | None:
    if not isinstance(value, float):
        return value
    return None if np.isnan(value) else f"{value:.15g}"


def _categories(field: str, texts: np.ndarray) -> Style:
    counts = Counter(text for text in texts if text is not None)
    commonest = sorted(text for text, _ in counts.most_common(len(DISTINCT)))
    return Categorised(field, tuple(Category(text, text, rgb) for text, rgb in zip(commonest, DISTINCT, strict=False)))
