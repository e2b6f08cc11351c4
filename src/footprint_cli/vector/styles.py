"""How a polygon layer is coloured by a field, and the same as QML, which QGIS reads from a GeoPackage."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

Colour = tuple[int, int, int]
"""Red, green and blue bytes."""

FILL_OPACITY = 50
"""Out of 255. The roof has to show through."""
OUTLINE_MM = 0.5
OTHER: Colour = (190, 190, 190)


@dataclass(frozen=True)
class Range:
    """The values above `low`, up to and including `high`, as QGIS counts them. A style's first also holds `low`."""

    low: float
    high: float
    label: str
    colour: Colour


@dataclass(frozen=True)
class Category:
    value: str
    label: str
    colour: Colour


@dataclass(frozen=True)
class Graduated:
    """Colours for a numeric field. QGIS does not draw a feature whose value is in none of the ranges."""

    field: str
    classes: tuple[Range, ...]

    def classify(self, values: np.ndarray) -> np.ndarray:
        """The index of each value's class, or -1."""
        index = np.searchsorted([one.high for one in self.classes], values)
        return np.where((values >= self.classes[0].low) & (index < len(self.classes)), index, -1)


@dataclass(frozen=True)
class Categorised:
    """Colours for a field's values, as text. Any other value is grey."""

    field: str
    classes: tuple[Category, ...]

    def classify(self, values: np.ndarray) -> np.ndarray:
        """The index of each value's class, or -1."""
        indices = {one.value: index for index, one in enumerate(self.classes)}
        return np.array([indices.get(value, -1) for value in values], int)


Style = Graduated | Categorised

BY_CONFIDENCE = Graduated(
    "confidence",
    (
        Range(0.0, 0.25, "up to 0.25", (255, 40, 60)),
        Range(0.25, 0.5, "0.25 to 0.5", (255, 150, 30)),
        Range(0.5, 0.75, "0.5 to 0.75", (255, 245, 110)),
        Range(0.75, 0.9, "0.75 to 0.9", (110, 225, 255)),
        Range(0.9, 1.0, "over 0.9", (40, 120, 255)),
    ),
)
"""From red to blue, which people who confuse red with green tell apart too."""


def as_qml(style: Style) -> str:
    document = Element("qgis", version="3.22.0", styleCategories="Symbology")
    colours = [one.colour for one in style.classes]
    if isinstance(style, Graduated):
        renderer = SubElement(
            document, "renderer-v2", type="graduatedSymbol", graduatedMethod="GraduatedColor", attr=style.field
        )
        ranges = SubElement(renderer, "ranges")
        for index, span in enumerate(style.classes):
            limits = {"lower": str(span.low), "upper": str(span.high)}
            SubElement(ranges, "range", limits, symbol=str(index), label=span.label, render="true")
    else:
        renderer = SubElement(document, "renderer-v2", type="categorizedSymbol", attr=style.field)
        categories = SubElement(renderer, "categories")
        # To QGIS, an empty value stands for all the others.
        for index, one in enumerate((*style.classes, Category("", "other", OTHER))):
            SubElement(categories, "category", value=one.value, symbol=str(index), label=one.label, render="true")
        colours.append(OTHER)
    SubElement(renderer, "symbols").extend(_fill_symbol(index, colour) for index, colour in enumerate(colours))
    return tostring(document, encoding="unicode")


def _fill_symbol(index: int, colour: Colour) -> Element:
    symbol = Element("symbol", type="fill", name=str(index), alpha="1")
    options = SubElement(SubElement(symbol, "layer", {"class": "SimpleFill"}, enabled="1"), "Option", type="Map")
    rgb = ",".join(map(str, colour))
    for name, value in {
        "color": f"{rgb},{FILL_OPACITY}",
        "style": "solid",
        "outline_color": f"{rgb},255",
        "outline_style": "solid",
        "outline_width": str(OUTLINE_MM),
        "outline_width_unit": "MM",
        "joinstyle": "miter",
    }.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
    return symbol
