"""The matches and metrics of one layer against the reference."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely
from pycocotools import mask as coco_mask

from footprint_cli.evaluation.confidence import confidence_metrics
from footprint_cli.evaluation.geometry import Pairs, chunked, dissolve, overlaps
from footprint_cli.evaluation.layer import COLLINEAR, ScoredLayer
from footprint_cli.evaluation.mapai import measure_mapai
from footprint_cli.evaluation.matching import AT_50, AT_75, THRESHOLDS, match
from footprint_cli.evaluation.metrics import (
    LEVELS,
    METRICS,
    SIZE_LIMITS,
    SIZES,
    Sums,
    average_precisions,
    from_sums,
    precision_curve,
)
from footprint_cli.evaluation.offset import median_offset
from footprint_cli.evaluation.reference import BOOTSTRAP_BLOCKS, Reference
from footprint_cli.evaluation.roofs import measure_roofs
from footprint_cli.evaluation.shapes import FlatPolygons, corner_statistics, max_tangent_angles, pair_distances
from footprint_cli.evaluation.tiles import Tiles

ABNORMAL_HULL = 1.5
PIECE_PIXELS = 2


@dataclass(frozen=True)
class Ranking:
    """The predictions that count for COCO, highest score first. `hits` and `counted` have a row a threshold."""

    hits: np.ndarray
    counted: np.ndarray
    blocks: np.ndarray


class Score:
    """One layer, matched to the reference.

    `sums` holds each metric's numerator and denominator by bootstrap block. `chosen` is (thresholds, predictions): the
    index in `pairs` of each prediction's match, or -1. `matched` lists the pairs matched at IoU 0.5.
    """

    def __init__(self, layer: ScoredLayer, reference: Reference, cost: dict[str, float] | None = None) -> None:
        self.layer = layer
        self.reference = reference
        self.cost = cost or {}
        self.predicted = layer.polygons
        self.truth = reference.scored.polygons
        self.crowd = reference.scored.buildings.columns.get("crowd", np.zeros(len(self.truth), bool))
        self.blocks = reference.bootstrap_blocks(self.predicted)
        self.truth_blocks = reference.bootstrap_blocks(self.truth)
        self.pairs = overlaps(self.predicted, self.truth)
        share_covered = self.pairs.shared / shapely.area(self.predicted)[self.pairs.first]
        self.chosen, counted = self._match(self.pairs, share_covered)
        self.matched = self.chosen[AT_50][self.chosen[AT_50] >= 0]
        self.sums: Sums = {}
        self._count_detections(counted)
        self.ranking = self._rank(counted)
        self.regions = dissolve(self.predicted)[0]
        self._measure_areas()
        self._measure_shapes()
        if reference.tiles and reference.dataset in ("roofopt", "mapai"):
            self._measure_dataset_metrics(reference.tiles)

    @property
    def missed(self) -> np.ndarray:
        """The indexes of the reference buildings that have no match at IoU 0.5."""
        return np.setdiff1d(np.flatnonzero(~self.crowd), self.pairs.second[self.matched])

    @cached_property
    def curves(self) -> np.ndarray:
        """(thresholds, recall steps): COCO's interpolated precision."""
        rows = zip(self.ranking.hits, self.ranking.counted, strict=True)
        return np.array([precision_curve(hits, counted, self.sums["truth"].sum()) for hits, counted in rows])

    @cached_property
    def offset(self) -> np.ndarray:
        """Where the predictions typically lie, or lay before they were aligned, seen from the reference."""
        if self.layer.removed_offset is not None:
            return self.layer.removed_offset
        return median_offset(self.predicted, self.truth, self.pairs)

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        """Each metric's value by its key, or None where it is undefined."""
        repairs = self.layer.repairs
        invalid = (repairs["invalid"] + repairs["null"]) / repairs["features"] if repairs["features"] else np.nan
        totals = from_sums({key: sums.sum() for key, sums in self.sums.items()})
        values = totals | average_precisions(self.curves) | self.cost | {"invalid_ratio": invalid}
        values |= {"offset": np.hypot(*self.offset), "offset_x": self.offset[0], "offset_y": self.offset[1]}
        if (confidence := self.layer.buildings.columns.get("confidence")) is not None:
            values |= confidence_metrics(confidence, self.chosen[AT_75] >= 0)
        return {key: metric.rounded(values[key]) for key, metric in METRICS.items() if key in values}

    def _add(self, key: str, blocks: np.ndarray, values: np.ndarray | None = None) -> None:
        self.sums[key] = self.sums.get(key, 0) + np.bincount(blocks, values, BOOTSTRAP_BLOCKS).astype(float)

    def _add_ratio(self, key: str, blocks: np.ndarray, values: np.ndarray, totals: np.ndarray | None = None) -> None:
        self._add(key, blocks, values)
        self._add(f"{key}/", blocks, totals)

    def _match(self, pairs: Pairs, share_covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each prediction's pair at each threshold, and whether it counts: an unmatched one on a crowd does not."""
        on_crowd = self.crowd[pairs.second]
        cover = np.zeros(len(self.predicted))
        np.maximum.at(cover, pairs.first[on_crowd], share_covered[on_crowd])
        chosen = match(
            pairs._replace(iou=pairs.iou * ~on_crowd), self.layer.buildings.columns["score"], len(self.truth)
        )
        return chosen, (chosen >= 0) | (cover < THRESHOLDS[:, None])

    def _count_detections(self, counted: np.ndarray) -> None:
        limits = SIZE_LIMITS["m" if self.reference.in_metres else "px"]
        own_size, true_size = (np.digitize(shapely.area(polygons), limits) for polygons in (self.predicted, self.truth))
        self._add("predicted", self.blocks)
        for index, size in [(-1, ""), *((index, f"_{size}") for index, size in enumerate(SIZES))]:
            own = (own_size == index) | (index < 0)
            true = ((true_size == index) | (index < 0)) & ~self.crowd
            self._add(f"truth{size}", self.truth_blocks[true])
            for name, level in LEVELS.items():
                chosen = self.chosen[level]
                found = self.pairs.second[chosen[chosen >= 0]]
                self._add(f"predicted_{name}{size}", self.blocks[own & counted[level]])
                self._add(f"right_{name}{size}", self.blocks[own & (chosen >= 0)])
                self._add(f"found_{name}{size}", self.truth_blocks[found[true[found]]])

    def _rank(self, counted: np.ndarray) -> Ranking:
        columns = self.layer.buildings.columns
        true_columns = self.reference.scored.buildings.columns
        chosen = self.chosen
        if "mask" in columns and "mask" in true_columns:
            pairs = _mask_overlaps(columns, true_columns)
            chosen, counted = self._match(pairs, pairs.iou)
        order = np.argsort(-columns["score"], kind="stable")
        if self.reference.tiles:
            order = order[self.reference.tiles.within_cap(columns["tile"], columns["score"])[order]]
        ranking = Ranking(chosen[:, order] >= 0, counted[:, order], self.blocks[order])
        for key, hits in (
            ("ar", ranking.hits.mean(axis=0)),
            ("ar50", ranking.hits[AT_50]),
            ("ar75", ranking.hits[AT_75]),
        ):
            self._add(key, ranking.blocks, hits)
            self.sums[f"{key}/"] = self.sums["truth"]
        return ranking

    def _measure_areas(self) -> None:
        """IoU and Boundary IoU of the building class, for which touching buildings are one region."""
        own = self.regions
        true = self.reference.regions
        width = self.reference.settings.boundary_width or (1.0 if self.reference.in_metres else 3.0)
        pairs = self.pairs if (len(own), len(true)) == (len(self.predicted), len(self.truth)) else overlaps(own, true)
        blocks = self.reference.bootstrap_blocks(own)
        true_blocks = self.reference.bootstrap_blocks(true)

        def band(regions: np.ndarray) -> np.ndarray:
            return shapely.difference(regions, shapely.buffer(regions, -width, quad_segs=4))

        def band_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            """For each pair, the area that its two boundary bands share, and the area of each."""
            a, at_a = np.unique(first, return_inverse=True)
            b, at_b = np.unique(second, return_inverse=True)
            own_bands, true_bands = band(own[a]), band(true[b])
            shared = shapely.area(shapely.intersection(own_bands[at_a], true_bands[at_b]))
            return np.column_stack([shared, shapely.area(own_bands)[at_a], shapely.area(true_bands)[at_b]])

        shared_bands, *paired_bands = chunked(band_areas, pairs.first, pairs.second).T
        bands = []
        for regions, paired, areas in zip((own, true), pairs[:2], paired_bands, strict=True):
            known = np.full(len(regions), np.nan)
            known[paired] = areas
            known[np.isnan(known)] = chunked(lambda some: shapely.area(band(some)), regions[np.isnan(known)])
            bands.append(known)

        # A predicted region may span many blocks. Its excess goes to those of the references that it covers.
        covered = np.bincount(pairs.first, pairs.shared, len(own))
        shares = pairs.shared / covered[pairs.first]
        at = true_blocks[pairs.second]
        for key, shared, (own_areas, true_areas) in (
            ("iou", pairs.shared, (shapely.area(own), shapely.area(true))),
            ("boundary_iou", shared_bands, bands),
        ):
            self._add_ratio(key, at, shared, shares * own_areas[pairs.first] - shared)
            self._add(f"{key}/", blocks, own_areas * (covered == 0))
            self._add(f"{key}/", true_blocks, true_areas)

    def _measure_shapes(self) -> None:
        own = FlatPolygons.of(self.predicted, self.layer.staircase or COLLINEAR)
        true = self.reference.outlines
        pairs = self.pairs
        spacing = PIECE_PIXELS * self.reference.pixel
        areas = shapely.area(self.predicted)
        mostly_true = (np.bincount(pairs.first, pairs.shared, len(areas)) > areas / 2)[pairs.first]
        angles = max_tangent_angles(own, true, pairs.first[mostly_true], pairs.second[mostly_true], spacing)
        self._add_ratio("mta", self.blocks[angles >= 0], angles[angles >= 0])

        first, second = pairs.first[self.matched], pairs.second[self.matched]
        blocks = self.blocks[first]
        polis, line_distance, squared_errors, true_corners = chunked(
            lambda a, b: pair_distances(own, true, a, b), first, second
        ).T
        own_count, true_count = own.vertex_counts()[first], true.vertex_counts()[second]
        corners, right_angles, smoothness = corner_statistics(own).T
        self._add_ratio("polis", blocks, polis)
        self._add_ratio("line_distance", blocks, line_distance)
        self._add_ratio("corner_rmse", blocks, squared_errors, true_corners)
        self._add_ratio(
            "c_iou", blocks, pairs.iou[self.matched] * (1 - abs(own_count - true_count) / (own_count + true_count))
        )
        self._add_ratio("vertex_ratio", blocks, own_count, true_count)
        self._add_ratio("right_angles", blocks, right_angles[first], corners[first])
        self._add_ratio("edge_smoothness", self.blocks[corners > 0], smoothness[corners > 0])
        hulls = chunked(lambda some: shapely.area(shapely.convex_hull(some)), self.predicted)
        self._add_ratio("abnormal_hull_ratio", self.blocks, hulls > ABNORMAL_HULL * areas)

    def _measure_dataset_metrics(self, tiles: Tiles) -> None:
        """The metrics that MapAI and RoofOpt define for themselves, which are means over their images."""
        blocks = self.reference.bootstrap_blocks(shapely.points(tiles.origins(np.arange(len(tiles.sizes))) + 1))
        regions = self.regions, self.reference.regions
        if self.reference.dataset == "mapai":
            means = measure_mapai(tiles, *regions)
        else:
            means = measure_roofs(tiles, (self.predicted, self.truth), regions)
            self._add_ratio("point_rmse", blocks, means.pop("squared_errors"), means.pop("matched_points"))
        for key, values in means.items():
            self._add_ratio(key, blocks, values)


def _mask_overlaps(predicted: dict[str, np.ndarray], truth: dict[str, np.ndarray]) -> Pairs:
    """COCO's IoU of pixels, image by image. On a crowd it is the share of the prediction that is covered."""
    tiles = np.arange(max(predicted["tile"].max(initial=0), truth["tile"].max(initial=0)) + 2)
    found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for own, true in zip(*(pairwise(np.searchsorted(part["tile"], tiles)) for part in (predicted, truth)), strict=True):
        if own[0] < own[1] and true[0] < true[1]:
            masks = list(predicted["mask"][slice(*own)]), list(truth["mask"][slice(*true)])
            iou = np.asarray(coco_mask.iou(*masks, truth["crowd"][slice(*true)].astype(np.uint8)))
            first, second = np.nonzero(iou)
            found.append((first + own[0], second + true[0], iou[first, second]))
    first, second, iou = map(np.concatenate, zip(*found, strict=True))
    return Pairs(first, second, iou, iou)
