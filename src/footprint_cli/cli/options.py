"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from footprint_cli.core.settings import Bounds, DatasetName, HeightUnit, Method, Precision
from footprint_cli.errors import require

Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps. auto tries CUDA, then MPS, then the CPU.")]
Devices = Annotated[str, Option(help="auto, cpu, mps, cuda, or several such as cuda:0,cuda:1. auto prefers a GPU.")]
NetworkPrecision = Annotated[Precision, Option(help="auto is int8 on the CPU and float16 on a GPU.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="At the end, say where the time went.")]
Layer = Annotated[str | None, Option(help="The layer to read, if the file has several.")]
Encoding = Annotated[
    str | None, Option(help="The encoding of a Shapefile's text, such as cp1250. [default: as its files say]")
]
Threads = Annotated[int | None, Option(min=1, help="CPU cores to use. [default: all]")]

Buildings = Annotated[
    Path, Option("--output", "-o", help="A .gpkg, .shp, .geojson, .fgb, .parquet or COCO .json file.")
]
OutlineMethod = Annotated[
    Method, Option("--method", help="asm makes the best outlines; the others are for comparison.")
]
Threshold = Annotated[float, Option(help="The probability above which a pixel is a building.")]
EdgeThreshold = Annotated[float, Option(help="How clear a party wall must be. Lower it to part more buildings.")]
MinScore = Annotated[
    float | None, Option(help="Leave out buildings with a lower score. [default: 0.65 at threshold 0.5]")
]
Tolerance = Annotated[float | None, Option(help="Metres of detail to smooth away. [default: one pixel, about 0.3]")]
MinArea = Annotated[float, Option(help="Leave out buildings under this many square metres.")]

Truth = Annotated[str | None, Option(help="The reference: a vector file, a mask raster or COCO JSON.")]
TruthLayer = Annotated[str | None, Option(help="The reference's layer, if its file has several.")]
ScoredImage = Annotated[str | None, Option("--image", help="Score only where this image, or folder, has data.")]
Aoi = Annotated[str | None, Option(help="Score only within this file's polygons.")]
Dataset = Annotated[DatasetName | None, Option(help="The layout of the data set under --root.")]
Root = Annotated[Path, Option(help="The data set's folder.")]
Dissolve = Annotated[bool, Option("--dissolve", help="Merge touching predictions, for a reference traced from a mask.")]
BoundaryWidth = Annotated[float | None, Option(help="Boundary IoU's band. [default: 1 m, or 3 pixels]")]
Report = Annotated[Path | None, Option(help="An HTML page to write, with curves and example crops.")]

Model = Annotated[str, Option(help="A model file, or 'default' for the bundled one.")]
SourceCrs = Annotated[str | None, Option(help="The imagery's CRS, such as EPSG:25832, or a file that holds it.")]
Resolution = Annotated[float | None, Option(help="Metres a pixel, for an image that is not georeferenced.")]
Bands = Annotated[str | None, Option(help="The bands for red, green and blue, such as 3,2,1; or one for grey.")]
Stretch = Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The values for black and white.")]
OutputLayer = Annotated[str | None, Option("--layer", help="The layer to write. [default: buildings]")]
OutputCrs = Annotated[str | None, Option(help="The output's CRS. [default: the imagery's]")]
AreaBounds = Annotated[
    Bounds | None, Option(metavar="WEST SOUTH EAST NORTH", help="Only this area, in the imagery's CRS.")
]

HEIGHT_HELP = "A surface model, or LAS, LAZ or COPC points: a file or a folder. It may be repeated."
Height = Annotated[list[str] | None, Option(help=HEIGHT_HELP)]
Terrain = Annotated[
    list[str] | None,
    Option(help="A ground model; or 0, if the heights are already above ground. [default: found in --height]"),
]
HeightCrs = Annotated[str | None, Option(help="The CRS of the height files, if they give none or a wrong one.")]
VerticalUnit = Annotated[HeightUnit | None, Option(help="The unit of their heights. [default: as the files say]")]


def band_numbers(text: str | None) -> tuple[int, ...] | None:
    numbers = (text or "").replace(",", " ").split()
    require(all(number.isdecimal() for number in numbers), "Give --bands as numbers, such as 3,2,1.")
    return tuple(map(int, numbers)) or None
