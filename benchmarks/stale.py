"""A register that is out of date in known ways, made from a scene's labels, and the score of a list of changes."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from shapely import affinity

from footprint_cli.evaluation.geometry import overlaps
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.vector.read import polygon_parts

SHARE_BUILT, SHARE_EXTENDED, SHARE_DEMOLISHED = 0.06, 0.04, 0.03
WING_SHARE = 0.4
"""Of an extended building's length."""
MIN_CHANGE = 40
"""Square metres."""
CLEARANCE = 5
"""Metres between a demolished house and any other."""
OFFSET, DRIFT, DRIFT_LENGTH = 1.2, 0.4, 550
"""Metres by which the register lies beside the roofs, by which that varies, and over which it does."""


@dataclass(frozen=True)
class StaleRegister:
    layer: gpd.GeoDataFrame
    """With a `building_id` for each row."""
    added: np.ndarray
    """The buildings and wings that it lacks, where they would lie in it."""
    demolished: np.ndarray
    untouched: np.ndarray
    """The ids of the invented houses, and of the buildings on the imagery that are as they were."""


def _without_wing(building: shapely.Polygon) -> shapely.Polygon:
    sides = np.diff(shapely.get_coordinates(building.minimum_rotated_rectangle) @ [1, 1j])
    angle, centre = np.angle(sides[abs(sides).argmax()], deg=True), building.centroid
    level = affinity.rotate(building, -angle, centre)
    west, south, east, north = level.bounds
    parts, _ = polygon_parts(
        np.array([level & shapely.box(west + WING_SHARE * (east - west), south - 1, east + 1, north + 1)])
    )
    return affinity.rotate(parts[shapely.area(parts).argmax()], angle, centre)


def _on_free_ground(
    buildings: np.ndarray, imaged: shapely.Geometry, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `count` turned copies of houses, each a little way from its original."""
    areas, standing, placed = shapely.area(buildings), shapely.STRtree(buildings), []
    for house in rng.choice(buildings[(areas > 1.5 * MIN_CHANGE) & (areas < 300)], 1000 * count):
        copy = affinity.translate(affinity.rotate(house, rng.uniform(0, 360)), *rng.normal(0, 35, 2))
        is_clear = (
            not len(standing.query(copy, "dwithin", CLEARANCE)) and not shapely.dwithin(placed, copy, CLEARANCE).any()
        )
        if is_clear and imaged.contains(copy):
            placed.append(copy)
        if len(placed) == count:
            break
    return np.array(placed, object)


def make_stale(labels: Path, image: Path, seed: int) -> StaleRegister:
    rng, drawn = np.random.default_rng(seed), gpd.read_file(labels)
    crs = drawn.estimate_utm_crs()
    buildings, _ = polygon_parts(drawn.geometry.to_crs(crs).to_numpy())
    with Mosaic([str(image)], None) as mosaic:
        imaged = mosaic.imaged_area(crs).buffer(-2 * OFFSET - 1)
    shuffled = rng.permutation(np.flatnonzero(shapely.within(buildings, imaged)))
    areas, count = shapely.area(buildings[shuffled]), len(shuffled)
    extended = shuffled[areas * WING_SHARE > MIN_CHANGE][: round(SHARE_EXTENDED * count)]
    built = shuffled[(areas > MIN_CHANGE) & ~np.isin(shuffled, extended)][: round(SHARE_BUILT * count)]

    old = buildings.copy()
    old[extended] = [_without_wing(building) for building in buildings[extended]]
    wings = shapely.difference(buildings[extended], shapely.buffer(old[extended], 0.01))
    old = np.append(old, _on_free_ground(buildings, imaged, round(SHARE_DEMOLISHED * count), rng))
    direction, phases = np.exp(2j * np.pi * rng.random()), rng.uniform(0, 2 * np.pi, 2)

    def displaced(polygons: np.ndarray) -> np.ndarray:
        def move(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            east, north = (
                DRIFT * np.cos(2 * np.pi * along / DRIFT_LENGTH + phase)
                for along, phase in zip((y, x), phases, strict=True)
            )
            return x + OFFSET * direction.real + east, y + OFFSET * direction.imag + north

        return shapely.make_valid(shapely.transform(polygons, move, interleaved=False), method="structure")

    layer = gpd.GeoDataFrame({"building_id": np.arange(len(old))}, geometry=displaced(old), crs=crs)
    return StaleRegister(
        layer.drop(built).reset_index(drop=True),
        displaced(np.append(buildings[built], wings)),
        np.arange(len(buildings), len(old)),
        np.setdiff1d(shuffled, [*built, *extended]),
    )


def _covered_shares(polygons: np.ndarray, covers: np.ndarray) -> np.ndarray:
    return shapely.area(shapely.intersection(polygons, shapely.union_all(covers))) / shapely.area(polygons)


def _overlap_count(polygons: np.ndarray) -> int:
    pairs = overlaps(polygons, polygons)
    return np.count_nonzero((pairs.first < pairs.second) & (pairs.shared > 0.01))


def score(stale: StaleRegister, rows: gpd.GeoDataFrame) -> dict[str, float]:
    """An added building or wing is found when proposed outlines cover half of it."""
    outlines, kinds = rows.geometry.make_valid().to_numpy(), rows.change.to_numpy()
    is_found = np.append(
        _covered_shares(stale.added, outlines[np.isin(kinds, ["new", "modified"])]) > 0.5,
        np.isin(stale.demolished, rows.building_id[kinds == "demolished"].astype(int)),
    )
    untouched = rows.change[rows.building_id.isin(stale.untouched)]
    is_unplanted = _covered_shares(outlines[kinds == "new"], stale.added) < 0.25
    current = rows[rows.current]
    return {
        "found": is_found.mean(),
        "false_flags": untouched.isin(["modified", "demolished"]).mean(),
        "extra_new": is_unplanted.sum() / len(untouched),
        "not_checked": (untouched == "not_checked").mean(),
        "added_overlaps": max(
            _overlap_count(outlines[rows.current]) - _overlap_count(stale.layer.geometry.to_numpy()), 0
        ),
        "repeated_ids": current.building_id.dropna().duplicated().sum(),
    }
