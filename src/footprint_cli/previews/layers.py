"""The part of an image that a preview shows, and the layers that it shows there."""

import math
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pyarrow
import shapely

from footprint_cli.core.grid import Grid, describe_bounds
from footprint_cli.core.settings import Bounds, PreviewSettings
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError, require, without_secrets
from footprint_cli.previews.colouring import PreviewLayer
from footprint_cli.raster.working_grid import window_holding
from footprint_cli.vector.read import LayerSource, polygon_parts, read_table

MAX_ZOOM = 8
MAX_LAYERS = 8


def view_of(grid: Grid, bounds: Bounds | None, picture: PreviewSettings) -> Grid:
    """The picture's grid, on the part of an image's grid that was asked for."""
    wanted = grid.window
    if bounds:
        require(all(map(math.isfinite, bounds)), "The bounds must be finite numbers.")
        wanted = window_holding(grid.to_pixels(np.array([shapely.box(*bounds)])))
    elif picture.window:
        left, top, width, height = picture.window
        wanted = Window(top, left, top + height, left + width)
    wanted &= grid.window
    if not wanted.area:
        extent = describe_bounds(grid.outline())
        raise FootprintError(
            f"That area is not on the image, which has {grid.shape[1]}x{grid.shape[0]} pixels and the bounds {extent}."
        )
    return grid.cropped(wanted).scaled(min(picture.size / max(wanted.shape), MAX_ZOOM))


def read_layers(sources: Sequence[LayerSource], picture: PreviewSettings, view: Grid) -> list[PreviewLayer]:
    """One layer name goes with every source, and one source with every name. Otherwise they go in pairs."""
    names: Sequence[str | None] = picture.layer or [None]
    count = max(len(sources), len(names))
    require(sources and count <= MAX_LAYERS, f"A preview takes from 1 to {MAX_LAYERS} layers.")
    require({len(sources), len(names)} <= {1, count}, "With several files, give --layer once, or once for each.")
    field = picture.colour_by
    files = [without_secrets(str(source)) for source in sources]
    short_names = [PurePath(file).name for file in files]
    labels = short_names if len(set(short_names)) == len(files) else files
    layers = []
    for index in range(count):
        source, label = sources[index % len(sources)], labels[index % len(sources)]
        name = names[index % len(names)]
        table = read_table(source, name, (field.lower(),) if field else (), view)
        polygons, rows = polygon_parts(table.geometries)
        column = table.find(field) if field else None
        values = None if column is None else _values(column)[rows]
        layers.append(PreviewLayer(f"{label}, {name}" if name else label, view.to_pixels(polygons, table.crs), values))
    if field and all(layer.values is None for layer in layers):
        raise FootprintError(f"No layer has a field '{field}' to colour by.")
    return layers


def _values(column: pyarrow.Array) -> np.ndarray:
    values = column.to_pylist()
    if pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type):
        return np.array(values, float)
    return np.array([None if value is None else str(value) for value in values], object)
