from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli import options
from footprint_cli.cli.console import job, print_result
from footprint_cli.core.settings import ChangeSettings


def changes(
    old: Annotated[str, Argument(help="The register, whose attributes are kept.")],
    new: Annotated[str, Argument(help="The newer buildings.")],
    output: Annotated[Path, Option("--output", "-o", help="The GeoPackage to write.")],
    image: Annotated[str | None, Option(help="The newer imagery. Buildings outside it are not checked.")] = None,
    src_crs: options.SourceCrs = None,
    shift: Annotated[float, Option(help="Metres that a roof may lean between the two.")] = ChangeSettings.shift,
    min_iou: Annotated[float, Option(help="Below this IoU a building is modified.")] = ChangeSettings.min_iou,
    min_change: Annotated[
        float, Option(help="An added or removed part of this many square metres is a modification.")
    ] = ChangeSettings.min_change,
    old_layer: options.Layer = None,
    new_layer: options.Layer = None,
    encoding: options.Encoding = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the new, demolished, modified, split and merged buildings."""
    with job(quiet=False):
        summary = footprint_cli.changes(
            old,
            new,
            output,
            image=image,
            src_crs=src_crs,
            shift=shift,
            min_iou=min_iou,
            min_change=min_change,
            old_layer=old_layer,
            new_layer=new_layer,
            encoding=encoding,
            overwrite=overwrite,
        )
    counts = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in asdict(summary).items() if kind != "output"]
    print_result(summary, f"Wrote {output}: {', '.join(counts)}.", as_json)
