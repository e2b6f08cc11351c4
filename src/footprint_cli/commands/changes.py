"""`footprint changes`."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from footprint_cli.commands.arguments import takes_options
from footprint_cli.core.inputs import AnyLayer, AnyOutput
from footprint_cli.core.settings import (
    ChangeInputSettings,
    ChangeNetworkSettings,
    ChangeRunSettings,
    ChangeSettings,
    HeightSettings,
    NetworkSettings,
    OutlineSettings,
    OverwriteSetting,
    UnscaledImagerySettings,
)
from footprint_cli.errors import require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.area import focus_on
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.register.inputs import read_stored
from footprint_cli.register.kinds import KINDS, LAYER, PARTS_LAYER
from footprint_cli.register.report import write_report
from footprint_cli.register.rows import STYLES, ChangeLayers
from footprint_cli.register.sources import layer_survey, model_survey
from footprint_cli.register.stores import room_to_work
from footprint_cli.register.update import compare_with_register
from footprint_cli.util.files import check_output, staged
from footprint_cli.util.progress import Reporter, silent
from footprint_cli.util.threads import core_count, thread_limit
from footprint_cli.vector.destinations import destination_at
from footprint_cli.vector.geodataframes import table_as_frame, with_summary

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True)
class ChangeSummary:
    """The number of buildings with each kind of change. `split` counts the new parts, and `merged` the old ones."""

    output: str
    unchanged: int
    modified: int
    split: int
    merged: int
    new: int
    demolished: int
    not_checked: int


@takes_options
def changes(
    old: AnyLayer,
    new: AnyLayer | None = None,
    output: AnyOutput | None = None,
    *,
    writing: OverwriteSetting,
    inputs: ChangeInputSettings,
    settings: ChangeSettings,
    reading: UnscaledImagerySettings,
    outlines: OutlineSettings,
    elevation: HeightSettings,
    network: ChangeNetworkSettings,
    running: ChangeRunSettings,
    progress: Reporter = silent,
) -> "ChangeSummary | GeoDataFrame":
    """Find what was built, extended and demolished since a register was drawn.

    Without an output it returns the layer `changes` as a GeoDataFrame. With one it returns a summary, and the same
    call resumes a run that was stopped.

    Example:
        >>> found = footprint_cli.changes("reference.gpkg", image="city.tif")
        >>> bool((found.change == "unchanged").mean() > 0.8)
        True

    Args:
        old: The register, whose attributes are kept.
        new: Newer buildings. Without them, the model finds them in `image`.
        output: A GeoPackage, or a PostGIS table's URL.
        progress: Called with the stage's name, the units done and the units in all.
    """
    require(new or inputs.image, "Give the newer imagery with --image, or a layer of newer buildings.")
    require(
        inputs.image or not reading, "--src-crs, --bands, --stretch and --zoom are about --image, which is missing."
    )
    runs_as_usual = (outlines, network) == (OutlineSettings(), NetworkSettings()) and not elevation
    require(
        not new or (runs_as_usual and not running.skip_errors and not running.scheduler),
        "With a layer of newer buildings no model runs. Leave out that layer, or the options for the model.",
    )
    destination = destination_at(output) if output else None
    if destination:
        reads = [(old, inputs.old_layer), (new, inputs.new_layer), (inputs.aoi, None)]
        destination.check_tables([LAYER, PARTS_LAYER], writing.overwrite, reads, suffixes=(".gpkg",))
    if settings.report:
        require(settings.report.suffix.lower() in (".html", ".htm"), f"End the name of {settings.report} in .html.")
        check_output(settings.report, writing.overwrite, [str(old), *inputs.image])
    with thread_limit(running.threads), ExitStack() as stack:
        folder, spill = stack.enter_context(room_to_work(destination))
        named = str(old), read_stored(old, inputs.old_layer, spill, encoding=inputs.encoding)
        if new:
            source = layer_survey(named, new, inputs, reading, spill)
        else:
            # A roof that the first look passes over has a probability of 0, which would prove that it is gone.
            images, network = inputs.image, replace(network, first_look=False)
            if running.scheduler:
                from footprint_cli.pipeline.cluster import as_workers_see

                images, elevation, network = as_workers_see(images, elevation, network)
            predictor = NetworkPredictor(network, workers=core_count(running.threads))
            predictor.check_for_buildings(True, bool(elevation))
            scene = stack.enter_context(
                open_scene(images, reading, elevation, predictor.card, running.skip_errors, focus_on(inputs))
            )
            source = model_survey(named, scene, predictor, inputs, outlines, running, folder, spill, progress)
        register, survey, wanted = stack.enter_context(source)
        findings = compare_with_register(register, survey, wanted, settings, spill, progress)
        layers, counts = ChangeLayers.of(register, findings, survey.ids, spill), findings.counts()
        summary = ChangeSummary(str(output or ""), *(counts[kind] for kind in KINDS))
        if settings.report:
            # The page takes its place last, so that a run that fails can be repeated as it is.
            write_report(stack.enter_context(staged(settings.report)), layers, findings, register, survey)
        if not destination:
            return with_summary(table_as_frame(layers.changes.joined()), summary)
        destination.write_tables([layers.changes, layers.parts], writing.overwrite, STYLES)
    return summary
