"""A GPU's batches fill from all threads. A stand-in takes the card's place."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from affine import Affine
from support import UTM, write_raster

import footprint_cli
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.datasets.example import Entry
from footprint_cli.datasets.sources import town_example
from footprint_cli.evaluation.runners import ModelRunner
from footprint_cli.model.engines import batching
from footprint_cli.model.engines.batching import Batcher
from footprint_cli.model.model_file import read_card
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.util.progress import silent


@pytest.fixture
def card(monkeypatch):
    """A predictor on a stand-in that finds nothing, and its batches' sizes. Tiles wait as long as a busy test needs."""
    monkeypatch.setattr(batching, "PATIENCE", 20)
    sizes = []

    def run(pictures):
        sizes.append(len(pictures))
        return [np.zeros((*one.shape[:2], 6), np.uint8) for one in pictures]

    settings = NetworkSettings(tile_size=256, block_size=256)
    return NetworkPredictor(settings, read_card("default"), Batcher([run], 4), workers=8), sizes


def test_batches_fill_across_blocks_of_small_sheets(card, tmp_path, monkeypatch):
    predictor, sizes = card
    for number in range(8):
        place = UTM["transform"] @ Affine.translation(1600 * number, 0)
        write_raster(tmp_path / f"{number}.tif", np.full((3, 20, 20), 99, np.uint8), transform=place)
    monkeypatch.setattr("footprint_cli.commands.infer.NetworkPredictor", lambda *_, **__: predictor)
    assert footprint_cli.infer(tmp_path).empty
    assert sizes == [4, 4]


def test_batches_fill_across_a_data_sets_tiles(card, monkeypatch):
    predictor, sizes = card
    monkeypatch.setattr("footprint_cli.evaluation.runners.core_count", lambda _: 8)
    entries = [Entry(str(seed), "", partial(town_example, seed, 0.3, 64)) for seed in range(8)]
    ModelRunner("stand-in", predictor).on_dataset(entries, silent)
    assert sizes == [4, 4]


def test_each_caller_gets_its_own_results_whatever_the_shapes_and_counts():
    def run(pictures):
        assert len(pictures) <= 4
        return list(np.stack(pictures) + 1)

    rng = np.random.default_rng(0)
    calls = [list(rng.integers(0, 99, (rng.integers(1, 10), rng.integers(1, 4), 2, 3))) for _ in range(200)]
    with ThreadPoolExecutor(8) as pool:
        for pictures, results in zip(calls, pool.map(Batcher([run, run], 4), calls), strict=True):
            assert np.array_equal(np.add(pictures, 1), results)


def test_a_failed_batch_fails_all_its_callers_and_frees_the_runner(monkeypatch):
    def run(pictures):
        if np.any(pictures):
            raise MemoryError
        return pictures

    monkeypatch.setattr(batching, "PATIENCE", 20)
    engine, blank = Batcher([run], 2), np.zeros((1, 1, 3))
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(engine, [picture]) for picture in (blank, blank + 1)]
        assert all(isinstance(call.exception(), MemoryError) for call in calls)
    assert len(engine([blank, blank])) == 2
