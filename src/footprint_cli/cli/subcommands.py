"""Each command as the shell sees it: its arguments, its groups of options and what it prints.

The work is done by the function of the same name in `commands/`, which is imported only when it runs.
"""

import json
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option, Typer

import footprint_cli
from footprint_cli.cli.command import add_command, ignoring_variables, source_of
from footprint_cli.cli.console import Console
from footprint_cli.cli.results import describe_buildings, describe_comparison, describe_counts, describe_record
from footprint_cli.core import settings, training_settings
from footprint_cli.core.options import Only
from footprint_cli.errors import counted

ELSEWHERE = "a PostGIS table, as postgresql://user@host/database#schema.table; or - for GeoJSON on stdout."
HEADLINES = {"iou": "IoU", "f1_50": "F1", "segment_f1": "roof segment F1", "reconstruction": "reconstruction"}
FOR_THE_MODEL = (
    settings.OutlineSettings,
    settings.HeightSettings,
    settings.ChangeNetworkSettings,
    Annotated[settings.RunSettings, Only("skip_errors", "scheduler")],
)

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
command = partial(add_command, app)


def layer_output(files: str) -> Any:
    """The option that says where a layer goes. It is text, because a Path would change a URL."""
    return Option("--output", "-o", help=f"{files}; {ELSEWHERE}", metavar="PATH")


SolidsOutput = Annotated[str, layer_output("A .gpkg, .shp, .geojson, .fgb, .parquet, .city.json or .city.jsonl file")]
ModelOutput = Annotated[Path, Option("--output", "-o", help="The model file to write.")]
Model = Annotated[str, Argument(help="A model file, or 'default' for the bundled one.")]
Truth = Annotated[str | None, Option(help="The reference: a vector file, a mask raster or COCO JSON.")]


@command(
    settings.OutputSettings,
    settings.AreaSettings,
    settings.OutlineSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.MinHeightSetting,
    settings.NetworkSettings,
    settings.RunSettings,
    example="footprint infer city.tif -o buildings.gpkg",
)
def infer(
    console: Console,
    output: Annotated[
        str, layer_output("A .gpkg, .shp, .geojson, .fgb, .parquet, COCO .json or, with heights, .city.json(l) file")
    ],
    images: Annotated[
        list[str] | None, Argument(help="Images, folders, zips, URLs, @LIST or -, as one mosaic; or a tile service.")
    ] = None,
    **options: object,
) -> None:
    """Find the buildings in imagery. The same command resumes a run that was stopped."""
    result: Any = footprint_cli.infer(images, output, progress=console.progress, **options)
    console.report(result, describe_record(result) if options["dry_run"] else describe_buildings(result))


@command(
    settings.AreaSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    example="footprint info sheets/",
)
def info(
    console: Console,
    inputs: Annotated[list[str], Argument(help="Images or folders; or a model, as a .safetensors file or 'default'.")],
    **options: object,
) -> None:
    """Say what a run would assume about imagery, or print a model's card."""
    record = footprint_cli.info(inputs, **options)
    console.report(record, describe_record(record))


@command(
    settings.OutputSettings,
    settings.OutlineSettings,
    settings.ProbabilitySettings,
    settings.PlacementSettings,
    settings.ThreadsSetting,
    example="footprint polygonize city-rasters -o coarser.gpkg --tolerance 0.6",
)
def polygonize(
    console: Console,
    context: Context,
    rasters: Annotated[str, Argument(help="A folder from infer --save-rasters, or a probability raster or mask.")],
    output: Annotated[str, layer_output("A .gpkg, .shp, .geojson, .fgb, .parquet or COCO .json file")],
    **options: object,
) -> None:
    """Outline buildings from saved rasters, or from another model's."""
    if os.path.isdir(rasters):
        options = ignoring_variables(context, options, settings.ProbabilitySettings, settings.PlacementSettings)
    summary = footprint_cli.polygonize(rasters, output, progress=console.progress, **options)
    console.report(summary, describe_buildings(summary))


@command(
    settings.OverwriteSetting,
    settings.PreviewSettings,
    settings.BoundsSetting,
    settings.UnscaledImagerySettings,
    example="footprint preview city.tif buildings.gpkg register.gpkg --colour-by confidence -o preview.png",
)
def preview(
    console: Console,
    image: Annotated[str, Argument(help="An image, or a folder of sheets.")],
    buildings: Annotated[list[str], Argument(help="Vector files of polygons, in any CRS.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write: .png or .jpg.")],
    **options: object,
) -> None:
    """Draw outlines over the imagery."""
    summary = footprint_cli.preview(image, buildings, output, **options)
    shown = f"{counted(summary.buildings, 'outline')} on {summary.width}x{summary.height} pixels"
    console.report(summary, f"Wrote {output}: {shown}.")


