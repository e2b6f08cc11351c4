"""Matched, missed and false buildings as layers of a GeoPackage, or as tables."""

import numpy as np

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.inputs import AnyOutput
from footprint_cli.evaluation.geometry import anchors, shifted
from footprint_cli.evaluation.layer import projected
from footprint_cli.evaluation.matching import AT_50
from footprint_cli.evaluation.scoring import Score
from footprint_cli.vector.destinations import destination_at

LAYERS = ("matched", "missed", "false")


def write_errors(score: Score, output: AnyOutput, overwrite: bool) -> None:
    """Write the matched, missed and false buildings, each with its best `iou` with any counterpart.

    They are in the reference's CRS or, on tiles, in each tile's own pixel coordinates.
    """
    # pyarrow takes a tenth of a second to load.
    from footprint_cli.vector.table import Table

    reference, pairs = score.reference, score.pairs
    own_iou, true_iou = np.zeros(len(score.predicted)), np.zeros(len(score.truth))
    np.maximum.at(own_iou, pairs.first, pairs.iou)
    np.maximum.at(true_iou, pairs.second, pairs.iou)
    plane = reference.truth.buildings.crs
    scores = score.layer.buildings.columns["score"]
    predicted = Footprints(score.predicted, {"iou": own_iou.round(3), "score": scores}, plane)
    truth = Footprints(score.truth, {"iou": true_iou.round(3)}, plane)
    matched = score.chosen[AT_50] >= 0
    layers = dict(zip(LAYERS, (predicted[matched], truth[score.missed], predicted[~matched]), strict=True))
    for name, buildings in layers.items():
        if reference.tiles:
            tile = reference.tiles.under(anchors(buildings.polygons))
            columns = buildings.columns | {"image": np.array(reference.tiles.names, object)[tile]}
            layers[name] = Footprints(shifted(buildings.polygons, -reference.tiles.origins(tile)), columns)
        else:
            layers[name] = projected(buildings, reference.source_crs)
    tables = [Table.of(buildings, name) for name, buildings in layers.items()]
    destination_at(output).write_tables(tables, overwrite)
