import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job
from footprint_cli.cli.scores import print_table
from footprint_cli.core.settings import NetworkSettings, ScoringSettings


def evaluate(
    predicted: Annotated[str | None, Argument(help="A vector file, a mask raster or COCO results.")] = None,
    truth: options.Truth = None,
    image: options.ScoredImage = None,
    aoi: options.Aoi = None,
    src_crs: options.SourceCrs = None,
    res: options.Resolution = None,
    bands: options.Bands = None,
    stretch: options.Stretch = None,
    height: options.Height = None,
    terrain: options.Terrain = None,
    height_crs: options.HeightCrs = None,
    height_unit: options.VerticalUnit = None,
    model: Annotated[str | None, Option(help="Score this model, or 'default', on --dataset or --image.")] = None,
    dataset: options.Dataset = None,
    root: options.Root = Path("data"),
    device: options.Devices = NetworkSettings.device,
    precision: options.NetworkPrecision = NetworkSettings.precision,
    layer: options.Layer = None,
    truth_layer: options.TruthLayer = None,
    dissolve: options.Dissolve = False,
    min_area: options.MinArea = ScoringSettings.min_area,
    boundary_width: options.BoundaryWidth = None,
    errors: Annotated[Path | None, Option(help="A GeoPackage for the matched, missed and false buildings.")] = None,
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Score buildings, or a model, against a reference."""
    with job(quiet) as progress:
        result = footprint_cli.evaluate(
            predicted,
            truth,
            image=image,
            aoi=aoi,
            src_crs=src_crs,
            res=res,
            bands=options.band_numbers(bands),
            stretch=stretch,
            height=height,
            terrain=terrain,
            height_crs=height_crs,
            height_unit=height_unit,
            model=model,
            dataset=dataset,
            root=root,
            device=device,
            precision=precision,
            layer=layer,
            truth_layer=truth_layer,
            dissolve=dissolve,
            min_area=min_area,
            boundary_width=boundary_width,
            errors=errors,
            report=report,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print(json.dumps(result.summary(), allow_nan=False))
    else:
        print_table(result)
