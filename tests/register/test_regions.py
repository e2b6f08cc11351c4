from itertools import pairwise

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import affinity, box

import footprint_cli
from footprint_cli.register.regions import Regions

# In any other CRS the first batch decides the plane of the comparison, and with it the last digits.
SITE_GRID = 'LOCAL_CS["site",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'


def long_town(seed):
    """A register and a model's roofs: terraces, a hall, a lone farm, a drifting offset and every kind of change."""
    rng = np.random.default_rng(seed)
    walls = np.cumsum(rng.uniform(7, 16, 130))
    lots = [box(west, y, east, y + 12) for y in (0, 12, 27) for west, east in pairwise(walls)]
    lots = np.array([*lots, box(300, -40, 700, -2), box(4000, 900, 4012, 910)])
    roofs = [
        affinity.translate(
            affinity.scale(lot, *rng.uniform(0.5, 1.8, 2) ** (rng.random() < 0.3)),
            *rng.normal(1.5 * np.sin(lot.centroid.x / 200), 0.4, 2),
        )
        for lot in lots[rng.random(len(lots)) < 0.85]
    ]
    outlines = [*lots[rng.random(len(lots)) < 0.8], None, box(0, 60, 9, 69) | box(12, 60, 20, 69)]
    register = gpd.GeoDataFrame({"lot_id": range(len(outlines))}, geometry=outlines, crs=SITE_GRID)
    found = gpd.GeoDataFrame({"score": rng.uniform(0.75, 0.98, len(roofs))}, geometry=roofs, crs=SITE_GRID)
    return (layer.sample(frac=1, random_state=seed, ignore_index=True) for layer in (register, found))


@pytest.mark.parametrize("seed", range(2))
def test_regions_batches_and_threads_change_nothing(seed, tmp_path, monkeypatch):
    register, found = long_town(seed)
    register.to_file(old := tmp_path / "register.gpkg")
    options = {"partitions": True, "min_iou": 0.7} if seed else {"bounds": (100, -99, 1300, 99)}

    def results(name):
        changes, report, regions = tmp_path / f"{name}.gpkg", tmp_path / f"{name}.html", []
        footprint_cli.changes(
            old, found, changes, report=report, threads=2, progress=lambda *step: regions.append(step[2]), **options
        )
        updated = footprint_cli.apply(old, changes, min_priority=1, id_field="lot_id")
        layers = [gpd.read_file(changes, layer=layer, fid_as_index=True) for layer in ("changes", "changed_parts")]
        return [layer.to_wkb() for layer in (*layers, updated)], report.read_text("utf-8"), regions[-1]

    whole, whole_page, _ = results("whole")
    monkeypatch.setattr("footprint_cli.register.regions.MAX_OUTLINES", 100)
    monkeypatch.setattr("footprint_cli.vector.batches.BATCH_ROWS", 70)
    monkeypatch.setattr("footprint_cli.register.rows.BATCH_ROWS", 20)
    monkeypatch.setattr("footprint_cli.evaluation.geometry.CHUNK", 50)
    cut, cut_page, regions = results("cut")
    assert regions == 8 and {"new", "modified", "demolished", "unchanged"} <= set(whole[0].change)
    for first, second in zip(whole, cut, strict=True):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert cut_page == whole_page


def test_a_region_holds_a_small_part_of_a_town_even_beside_a_stray_vertex(monkeypatch):
    monkeypatch.setattr("footprint_cli.register.regions.MAX_OUTLINES", 3000)
    corners = 25.0 * np.indices((100, 100)).reshape(2, -1).T
    houses = np.hstack([corners, corners + 12])
    ground_plans = np.vstack([houses, shapely.bounds([box(-5e6, -5e6, 2400, 2400), None])])
    regions = list(Regions(ground_plans, houses, np.ones(len(ground_plans), bool), 20).with_neighbours(8))
    for side, owns, count in (("ground_plans", "owns_ground_plan", 10_001), ("roofs", "owns_roof", 10_000)):
        owned = np.concatenate([getattr(region, side)[getattr(region, owns)] for region in regions])
        assert sorted(owned) == list(range(count))
    assert sorted(len(region.roofs) for region in regions)[-2] < 3000
