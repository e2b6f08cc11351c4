from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job
from footprint_cli.cli.scores import print_table
from footprint_cli.core.settings import NetworkSettings, ScoringSettings


def compare(
    entries: Annotated[
        list[str],
        Argument(help="Files of predictions, models (.safetensors or default) or methods (asm, acm, simple)."),
    ],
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
    model: Annotated[str, Option(help="The model that methods use.")] = NetworkSettings.model,
    dataset: options.Dataset = None,
    root: options.Root = Path("data"),
    device: options.Devices = NetworkSettings.device,
    precision: options.NetworkPrecision = NetworkSettings.precision,
    layer: options.Layer = None,
    truth_layer: options.TruthLayer = None,
    dissolve: options.Dissolve = False,
    min_area: options.MinArea = ScoringSettings.min_area,
    boundary_width: options.BoundaryWidth = None,
    form: Annotated[Literal["table", "json", "csv", "markdown"], Option("--format", help="What to print.")] = "table",
    report: options.Report = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Put layers, models or methods side by side."""
    with job(quiet) as progress:
        result = footprint_cli.compare(
            entries,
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
            report=report,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json or form != "table":
        from footprint_cli.evaluation.reports.tables import FORMATS

        print(FORMATS["json" if as_json else form](result), end="")
    else:
        print_table(result)
