from typing import Annotated

from typer import Argument, Option

import footprint_cli
from footprint_cli.cli.command import LayerOutput, command
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import counted
from footprint_cli.core import settings


@command(
    settings.RoofSettings,
    settings.EncodingSetting,
    settings.OutputSettings,
    settings.UnscaledImagerySettings,
    settings.SurfaceSettings,
    settings.DeviceSettings,
    settings.ThreadsSetting,
    example="footprint roofs city.tif --buildings buildings.gpkg --model roofs.safetensors -o roofs.gpkg",
)
def roofs(
    console: Console,
    images: Annotated[list[str], Argument(help="Imagery as for infer; or, without --buildings, pictures of one roof.")],
    output: LayerOutput,
    model: Annotated[
        str, Option(help="A roof model, such as the repository's models/roofs.safetensors (non-commercial).")
    ],
    **options: object,
) -> None:
    """Split roofs into their faces, with slope and aspect if there are heights."""
    summary = footprint_cli.roofs(images, output, model=model, progress=console.progress, **options)
    found = f"{summary.faces:,} faces on {counted(summary.roofs, 'roof')}"
    if summary.without_faces:
        found += f", of which {summary.without_faces:,} got none"
    if summary.heights:
        found += f"; {summary.heights}"
    console.report(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).")
