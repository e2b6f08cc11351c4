"""`footprint preview`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayers, AnyRasters
from footprint_cli.core.settings import BoundsSetting, OverwriteSetting, PreviewSettings, UnscaledImagerySettings
from footprint_cli.errors import require
from footprint_cli.pipeline.area import read_area_of_interest
from footprint_cli.previews.colouring import colour_groups
from footprint_cli.previews.layers import read_layers, view_of
from footprint_cli.raster.drawing import draw_outlines, encode
from footprint_cli.raster.file import bounded_gdal_cache
from footprint_cli.raster.imagery import open_imagery
from footprint_cli.raster.services.focus import Focus
from footprint_cli.util.files import check_not_input, check_output, staged

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class PreviewSummary:
    output: str
    buildings: int
    width: int
    height: int


@takes_options
def preview(
    image: AnyRasters,
    buildings: AnyLayers,
    output: Path,
    *,
    writing: OverwriteSetting,
    picture: PreviewSettings,
    area: BoundsSetting,
    reading: UnscaledImagerySettings,
) -> PreviewSummary:
    """Draw outlines over the imagery, in a colour for each layer or by a field, with a legend.

    Example:
        >>> footprint_cli.preview("city.tif", "reference.gpkg", "preview.png", size=400).width
        400

    Args:
        image: The imagery, as for `infer`.
        buildings: Polygons in any CRS: one layer, or a list of them.
        output: The picture to write: .png or .jpg.
    """
    require(output.suffix.lower() in PICTURE_SUFFIXES, f"End the name of {output} in .png or .jpg.")
    require(not (area.bounds and picture.window), "Give --bounds or --window, not both.")
    check_output(output, writing.overwrite, [*image, *map(str, buildings)])
    focus = Focus(partial(read_area_of_interest, area), "--bounds", margin=1, max_side=picture.size)
    with bounded_gdal_cache(), open_imagery(image, None, reading, focus) as imagery:
        check_not_input(output, (sheet.path for sheet in imagery.sheets))
        view = view_of(imagery.grid, area.bounds, picture)
        layers = read_layers(buildings, picture, view)
        pixels = imagery.on_grid(view).read(view.window).pixels
    groups = colour_groups(layers, picture.colour_by)
    for group in groups:
        draw_outlines(pixels, group.polygons, group.colour)
    if len(layers) > 1 or picture.colour_by:
        # matplotlib takes a third of a second to load.
        from footprint_cli.previews.legend import with_legend

        pixels = with_legend(pixels, groups)
    with staged(output) as draft:
        draft.write_bytes(encode(pixels, output.suffix))
    height, width = pixels.shape[:2]
    return PreviewSummary(str(output), sum(len(layer.polygons) for layer in layers), width, height)
