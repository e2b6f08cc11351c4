"""Each data set on a tiny copy of its real layout."""

import json
import shutil

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
import torch
from affine import Affine
from pyproj import CRS
from support import exact_maps, footprint, write_raster

import footprint_cli
from footprint_cli.core.grid import Grid
from footprint_cli.datasets.source_settings import SceneSource
from footprint_cli.datasets.sources import dataset_entries, source_entries
from footprint_cli.errors import FootprintError
from footprint_cli.training.cache import cached
from footprint_cli.training.crops import Crops
from footprint_cli.training.distributed import DistributedContext
from footprint_cli.training.presets import build_recipe, data_settings
from footprint_cli.training.recipe import Augmentation
from footprint_cli.util.progress import silent

SHAPE = (130, 150)
HOUSES = np.array([shapely.affinity.rotate(shapely.box(30, 30, 70, 60), 20), shapely.box(90, 70, 125, 110)])
ROOFS = exact_maps(HOUSES, SHAPE)[0]
PIXELS = np.stack([(40 + 200 * ROOFS).astype(np.uint8)] * 3)
UNPLACED = {"crs": None, "transform": None}
PLAIN = {"crop_size": 64, "augmentation": dict.fromkeys(set(Augmentation.__struct_fields__) - {"scale"}, 0)}


def write_pairs(root, folders, names, value=255, **place):
    for folder, bands in zip(folders, (PIXELS, (ROOFS > 0.5) * np.uint8(value)), strict=True):
        (root / folder).mkdir(parents=True)
        for name in names:
            write_raster(root / folder / name, bands, **place)


def inria(root):
    names = ["austin1.tif", "austin6.tif", "austin11.tif", "tyrol-w5.tif", "tyrol-w36.tif"]
    write_pairs(root / "AerialImageDataset/train", ("images", "gt"), names)
    (root / "AerialImageDataset/test/images").mkdir(parents=True)
    return ["austin11.tif", "austin6.tif", "tyrol-w36.tif"], ["austin1.tif", "tyrol-w5.tif"]


def whu(root):
    for split in ("train", "val", "test"):
        write_pairs(
            root / "whu/3. The cropped image tiles" / split,
            ("image", "label"),
            [f"{split}_0.tif"],
            transform=Affine.scale(9, -9),
        )
    return ["train_0.tif"], ["val_0.tif"]


def mapai(root):
    write_pairs(root / "mapai/train", ("images", "masks"), ["6259_564_1.tif"], value=1, **UNPLACED)
    write_pairs(root / "mapai/validation", ("images", "masks"), ["6259_564_2.tif"], **UNPLACED)
    return ["6259_564_1.tif"], ["6259_564_2.tif"]


def crowdai(root):
    for split in ("train", "val"):
        (root / split / "images").mkdir(parents=True)
        cv2.imwrite(str(root / split / "images/000000000007.jpg"), PIXELS.transpose(1, 2, 0))
        rings = [shapely.get_coordinates(house).ravel().tolist() for house in HOUSES] + [[1, 1, 5, 5, 3, 3]]
        annotations = [{"image_id": 7, "category_id": 100, "segmentation": [ring]} for ring in rings]
        images = [{"id": 7, "file_name": "000000000007.jpg", "width": 150, "height": 130}]
        name = "annotation.json" if split == "train" else "annotation-small.json"
        (root / split / name).write_text(json.dumps({"images": images, "annotations": annotations}))
    return ["000000000007.jpg"], ["000000000007.jpg"]


def spacenet(root):
    city, grid = root / "AOI_2_Vegas_Train", Grid(Affine(2.7e-6, 0, -115.3, 0, -2.7e-6, 36.1), SHAPE, CRS(4326))
    (city / "RGB-PanSharpen").mkdir(parents=True)
    (city / "geojson/buildings").mkdir(parents=True)
    names = [f"RGB-PanSharpen_AOI_2_Vegas_img{number}.tif" for number in (1, 3, 10)]
    for number, name in zip((1, 3, 10), names, strict=True):
        pixels = np.full_like(PIXELS, 17) if number == 3 else PIXELS
        write_raster(city / "RGB-PanSharpen" / name, pixels * np.uint16(8), crs="EPSG:4326", transform=grid.transform)
        labels = gpd.GeoSeries(shapely.force_3d(grid.to_map(HOUSES[: 0 if number == 3 else 2])), crs=4326)
        labels.to_file(city / f"geojson/buildings/buildings_AOI_2_Vegas_img{number}.geojson")
    return names[:2], names[2:]


