"""`--quality best`: where its views land, what they cost, and that it is the same pipeline."""

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from support import UTM, assert_coverage, footprint, iou, sorted_wkb, write_raster

import footprint_cli
from footprint_cli.core.fields import CHANNELS, FRAME
from footprint_cli.core.settings import HeightSettings, ImagerySettings, NetworkSettings
from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.plan import predicted_fields
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.polygonizer.groups import HALO
from footprint_cli.synthetic import generate_town


class EchoEngine:
    """Its interior is the red band. It counts the pixels that it is shown, and notes the finest stripes in green."""

    def __init__(self):
        self.pixels = 0
        self.contrast = 0

    def __call__(self, pictures):
        results = []
        for picture in pictures:
            self.pixels += picture[..., 0].size
            self.contrast = max(self.contrast, int(picture[..., 1].max()))
            results.append(np.full((*picture.shape[:2], CHANNELS), 128, np.uint8))
            results[-1][..., :FRAME] = picture[..., :1]
        return results


def echoed(path, quality, **settings):
    """The stitched interior, and the engine."""
    engine, card = EchoEngine(), ModelCard(EADBFFNConfig(), 0.3)
    predictor = NetworkPredictor(NetworkSettings(device="cpu", quality=quality, **settings), card, engine)
    with open_scene((str(path),), ImagerySettings(), HeightSettings(), card) as scene:
        source = predicted_fields(scene, predictor)
        interior = np.zeros((source.layout.rows.cuts[-1], source.layout.columns.cuts[-1]), int)
        for block in source.blocks:
            window = source.layout.window(block)
            interior[window.within(scene.grid.window)] = source.read(block)[1]().data[HALO:-HALO, HALO:-HALO, 0]
    return interior, engine


def roofs_image(path, shape, count, zoom, blur=0):
    """Red squares, on green stripes that are one pixel wide."""
    red = np.full(shape, 10, np.uint8)
    for top, left in np.random.default_rng(0).integers(0, np.subtract(shape, 30), (count, 2)):
        red[top : top + 30, left : left + 30] = 250
    if blur:
        red = cv2.GaussianBlur(red, (0, 0), blur)
    bands = np.stack([red, red * 0, red * 0 + 50]).repeat(zoom, 1).repeat(zoom, 2)
    bands[1, :, ::2] = 200
    return write_raster(path, bands, transform=UTM["transform"] @ Affine.scale(1 / zoom))


@pytest.mark.parametrize(("shape", "zoom"), [((70, 90), 2), ((333, 610), 1), ((590, 410), 2), ((300, 200), 3)])
def test_every_view_lands_on_its_pixels_whatever_the_block_size(tmp_path, shape, zoom):
    image = roofs_image(tmp_path / "roofs.tif", shape, 4, zoom)
    standard, _ = echoed(image, "standard", tile_size=400)
    best, _ = echoed(image, "best", tile_size=400)
    assert np.array_equal(best > 127, standard > 127)
    assert abs(best - standard).max() < 40
    assert np.array_equal(best, echoed(image, "best", tile_size=400, block_size=800, batch_size=3)[0])


def test_the_network_sees_the_finer_pixels_unless_they_are_blurred(tmp_path):
    image = roofs_image(tmp_path / "roofs.tif", (200, 200), 1, 2)
    assert echoed(image, "standard")[1].contrast == 100
    assert echoed(image, "best")[1].contrast > 140
    assert echoed(roofs_image(tmp_path / "blurred.tif", (200, 200), 1, 2, blur=1.5), "best")[1].contrast == 100


@pytest.mark.parametrize("zoom", [1, 2])
@pytest.mark.parametrize(("side", "count", "most"), [(1824, 0, 1), (1824, 1, 2), (1824, 900, 11.2), (2144, 1200, 11)])
def test_the_cost_follows_the_buildings(tmp_path, zoom, side, count, most):
    """In the network's pixels. The whole run's time grows less."""
    image = roofs_image(tmp_path / "roofs.tif", (side, side), count, zoom)
    standard, best = (echoed(image, quality)[1].pixels for quality in ("standard", "best"))
    assert most / 2 < best / standard <= most


def test_a_stopped_run_resumes_and_takes_nothing_from_a_standard_one(tmp_path):
    class Stop(Exception):
        pass

    def stop(stage, done, total):
        if done:
            raise Stop

    town = generate_town(4, (400, 640), resolution=0.15)
    town.save(tmp_path / "town.tif", tmp_path / "truth.gpkg")
    settings = {"tile_size": 256, "device": "cpu", "threads": 1}
    image, output = tmp_path / "town.tif", tmp_path / "out.gpkg"
    whole = footprint_cli.infer(image, quality="best", **settings)
    with pytest.raises(Stop):
        footprint_cli.infer(image, output, progress=stop, **settings)
    with pytest.raises(Stop):
        footprint_cli.infer(image, output, quality="best", progress=stop, **settings)
    assert footprint_cli.infer(image, output, quality="best", **settings).resumed_blocks == 1
    assert sorted_wkb(gpd.read_file(output, layer="buildings").geometry) == sorted_wkb(whole.geometry)
    assert_coverage(whole.geometry)
    assert iou(whole.geometry, gpd.read_file(tmp_path / "truth.gpkg").geometry) > 0.9
    assert not shapely.equals(whole.union_all(), footprint_cli.infer(image, **settings).union_all())


def test_it_does_not_go_with_tta(town_files, tmp_path):
    done = footprint("infer", town_files[0], "-o", tmp_path / "out.gpkg", "--quality", "best", "--tta", code=2)
    assert "Leave out --tta" in done.stderr
