"""Objects in memory give what their files give."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from geopandas.testing import assert_geodataframe_equal
from rasterio.vrt import WarpedVRT
from support import CHECKOUT, UTM, write_raster

import footprint_cli
from footprint_cli import FootprintError
from footprint_cli.elevation.measures import HEIGHT_FIELDS
from footprint_cli.model.engines import cpu_engine
from footprint_cli.synthetic import generate_town
from footprint_cli.training.presets import build_recipe

PLACE = UTM["transform"], UTM["crs"]
TOWN = generate_town(3, (448, 448))
MASK = TOWN.above_ground() > 0
TRUTH = gpd.GeoDataFrame(geometry=TOWN.grid.to_map(TOWN.polygons), crs=UTM["crs"])
DSM = TOWN.above_ground() + 100, *PLACE


@pytest.fixture(scope="module")
def model():
    return footprint_cli.load_model()


def test_infer_returns_what_it_would_write_and_leaves_no_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = footprint_cli.infer((TOWN.pixels, *PLACE), model=model, height=DSM)
    assert not list(tmp_path.iterdir())
    image, dsm = write_raster("a.tif", TOWN.pixels.transpose(2, 0, 1)), write_raster("dsm.tif", DSM[0])
    summary = footprint_cli.infer(image, "a.gpkg", model=model, height=dsm)
    assert_geodataframe_equal(found, gpd.read_file("a.gpkg"))
    assert found.attrs["summary"]["buildings"] == summary.buildings > 9
    found.to_parquet("a.parquet")


def test_a_loaded_model_starts_once_and_travels_without_its_engine(model, monkeypatch):
    first = footprint_cli.infer((TOWN.pixels, *PLACE), model=model)
    monkeypatch.setattr(cpu_engine, "CpuEngine", lambda *_: pytest.fail("started again"))
    assert_geodataframe_equal(footprint_cli.infer((TOWN.pixels, *PLACE), model=model), first)
    scored = footprint_cli.evaluate(first, TRUTH).summary()
    assert scored["predicted"] == len(first) and scored["f1_50"] > 0.8
    assert pickle.loads(pickle.dumps(model)).digest == model.digest


def test_a_loaded_model_compiles_nothing_for_a_small_image_of_a_new_size(model, monkeypatch):
    footprint_cli.infer((TOWN.pixels, *PLACE), model=model)
    monkeypatch.setattr(cpu_engine.core, "compile_model", lambda *_: pytest.fail("compiled again"))
    assert len(footprint_cli.infer((TOWN.pixels[:300, :400], *PLACE), model=model)) > 3


def test_every_form_of_a_raster_gives_the_same_buildings(tmp_path):
    path = write_raster(tmp_path / "mask.tif", MASK.view(np.uint8))
    expected = footprint_cli.polygonize(path)
    assert len(expected) > 5
    with (
        rasterio.open(path) as dataset,
        WarpedVRT(dataset) as warped,
        rasterio.MemoryFile(path.read_bytes()) as file,
        file.open() as in_memory,
        rasterio.open("", "w+", **dataset.meta | {"driver": "MEM"}) as writer,
    ):
        writer.write(dataset.read())
        arrays = [MASK, MASK[None].astype("float16"), MASK[..., None].astype(">i4")]
        placed = [(array, dataset.transform, pyproj.CRS(UTM["crs"])) for array in arrays]
        for raster in (dataset, warped, in_memory, writer, *placed):
            assert_geodataframe_equal(footprint_cli.polygonize(raster), expected)
        assert not dataset.closed


def test_an_overview_is_read_as_it_was_opened(tmp_path):
    path = write_raster(tmp_path / "a.tif", TOWN.pixels.transpose(2, 0, 1))
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as overview:
        assert footprint_cli.info(overview).ground_resolution == pytest.approx(0.6, abs=1e-3)


def test_masked_pixels_are_no_data_and_an_empty_result_has_its_columns():
    hidden = np.ma.masked_array(MASK, np.indices(MASK.shape)[1] >= 224)
    half = footprint_cli.polygonize((hidden, *PLACE))
    assert half.total_bounds[2] < 500_000 + 225 * 0.3 and half.cut.any()
    none = footprint_cli.polygonize((MASK, *PLACE), min_area=1e6, dst_crs=4326)
    assert none.empty and none.crs == "EPSG:4326" and none.dtypes.equals(half.dtypes)


def test_an_area_may_be_a_geometry_a_frame_in_any_crs_or_an_array_of_bounds(model):
    area = gpd.GeoSeries([shapely.box(500_000, 5_299_800, 500_060, 5_300_000)], crs=UTM["crs"])
    forms = [{"aoi": area[0]}, {"aoi": area.to_crs(4326).to_frame()}, {"bounds": area.total_bounds}]
    first, *others = (footprint_cli.infer((TOWN.pixels, *PLACE), model=model, **form) for form in forms)
    assert len(first) and first.representative_point().within(area[0]).all()
    assert all(first.equals(other) for other in others)
    scored = footprint_cli.evaluate(TRUTH, TRUTH, aoi=area[0]).summary()
    assert 0 < scored["truth"] < len(TRUTH)


def test_heights_keep_a_frames_index_and_columns_in_memory_and_in_a_file(tmp_path):
    frame = TRUTH[:3].assign(
        floors=pd.array([2**60 + 1, None, 3], "Int64"),
        use=pd.Categorical(["house", "shed", "house"]),
        surveyed=pd.to_datetime(["2020-01-02 03:04", None, "2021-05-06 07:08"]),
    )
    frame.index = pd.Index(["a", "b", "c"], name="ref")
    before = frame.copy()
    measured = footprint_cli.heights(frame, height=DSM)
    assert_geodataframe_equal(frame, before)
    assert_geodataframe_equal(measured.drop(columns=list(HEIGHT_FIELDS)), before)
    assert measured.height_m.tolist() == pytest.approx(TOWN.heights[:3], abs=0.3)

    footprint_cli.heights(frame, tmp_path / "h.gpkg", height=DSM)
    again = footprint_cli.heights(tmp_path / "h.gpkg", height=DSM)
    assert again.ref.tolist() == ["a", "b", "c"] and again.use.tolist() == ["house", "shed", "house"]
    assert again.floors.tolist() == [2**60 + 1, None, 3] and again.height_m.tolist() == measured.height_m.tolist()
    assert pd.to_datetime(again.surveyed).tolist() == frame.surveyed.tolist()


def test_preview_and_compare_take_frames(tmp_path):
    shown = footprint_cli.preview((TOWN.pixels, *PLACE), TRUTH.to_crs(4326), tmp_path / "a.png", size=200)
    assert shown.buildings == len(TRUTH)
    result = footprint_cli.compare([TRUTH, TRUTH.geometry[1:]], TRUTH, report=tmp_path / "a.html")
    assert [result.summary(entry)["predicted"] for entry in (0, 1)] == [len(TRUTH), len(TRUTH) - 1]
    assert "&lt;entry 2&gt;" in (tmp_path / "a.html").read_text("utf-8")


def test_training_on_data_in_memory_resumes_and_cleans_up(tmp_path):
    (tmp_path / "tiny.toml").write_text('imagenet = false\n[architecture]\nencoder = "resnet18"\nwidth = 8')
    options = {"epochs": 2, "steps_per_epoch": 1, "batch_size": 2, "crop_size": 64}
    options |= {"image": (TOWN.pixels, *PLACE), "labels": TRUTH, "output": tmp_path / "m.safetensors"}

    def stop(*_):
        if (tmp_path / "m.safetensors.work/checkpoint.safetensors").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        footprint_cli.train(tmp_path / "tiny.toml", progress=stop, **options)
    # A checkpoint of other data would be refused.
    assert footprint_cli.train(tmp_path / "tiny.toml", **options).steps == 2
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def closed_dataset():
    with rasterio.open("", "w+", driver="MEM", width=1, height=1, count=1, dtype="uint8") as dataset:
        return dataset


IMAGE = TOWN.pixels, *PLACE
MISTAKES = [
    ("infer", [IMAGE], {"treshold": 0.4}, "no option 'treshold'. Did you mean 'threshold'"),
    ("infer", [TOWN.pixels], {"transform": PLACE[0]}, r"as \(array, transform, crs\)"),
    ("infer", [IMAGE, "a.gpkg", "more"], {}, "too many positional"),
    ("infer", [IMAGE], {"threshold": "high"}, "'threshold' must be a number, not 'high'"),
    ("infer", [IMAGE], {"threshold": None}, "must be a number, not None"),
    ("infer", [IMAGE], {"overwrite": "no"}, "must be True or False"),
    ("infer", [IMAGE], {"method": "best"}, "one of: asm, acm, simple"),
    ("infer", [IMAGE], {"bounds": (1, 2)}, "must be 4 numbers"),
    ("infer", [IMAGE], {"bands": [1.5]}, "as numbers"),
    ("infer", [IMAGE], {"aoi": 5}, "'aoi' must be a path, a URL, a GeoDataFrame"),
    ("infer", [IMAGE], {"aoi": TRUTH.set_crs(None, allow_override=True)}, "<aoi> must hold polygons, and have a CRS"),
    ("infer", [IMAGE], {"dst_crs": 3.5}, "'dst_crs' must be a code"),
    ("infer", [IMAGE], {"model": 1}, "'model' must be a path"),
    ("infer", [IMAGE], {"progress": True}, "must be a function"),
    ("infer", [IMAGE], {"layer": "houses"}, "needs an output file"),
    ("infer", [IMAGE], {"scheduler": "unused"}, "cannot read a raster in this process's memory"),
    ("infer", [IMAGE, 7], {}, "'output' must be a path"),
    ("infer", [TRUTH], {}, "not this GeoDataFrame"),
    ("infer", [TOWN.pixels], {}, "no position on the map"),
    ("infer", [(TOWN.pixels, PLACE[0], "nowhere")], {}, "is not a CRS"),
    ("infer", [(TOWN.pixels[None], *PLACE)], {}, r"of shape \(1, 448, 448, 3\)"),
    ("infer", [(TOWN.pixels, PLACE[0].to_gdal(), PLACE[1])], {}, r"\(array, transform, crs\)"),
    ("infer", [(TOWN.pixels, PLACE[0])], {}, r"\(array, transform, crs\)"),
    ("infer", [closed_dataset()], {}, "is closed"),
    ("heights", [TRUTH], {}, "--height"),
    ("heights", [TRUTH], {"height": DSM, "layer": "a"}, "has no layer 'a'"),
    ("heights", [TRUTH.assign(odd=object()), "a.gpkg"], {"height": DSM}, "column 'odd'"),
    ("heights", [pd.DataFrame({"a": [1]})], {"height": DSM}, "not this DataFrame"),
    ("roofs", [IMAGE], {}, "Imagery needs a roof model"),
    ("train", [{"epochs": 1}], {}, "'recipe' must be"),
    ("train", [build_recipe("compact", {"train": [{"dataset": "towns"}]})], {"epochs": 1}, "A Recipe is whole"),
    ("train", [], {"labels": TRUTH}, "--labels goes with --image"),
]


@pytest.mark.parametrize(("name", "arguments", "options", "message"), MISTAKES)
def test_a_wrong_argument_is_named_and_nothing_is_written(name, arguments, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FootprintError, match=message):
        getattr(footprint_cli, name)(*arguments, **options)
    assert not list(Path().iterdir())


def test_threads_may_share_a_loaded_model(model):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: footprint_cli.infer(IMAGE, model=model), range(2))
    assert len(first) and first.equals(second)


def test_skipped_imagery_is_listed_with_the_result(model, tmp_path):
    (tmp_path / "broken.tif").write_bytes(b"no image")
    found = footprint_cli.infer([IMAGE, tmp_path / "broken.tif"], model=model, skip_errors=True)
    ((reason, outline),) = found.attrs["skipped"]
    assert len(found) and "broken.tif" in reason and outline is None


def test_roof_faces_carry_the_index_of_a_frame():
    sharp = generate_town(3, (768, 768), 0.1)
    houses = gpd.GeoSeries(sharp.grid.to_map(sharp.polygons)[:2], [40, 70], UTM["crs"])
    roof_model = footprint_cli.load_model(CHECKOUT / "models/roofs.safetensors")
    faces = footprint_cli.roofs((sharp.pixels, sharp.grid.transform, UTM["crs"]), buildings=houses, model=roof_model)
    assert set(faces.building_id) == {40, 70} and faces.building_id.dtype == "int64"
    assert faces.attrs["summary"]["faces"] == len(faces)