@command(
    settings.HeightSettings,
    settings.MinHeightSetting,
    settings.OverwriteSetting,
    settings.LayerSettings,
    settings.ThreadsSetting,
    example="footprint heights register.gpkg --height dsm.tif -o with-heights.gpkg",
)
def heights(
    console: Console,
    buildings: Annotated[str, Argument(help="A layer of building polygons.")],
    output: SolidsOutput,
    **options: object,
) -> None:
    """Add heights to a layer of buildings, from a surface model or LiDAR; or write its blocks as CityJSON."""
    summary = footprint_cli.heights(buildings, output, progress=console.progress, **options)
    found = f"{summary.with_height:,} of {summary.buildings:,} buildings have a height; {summary.heights}"
    console.report(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s).")


@command(
    settings.RoofSettings,
    settings.EncodingSetting,
    settings.OutputSettings,
    settings.UnscaledImagerySettings,
    settings.HeightSettings,
    settings.DeviceSettings,
    settings.ThreadsSetting,
    example="footprint roofs --buildings register.gpkg --height lidar/ -o city.city.json",
)
def roofs(
    console: Console,
    context: Context,
    output: SolidsOutput,
    images: Annotated[
        list[str] | None, Argument(help="Imagery for --model; or, without --buildings, pictures of one roof.")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="For imagery: a roof model, such as the repository's models/roofs.safetensors (non-commercial)."),
    ] = None,
    **options: object,
) -> None:
    """Split roofs into their faces, from heights, imagery or both; or write their solids as CityJSON."""
    if not images:
        options = ignoring_variables(context, options, settings.UnscaledImagerySettings)
    summary = footprint_cli.roofs(images, output, model=model, progress=console.progress, **options)
    found = f"{counted(summary.faces, 'face')} on {counted(summary.roofs, 'roof')}"
    if summary.without_faces:
        found += f", of which {summary.without_faces:,} got none"
    if summary.fallbacks:
        found += f"; {summary.fallbacks:,} could not be modelled (see the field fallback)"
    if summary.heights:
        found += f"; {summary.heights}"
    console.report(summary, f"Wrote {summary.output}: {found} ({summary.seconds:.1f} s on {summary.device}).")


@command(
    settings.ReportSettings,
    settings.OverwriteSetting,
    settings.ReferenceSettings,
    settings.ScoringSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettingsWithoutModel,
    settings.ThreadsSetting,
    example="footprint evaluate buildings.gpkg --truth reference.gpkg",
)
def evaluate(
    console: Console,
    predicted: Annotated[str | None, Argument(help="A vector file, a mask raster or COCO results.")] = None,
    truth: Truth = None,
    model: Annotated[str | None, Option(help="Score this model, or 'default', on --dataset or --image.")] = None,
    **options: object,
) -> None:
    """Score buildings, or a model, against a reference."""
    result = footprint_cli.evaluate(predicted, truth, model=model, progress=console.progress, **options)
    console.print(json.dumps(result.summary(), allow_nan=False) if console.as_json else describe_comparison(result))


@command(
    settings.PageSetting,
    settings.OverwriteSetting,
    settings.ReferenceSettings,
    settings.ScoringSettings,
    settings.ImagerySettings,
    settings.HeightSettings,
    settings.NetworkSettings,
    settings.ThreadsSetting,
    example="footprint compare ours.gpkg vendor.shp --truth reference.gpkg",
)
def compare(
    console: Console,
    context: Context,
    entries: Annotated[
        list[str],
        Argument(
            help="Files of predictions, models (.safetensors or default), or methods for --model (asm, acm, simple)."
        ),
    ],
    truth: Truth = None,
    form: Annotated[Literal["table", "json", "csv", "markdown"], Option("--format", help="What to print.")] = "table",
    **options: object,
) -> None:
    """Put layers, models or methods side by side."""
    result = footprint_cli.compare(entries, truth, progress=console.progress, **options)

    from footprint_cli.evaluation.reports.tables import FORMATS

    format_wins = source_of(context, "form") == "COMMANDLINE" and source_of(context, "as_json") == "ENVIRONMENT"
    if console.as_json and not format_wins:
        form = "json"
    describe = {"table": describe_comparison, **FORMATS}[form]
    console.print(describe(result).removesuffix("\n"))