def spacenet_bucket(root):
    spacenet(root)
    city, prefix = root / "spacenet/SN2_buildings/train/AOI_2_Vegas", "SN2_buildings_train_AOI_2_Vegas"
    for folder, suffix in (("PS-RGB", "tif"), ("geojson_buildings", "geojson")):
        (city / folder).mkdir(parents=True)
        for file in list((root / "AOI_2_Vegas_Train").rglob(f"*.{suffix}")):
            file.rename(city / folder / f"{prefix}_{folder}_{file.name.split('_')[-1]}")
    shutil.rmtree(root / "AOI_2_Vegas_Train")
    shutil.copy(city / f"PS-RGB/{prefix}_PS-RGB_img1.tif", city / f"PS-RGB/{prefix}_PS-RGB_img2.tif")
    names = [f"{prefix}_PS-RGB_img{number}.tif" for number in (1, 3, 10)]
    return names[:2], names[2:]


def folder(root):
    for split in ("train", "val"):
        write_pairs(root / split, ("images", "gt"), [f"{split}.png"], **UNPLACED)
    return ["train.png"], ["val.png"]


def assert_targets_sit_on_the_roofs(crops):
    samples = [crops[index] for index in range(12)]
    bright, labelled = (
        np.array(maps)
        for maps in zip(*[((s.pixels[..., 0] > 140), (s.interior * s.valid > 0.5)) for s in samples], strict=True)
    )
    assert (bright & labelled).sum() / (bright | labelled).sum() > 0.95


@pytest.mark.parametrize("layout", [inria, whu, mapai, crowdai, spacenet, spacenet_bucket, folder])
def test_a_layout_gives_its_splits_aligned_crops_and_a_score(tmp_path, layout):
    name, expected = layout.__name__.removesuffix("_bucket"), layout(tmp_path)
    splits = [dataset_entries(name, tmp_path, split, 0.3) for split in ("train", "val")]
    assert tuple([entry.name for entry in entries] for entries in splits) == expected
    recipe = build_recipe("compact", data_settings(name, tmp_path, {}), PLAIN)
    assert [source.kind for source in recipe.train + recipe.validation] == [name, name]
    assert_targets_sit_on_the_roofs(Crops([cached(splits[0], tmp_path / "cache", silent)], recipe))
    figures = footprint_cli.evaluate(model="default", dataset=name, root=tmp_path).summary()
    assert figures["truth"] == 2 * len(expected[1])


def test_inria_trains_as_typed_or_says_where_to_get_it(tmp_path):
    message = footprint("train", "--dataset", "inria", cwd=tmp_path, code=1).stderr
    assert "inria.fr" in message and "AerialImageDataset/train" in message and not list(tmp_path.iterdir())
    inria(tmp_path / "data")
    quick = ["--no-imagenet", "--epochs", 1, "--steps-per-epoch", 1, "--batch-size", 2, "--crop-size", 32]
    assert "on inria val" in footprint("train", "--dataset", "inria", *quick, cwd=tmp_path).stdout


def test_the_loader_processes_of_a_gpu_give_the_batches_of_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr("footprint_cli.training.crops.core_count", lambda _: 2)
    recipe = build_recipe("compact", {"train": [{"dataset": "towns", "count": 1}], "crop_size": 64, "batch_size": 2})
    crops = Crops([cached(source_entries(recipe.train[0], tmp_path, "train", 0.3), tmp_path, silent)], recipe)
    here, apart = (crops.batches(3, 15, DistributedContext(torch.device(name))) for name in ("cpu", "meta"))
    assert (here.num_workers, apart.num_workers) == (0, 1)
    torch.testing.assert_close(list(here), list(apart), atol=0, rtol=0)


