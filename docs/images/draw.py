"""Draw the manual's pictures with the bundled model: draw.py [REAL_IMAGE]

town.png shows a generated town. outlines.png needs a real image, and shows only outlines from it, never its pixels.
"""

import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

import footprint_cli
from footprint_cli.synthetic import generate_town

FOLDER = Path(__file__).parent
TRACED, OURS = "Plain tracing", "footprint"
TOWN_SEED = 0
TOWN_VIEW_METRES = 54
REAL_VIEW_METRES = 90
CROSS_SPACING = 9
"""Pixels between the crosses that show the frame field."""


def find_outlines(image: Path, folder: Path) -> dict[str, geopandas.GeoSeries]:
    """Outline one run of the network in both ways. Its rasters stay in `folder / "rasters"`."""
    footprint_cli.infer(image, folder / "ours.gpkg", save_rasters=folder / "rasters")
    footprint_cli.polygonize(folder / "rasters", folder / "traced.gpkg", method="simple")
    files = {TRACED: "traced.gpkg", OURS: "ours.gpkg"}
    return {title: geopandas.read_file(folder / name, layer="buildings").geometry for title, name in files.items()}


def busiest_view(outlines: geopandas.GeoSeries, side: float) -> shapely.Polygon:
    """Of the squares around each building, the one that holds the most buildings whole."""
    squares = outlines.centroid.buffer(side / 2, cap_style="square")
    squares = squares[squares.within(shapely.box(*outlines.total_bounds))]
    return max(squares, key=lambda square: outlines.within(square).sum())


def frame_field_crosses(rasters: Path) -> list[np.ndarray]:
    """Line segments on the map, along the field's two directions at evenly spaced pixels of the buildings."""
    with rasterio.open(rasters / "segmentation.tif") as file:
        is_building = file.read().max(axis=0) > 127
    with rasterio.open(rasters / "crossfield.tif") as file:
        bands = file.read().transpose(1, 2, 0) * file.scales + file.offsets
        transform = file.transform
    rows, columns = CROSS_SPACING * np.argwhere(is_building[::CROSS_SPACING, ::CROSS_SPACING]).T
    c0, c2 = np.ascontiguousarray(bands[rows, columns]).view(complex).T
    centres = columns + 0.5 + 1j * (rows + 0.5)
    segments = []
    for sign in (1, -1):
        # The directions are the roots of z⁴ + c₂z² + c₀.
        squared = (sign * np.sqrt(c2**2 - 4 * c0) - c2) / 2
        arms = 0.33 * CROSS_SPACING * np.exp(0.5j * np.angle(squared))
        ends = np.column_stack([centres - arms, centres + arms])
        segments.extend(np.stack(transform @ (ends.real, ends.imag), axis=-1))
    return segments


def panels(titles: list[str], view: shapely.Polygon) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, 10 / len(titles) + 0.3), dpi=100, layout="constrained")
    row = list(figure.subplots(1, len(titles)))
    left, bottom, right, top = view.bounds
    for axes, title in zip(row, titles, strict=True):
        axes.set(title=title, xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect="equal")
    return figure, row


def draw_outlines(axes: Axes, outlines: geopandas.GeoSeries, colour: str) -> None:
    """Each ring, with a dot at each vertex."""
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(outlines.to_numpy())]
    axes.add_collection(LineCollection(rings, colors=colour, linewidths=1.1))
    axes.plot(*np.concatenate(rings).T, ".", color=colour, markersize=4.5)


def save(figure: Figure, name: str, colours: int) -> None:
    """Save with a palette, which keeps the file small."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.quantize(colours, dither=Image.Dither.NONE).save(FOLDER / name, optimize=True)


def draw_town(folder: Path) -> None:
    town = generate_town(TOWN_SEED, (512, 512))
    town.save(folder / "town.tif")
    outlines = find_outlines(folder / "town.tif", folder)
    figure, row = panels([TRACED, "The frame field", OURS], busiest_view(outlines[OURS], TOWN_VIEW_METRES))
    left, bottom, right, top = town.grid.outline().bounds
    for axes in row:
        axes.imshow(town.pixels, extent=(left, right, bottom, top), interpolation="bilinear")
    draw_outlines(row[0], outlines[TRACED], "yellow")
    row[1].add_collection(LineCollection(frame_field_crosses(folder / "rasters"), colors="yellow", linewidths=0.9))
    draw_outlines(row[2], outlines[OURS], "yellow")
    save(figure, "town.png", colours=256)


def draw_real_outlines(image: Path, folder: Path) -> None:
    found = find_outlines(image, folder)
    outlines = {title: layer.to_crs(layer.estimate_utm_crs()) for title, layer in found.items()}
    figure, row = panels(list(outlines), busiest_view(outlines[OURS], REAL_VIEW_METRES))
    for axes, layer in zip(row, outlines.values(), strict=True):
        layer.plot(ax=axes, color="#dbe8f4").set(xlabel="", ylabel="")
        draw_outlines(axes, layer, "#0b4f8a")
    save(figure, "outlines.png", colours=16)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        draw_town(Path(name))
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as name:
            draw_real_outlines(Path(sys.argv[1]), Path(name))