@command(
    settings.OverwriteSetting,
    settings.ChangeInputSettings,
    settings.ChangeSettings,
    settings.UnscaledImagerySettings,
    settings.OutlineSettings,
    settings.HeightSettings,
    settings.ChangeNetworkSettings,
    settings.ChangeRunSettings,
    example="footprint changes register.gpkg --image ortho.tif -o changes.gpkg --report changes.html",
)
def changes(
    console: Console,
    context: Context,
    old: Annotated[str, Argument(help="The register, whose attributes are kept.")],
    output: Annotated[str, layer_output("A GeoPackage")],
    new: Annotated[str | None, Argument(help="Newer buildings. Without them, the model runs on --image.")] = None,
    **options: object,
) -> None:
    """List what was built, extended and demolished since a register was drawn."""
    if new:
        options = ignoring_variables(context, options, *FOR_THE_MODEL)
    if not options["image"]:
        options = ignoring_variables(context, options, settings.UnscaledImagerySettings)
    summary = footprint_cli.changes(old, new, output, progress=console.progress, **options)
    console.report(summary, f"Wrote {summary.output}: {describe_counts(summary)}.")


@command(
    settings.OverwriteSetting,
    settings.ApplySettings,
    settings.LayerSettings,
    example="footprint apply register.gpkg changes.gpkg -o updated.gpkg",
)
def apply(
    console: Console,
    register: Annotated[str, Argument(help="The register that was compared.")],
    changes: Annotated[str, Argument(help="The output of `changes`, with `accept` set on the changes to make.")],
    output: Annotated[str, layer_output("A .gpkg, .shp, .geojson, .fgb or .parquet file")],
    **options: object,
) -> None:
    """Write the register with the accepted changes."""
    summary = footprint_cli.apply(register, changes, output, **options)
    console.report(summary, f"Wrote {summary.output}: {describe_counts(summary)}.")


@command(
    training_settings.TrainingDataSettings,
    training_settings.ModelSettings,
    training_settings.ScheduleSettings,
    settings.OverwriteSetting,
    settings.FileImagerySettings,
    settings.HeightSettings,
    training_settings.ArchitectureSettings,
    settings.DeviceSettings,
    example="footprint train --image city.tif --labels register.gpkg --from default -o tuned.safetensors",
)
def train(
    console: Console,
    output: ModelOutput = Path("model.safetensors"),
    recipe: Annotated[
        list[Path] | None, Option(help="A TOML file of settings and sources. A later one changes an earlier one.")
    ] = None,
    **options: object,
) -> None:
    """Train or fine-tune a model. The same command resumes a run that was stopped."""
    is_main = os.environ.get("RANK", "0") == "0"
    if not is_main:
        console.silence()
    summary = footprint_cli.train(recipe, output, progress=console.progress, **options)
    metrics = "".join(
        f"; {' and '.join(f'{label} {found[key]:.3f}' for key, label in HEADLINES.items() if key in found)} on {name}"
        for name, found in summary.figures.items()
    )
    steps = f" after {counted(summary.steps, 'step')}" if summary.steps else ""
    if is_main:
        console.report(summary, f"Wrote {output}{steps}{metrics}.")


@command(
    training_settings.LabelledDataSettings,
    settings.OverwriteSetting,
    settings.FileImagerySettings,
    settings.HeightSettings,
    settings.QualitySettings,
    settings.ThreadsSetting,
    example="footprint calibrate default --image city.tif --labels checked.gpkg -o local.safetensors",
)
def calibrate(
    console: Console,
    model: Model,
    output: ModelOutput,
    recipe: Annotated[
        list[Path] | None, Option(help="A TOML file as for train, of which the validation sources are used.")
    ] = None,
    **options: object,
) -> None:
    """Fit a model's confidence to reference buildings, without training."""
    summary = footprint_cli.calibrate(model, output, recipe, progress=console.progress, **options)
    line = f"Wrote {output}, with confidence fitted on {summary.outlines:,} outlines."
    if (auc := summary.metrics["confidence_auc"]) is not None:
        line += f" Cross-validated: AUC {auc:.3f}, calibration error {summary.metrics['confidence_calibration']:.3f}."
    console.report(summary, line)


@command(settings.OverwriteSetting, example="footprint export default -o model.onnx")
def export(
    console: Console,
    model: Model,
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
    **options: object,
) -> None:
    """Write a model as ONNX, for other tools."""
    written = footprint_cli.export(model, output, **options)
    console.report({"output": str(written)}, f"Wrote {written}.")


@command(settings.WarmSettings, example="footprint warm --model tuned.safetensors")
def warm(console: Console, **options: object) -> None:
    """Fill every cache, so that no later run waits for one. It is for building containers."""
    footprint_cli.warm(**options)
    console.report({"model": options["model"]}, "The caches are ready.")
