"""One layer against the reference."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely
from pycocotools import mask as coco_mask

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
from footprint_cli.evaluation.reference import PLACES, Reference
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
    places: np.ndarray


class Score:
    def __init__(self, layer: ScoredLayer, reference: Reference, cost: dict[str, float] | None = None) -> None:
        self.layer, self.reference, self.cost = layer, reference, cost or {}
        self.predicted, self.truth = layer.polygons, reference.scored.polygons
        self.crowd = reference.scored.buildings.columns.get("crowd", np.zeros(len(self.truth), bool))
        self.places, self.truth_places = reference.places(self.predicted), reference.places(self.truth)
        self.pairs = overlaps(self.predicted, self.truth)
        self.chosen, counted = self._match(
            self.pairs, self.pairs.shared / shapely.area(self.predicted)[self.pairs.first]
        )
        self.matched = self.chosen[AT_50][self.chosen[AT_50] >= 0]
        self.sums: Sums = {}
        self._count_detections(counted)
        self.ranking = self._rank(counted)
        self.regions = dissolve(self.predicted)[0]
        self._measure_areas()
        self._measure_shapes()
        if reference.tiles and reference.dataset in ("roofopt", "mapai"):
            self._measure_pictures(reference.tiles)

    @property
    def missed(self) -> np.ndarray:
        return np.setdiff1d(np.flatnonzero(~self.crowd), self.pairs.second[self.matched])

    @cached_property
    def curves(self) -> np.ndarray:
        rows = zip(self.ranking.hits, self.ranking.counted, strict=True)
        return np.array([precision_curve(hits, counted, self.sums["truth"].sum()) for hits, counted in rows])

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """An undefined figure is None."""
        repairs = self.layer.repairs
        invalid = (repairs["invalid"] + repairs["null"]) / repairs["features"] if repairs["features"] else np.nan
        totals = from_sums({key: sums.sum() for key, sums in self.sums.items()})
        values = totals | average_precisions(self.curves) | self.cost | {"invalid_ratio": invalid}
        return {
            key: None
            if np.isnan(values[key])
            else int(values[key])
            if figure.style == "count"
            else round(float(values[key]), 5)
            for key, figure in METRICS.items()
            if key in values
        }

    def _add(self, key: str, places: np.ndarray, values: np.ndarray | None = None) -> None:
        self.sums[key] = self.sums.get(key, 0) + np.bincount(places, values, PLACES).astype(float)

    def _add_ratio(self, key: str, places: np.ndarray, values: np.ndarray, totals: np.ndarray | None = None) -> None:
        self._add(key, places, values)
        self._add(f"{key}/", places, totals)

    def _match(self, pairs: Pairs, share_covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each prediction's pair at each threshold, and whether it counts: an unmatched one on a crowd does not."""
        on_crowd, cover = self.crowd[pairs.second], np.zeros(len(self.predicted))
        np.maximum.at(cover, pairs.first[on_crowd], share_covered[on_crowd])
        chosen = match(
            pairs._replace(iou=pairs.iou * ~on_crowd), self.layer.buildings.columns["score"], len(self.truth)
        )
        return chosen, (chosen >= 0) | (cover < THRESHOLDS[:, None])

    def _count_detections(self, counted: np.ndarray) -> None:
        limits = SIZE_LIMITS["m" if self.reference.in_metres else "px"]
        own_size, true_size = (np.digitize(shapely.area(polygons), limits) for polygons in (self.predicted, self.truth))
        self._add("predicted", self.places)
        for index, size in [(-1, ""), *((index, f"_{size}") for index, size in enumerate(SIZES))]:
            own, true = (own_size == index) | (index < 0), ((true_size == index) | (index < 0)) & ~self.crowd
            self._add(f"truth{size}", self.truth_places[true])
            for name, level in LEVELS.items():
                chosen = self.chosen[level]
                found = self.pairs.second[chosen[chosen >= 0]]
                self._add(f"predicted_{name}{size}", self.places[own & counted[level]])
                self._add(f"right_{name}{size}", self.places[own & (chosen >= 0)])
                self._add(f"found_{name}{size}", self.truth_places[found[true[found]]])

    def _rank(self, counted: np.ndarray) -> Ranking:
        columns, true_columns, chosen = (
            self.layer.buildings.columns,
            self.reference.scored.buildings.columns,
            self.chosen,
        )
        if "mask" in columns and "mask" in true_columns:
            pairs = _mask_overlaps(columns, true_columns)
            chosen, counted = self._match(pairs, pairs.iou)
        order = np.argsort(-columns["score"], kind="stable")
        if self.reference.tiles:
            order = order[self.reference.tiles.within_cap(columns["tile"], columns["score"])[order]]
        ranking = Ranking(chosen[:, order] >= 0, counted[:, order], self.places[order])
        for key, hits in (
            ("ar", ranking.hits.mean(axis=0)),
            ("ar50", ranking.hits[AT_50]),
            ("ar75", ranking.hits[AT_75]),
        ):
            self._add(key, ranking.places, hits)
            self.sums[f"{key}/"] = self.sums["truth"]
        return ranking

    def _measure_areas(self) -> None:
        """IoU and Boundary IoU of the building class, for which touching buildings are one region."""
        own, true = self.regions, self.reference.regions
        width = self.reference.settings.boundary_width or (1.0 if self.reference.in_metres else 3.0)
        pairs = self.pairs if (len(own), len(true)) == (len(self.predicted), len(self.truth)) else overlaps(own, true)
        places, true_places = self.reference.places(own), self.reference.places(true)

        def band(regions: np.ndarray) -> np.ndarray:
            return shapely.difference(regions, shapely.buffer(regions, -width, quad_segs=4))

        def band_figures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            """Each band is made once for all of its pairs in a chunk, and then let go."""
            (a, at_a), (b, at_b) = np.unique(first, return_inverse=True), np.unique(second, return_inverse=True)
            own_bands, true_bands = band(own[a]), band(true[b])
            shared = shapely.area(shapely.intersection(own_bands[at_a], true_bands[at_b]))
            return np.column_stack([shared, shapely.area(own_bands)[at_a], shapely.area(true_bands)[at_b]])

        shared_bands, *paired_bands = chunked(band_figures, pairs.first, pairs.second).T
        bands = []
        for regions, paired, areas in zip((own, true), pairs[:2], paired_bands, strict=True):
            known = np.full(len(regions), np.nan)
            known[paired] = areas
            known[np.isnan(known)] = chunked(lambda some: shapely.area(band(some)), regions[np.isnan(known)])
            bands.append(known)

        # A predicted region may span many places. Its excess goes to those of the references that it covers.
        covered = np.bincount(pairs.first, pairs.shared, len(own))
        shares, at = pairs.shared / covered[pairs.first], true_places[pairs.second]
        for key, shared, (own_areas, true_areas) in (
            ("iou", pairs.shared, (shapely.area(own), shapely.area(true))),
            ("boundary_iou", shared_bands, bands),
        ):
            self._add_ratio(key, at, shared, shares * own_areas[pairs.first] - shared)
            self._add(f"{key}/", places, own_areas * (covered == 0))
            self._add(f"{key}/", true_places, true_areas)

    def _measure_shapes(self) -> None:
        own, true = FlatPolygons.of(self.predicted, self.layer.staircase or COLLINEAR), self.reference.outlines
        pairs, spacing, areas = self.pairs, PIECE_PIXELS * self.reference.pixel, shapely.area(self.predicted)
        mostly_true = (np.bincount(pairs.first, pairs.shared, len(areas)) > areas / 2)[pairs.first]
        angles = max_tangent_angles(own, true, pairs.first[mostly_true], pairs.second[mostly_true], spacing)
        self._add_ratio("mta", self.places[angles >= 0], angles[angles >= 0])

        first, second = pairs.first[self.matched], pairs.second[self.matched]
        places = self.places[first]
        polis, line_distance, squared_errors, true_corners = chunked(
            lambda a, b: pair_distances(own, true, a, b), first, second
        ).T
        own_count, true_count = own.vertex_counts()[first], true.vertex_counts()[second]
        corners, right_angles, smoothness = corner_statistics(own).T
        self._add_ratio("polis", places, polis)
        self._add_ratio("line_distance", places, line_distance)
        self._add_ratio("corner_rmse", places, squared_errors, true_corners)
        self._add_ratio(
            "c_iou", places, pairs.iou[self.matched] * (1 - abs(own_count - true_count) / (own_count + true_count))
        )
        self._add_ratio("vertex_ratio", places, own_count, true_count)
        self._add_ratio("right_angles", places, right_angles[first], corners[first])
        self._add_ratio("edge_smoothness", self.places[corners > 0], smoothness[corners > 0])
        hulls = chunked(lambda some: shapely.area(shapely.convex_hull(some)), self.predicted)
        self._add_ratio("abnormal_hull_ratio", self.places, hulls > ABNORMAL_HULL * areas)

    def _measure_pictures(self, tiles: Tiles) -> None:
        """A data set's own measures, which are means over its pictures."""
        places = self.reference.places(shapely.points(tiles.origins(np.arange(len(tiles.sizes))) + 1))
        regions = self.regions, self.reference.regions
        if self.reference.dataset == "mapai":
            means = measure_mapai(tiles, *regions)
        else:
            means = measure_roofs(tiles, (self.predicted, self.truth), regions)._asdict()
            self._add_ratio("point_rmse", places, means.pop("squared_errors"), means.pop("matched_points"))
        for key, values in means.items():
            self._add_ratio(key, places, values)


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