def test_sources_mix_by_their_weights(tmp_path):
    write_pairs(tmp_path / "roofs", ("images", "gt"), ["a.tif", "b.tif", "c.tif"])
    write_pairs(tmp_path / "plain", ("images", "gt"), ["a.tif"], value=0)
    write_raster(tmp_path / "plain/images/a.tif", np.full_like(PIXELS, 20))
    sources = [{"dataset": "folder", "root": "roofs"}, {"dataset": "folder", "root": "plain", "weight": 3}]
    recipe = build_recipe("compact", {"train": sources}, PLAIN)
    crops = Crops(
        [cached(source_entries(source, tmp_path, "train", 0.3), tmp_path / "cache", silent) for source in recipe.train],
        recipe,
    )
    assert np.mean([crops[index].pixels.max() < 30 for index in range(400)]) == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize(
    ("layout", "file"), [(crowdai, "train/images/000000000007.jpg"), (folder, "train/gt/train.png")]
)
def test_a_bad_file_is_named(tmp_path, layout, file):
    layout(tmp_path)
    (tmp_path / file).write_bytes(b"not a picture")
    recipe = build_recipe("compact", data_settings(layout.__name__, tmp_path, {}))
    with pytest.raises(FootprintError, match=file):
        Crops([cached(dataset_entries(layout.__name__, tmp_path, "train", 0.3), tmp_path / "cache", silent)], recipe)[0]


def imaged_area(files, **options):
    (entry,) = source_entries(
        SceneSource(image=str(files[0]), labels=str(files[1]), **options), files[0].parent, "train", 0.3
    )
    with entry.open() as example:
        rows, columns = np.nonzero(example.read(example.grid.window).valid)
        return set(
            zip(*np.rint(example.grid.transform @ (columns, rows) / np.float64(0.3) + 0.2).tolist(), strict=True)
        )


def test_own_labels_are_split_by_place(town_files):
    whole, kept, held_out = (
        imaged_area(town_files, part=part, labelled_area="all") for part in ("all", "kept", "held-out")
    )
    assert kept | held_out == whole and not kept & held_out
    assert 0.05 < len(held_out) / len(whole) < 0.3
    assert any(min(place[axis] for place in held_out) > max(place[axis] for place in kept) for axis in (0, 1))


def test_ground_without_labels_is_not_taught_as_empty(town, town_files, tmp_path, caplog):
    west = town.polygons[shapely.bounds(town.polygons)[:, 2] < 300]
    bow_tie = shapely.Polygon([(100, 100), (120, 120), (120, 100), (100, 120)])
    labels = [*town.grid.to_map(np.array([*west, bow_tie])), None]
    gpd.GeoSeries(labels, crs=town.grid.crs).to_crs(4326).to_file(tmp_path / "west.gpkg")
    gpd.GeoSeries(town.grid.to_map(np.array([shapely.box(0, 0, 250, 640)])), crs=town.grid.crs).to_crs(3857).to_file(
        tmp_path / "area.gpkg"
    )
    files = town_files[0], tmp_path / "west.gpkg"
    with caplog.at_level("INFO", "footprint_cli"):
        assert max(x for x, _ in imaged_area(files)) - 500_000 / 0.3 < 345
    assert "1 without geometry (skipped), 1 invalid (repaired)" in caplog.text and "--labelled-area" in caplog.text
    assert len(imaged_area(files, labelled_area=str(tmp_path / "area.gpkg"))) == 250 * 640


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [([[0, 0, 1e9, 0, 5, 5]], "limit"), ({"size": [10**5, 10**5], "counts": [10**10]}, "limit"), ("text", "Expected")],
)
def test_faulty_crowdai_labels_are_named(segmentation, cause, tmp_path):
    crowdai(tmp_path)
    document = json.loads((path := tmp_path / "train/annotation.json").read_text())
    document["annotations"][0]["segmentation"] = segmentation
    path.write_text(json.dumps(document))
    with (
        pytest.raises(FootprintError, match=cause),
        dataset_entries("crowdai", tmp_path, "train", 0.3)[0].open() as example,
    ):
        len(example.polygons)
