from typing import Annotated

from typer import Argument

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import print_record
from footprint_cli.core.settings import NetworkSettings


def info(
    inputs: Annotated[list[str], Argument(help="Images or folders; or a model, as a .safetensors file or 'default'.")],
    src_crs: options.SourceCrs = None,
    res: options.Resolution = None,
    bands: options.Bands = None,
    model: options.Model = NetworkSettings.model,
    device: options.Devices = NetworkSettings.device,
    as_json: options.Json = False,
) -> None:
    """Say what a run would assume about imagery, or print a model's card."""
    found = footprint_cli.info(
        inputs, src_crs=src_crs, res=res, bands=options.band_numbers(bands), model=model, device=device
    )
    print_record(found, as_json)
