"""Roof faces: the data set, the matching, the measures, training and the command."""

import json
import zlib
from itertools import pairwise
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
import torch
from affine import Affine
from support import CHECKOUT, UTM, best_match, footprint, write_raster

import footprint_cli
from footprint_cli.core.footprints import Footprints
from footprint_cli.datasets.sources import dataset_entries
from footprint_cli.errors import FootprintError
from footprint_cli.model.networks.polyroof import Graph, PolyRoof, peaks
from footprint_cli.model.networks.roof_graph import sinkhorn
from footprint_cli.roof_faces.assignment import faces_of
from footprint_cli.roof_faces.trimming import own_faces
from footprint_cli.training.cache import cached
from footprint_cli.training.data import card_for
from footprint_cli.training.presets import build_recipe, data_settings
from footprint_cli.training.roof_crops import RoofCrops
from footprint_cli.training.roof_objective import area_loss
from footprint_cli.util.progress import silent

MODEL = CHECKOUT / "models/roofs.safetensors"
HIPPED = np.array([-7 - 4j, 7 - 4j, 7 + 4j, -7 + 4j, -3, 3])
FACES = [[0, 1, 5, 4], [1, 2, 5], [2, 3, 4, 5], [3, 0, 4]]
SHADES = (0.7, 0.95, 1.25, 0.85)
FINE = UTM["transform"] @ Affine.scale(1 / 3)


def xy(points):
    return np.column_stack([points.real, points.imag])


def paint(picture, points):
    for face, shade in zip(FACES, SHADES, strict=True):
        ring = np.rint((xy(points[face]) - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(picture, [ring], (np.array([150, 145, 150]) * shade).tolist(), cv2.LINE_AA, 4)


def lawn(shape):
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 30, shape), (0, 0), 1.5)
    return (grain[..., None] + [60, 85, 50]).astype(np.uint8)


def roof(number):
    points = HIPPED * 8 * np.exp(0.7j * number)
    margin = 0.05 * max(np.ptp(points.real), np.ptp(points.imag))
    points -= points.real.min() + 1j * points.imag.min() - margin * (1 + 1j)
    paint(picture := lawn((round(points.imag.max() + margin), round(points.real.max() + margin))), points)
    return picture, xy(points).round(2)


def write_json_form(root, count=4):
    for split in ("train", "val"):
        (root / split).mkdir(parents=True)
        labels = {}
        for number in range(count):
            picture, points = roof(number)
            cv2.imwrite(root / split / f"{number}.jpg", picture[..., ::-1])
            labels[f"{number}.jpg"] = {"vertices": points.tolist(), "faces": [[*face, face[0]] for face in FACES]}
        (root / f"{split}.json").write_text(json.dumps(labels))
    return root


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_json_form(tmp_path_factory.mktemp("roofs"))


def assert_coverage(faces):
    """Noding cuts no side. GEOS's own test of a coverage fails a hole that touches its shell, which is valid."""

    def sides(lines):
        return {frozenset(side) for line in shapely.get_parts(lines) for side in pairwise(line.coords)}

    faces = np.asarray(faces)
    assert shapely.is_valid(faces).all() and {face.geom_type for face in faces} == {"Polygon"}
    assert sides(shapely.union_all(shapely.boundary(faces))) == sides(shapely.boundary(faces))
    assert shapely.union_all(faces).area == pytest.approx(shapely.area(faces).sum())


def faces_in(entry):
    with entry.open() as example:
        return example.polygons


@pytest.mark.parametrize(("encoding", "newline", "comma"), [("utf-8", "\n", ","), ("utf-8-sig", ";\r\n\r\n", "; ")])
def test_the_original_layout_gives_the_same_faces_in_two_splits(encoding, newline, comma, data, tmp_path):
    images, labels = (tmp_path / "RoofOpt" / name for name in ("dt_roof_image", "dt_roof_label"))
    images.mkdir(parents=True), labels.mkdir()
    for number in range(30):
        (images / f"r{number}.jpg").write_bytes((data / "val/1.jpg").read_bytes())
        for kind, rows in (("verts", roof(1)[1].tolist()), ("faces", [*FACES, FACES[1]])):
            text = "".join(comma.join(map(str, row)) + newline for row in rows)
            (labels / f"r{number}.{kind}").write_bytes(text.encode(encoding))
    train, val = (dataset_entries("roofopt", tmp_path, split, 0.075) for split in ("train", "val"))
    assert len({entry.name for entry in train + val}) == 30 and 0 < len(val) < 8
    assert list(faces_in(val[0])) == list(faces_in(dataset_entries("roofopt", data, "val", 0.075)[1]))
    for text, cause in (("0,1,9", "not listed"), ("0,1,-2", ">= 0"), ("0,1,nan", "Expected"), ("", "no faces")):
        (labels / val[0].name).with_suffix(".faces").write_text(text)
        with pytest.raises(FootprintError, match=cause):
            faces_in(val[0])


def test_every_view_keeps_the_graph_on_its_roof_and_faces_on_the_left(data, tmp_path):
    changes = {"architecture": {"arch": "polyroof"}, "crop_size": 96}
    recipe = build_recipe("compact", data_settings("roofopt", data, {}), changes)
    crops = RoofCrops([cached(dataset_entries("roofopt", data, "train", 0.075), tmp_path, silent)], recipe)
    y, x = np.indices((96, 96)) + 0.5
    for sample in map(crops.__getitem__, range(24)):
        assert len(sample.vertices) == 6 and 0 < sample.vertices.min() < sample.vertices.max() < 96
        rings = [
            shapely.Polygon(sample.vertices[sample.sides[sample.sides[:, 2] == face, 0], :2]) for face in range(1, 5)
        ]
        ends = sample.vertices[sample.sides[:, :2], :2] @ [1, 1j]
        drawn = shapely.contains_xy(shapely.union_all(rings), x, y)
        assert (ends[:, 0].conj() * ends[:, 1]).imag.sum() / 2 == pytest.approx(drawn.sum(), rel=0.05)
        assert (drawn != (sample.interior > 0.5)).mean() < 0.005


def true_scores(strength=4.0):
    scores = np.full((6, 6), -strength)
    for face in FACES:
        scores[face, np.roll(face, -1)] = strength
    return scores


def test_faces_share_vertices_and_one_doubted_side_is_carried_by_the_rest():
    scores = true_scores()
    scores[1, 5], scores[0, 2] = -2, 1
    found = faces_of(xy(HIPPED), scores)
    assert {face.normalize() for face in found.polygons} == {
        shapely.Polygon(xy(HIPPED[face])).normalize() for face in FACES
    }
    assert len(faces_of(xy(HIPPED), np.full((6, 6), -30.0))) == 0


def test_a_vertex_that_was_found_twice_leaves_no_crack():
    points, scores = xy(np.append(HIPPED, HIPPED[5] + 0.1)) * 10, np.pad(true_scores(), (0, 1), constant_values=-4)
    scores[[2, 5, 2, 6], [5, 1, 6, 1]] = -4, -4, 4, 4
    faces = faces_of(points, scores).polygons
    assert len(faces) == 4 and shapely.union_all(faces).equals(shapely.box(-70, -40, 70, 40))


def test_a_flat_top_is_one_peak():
    logits = torch.full((1, 3, 16, 16), -9.0)
    logits[0, 2, 4:6, 8:10] = 2
    assert (peaks(logits, 8)[1] > 0.1).sum() == 1


def test_the_transport_sends_from_each_vertex_what_it_receives():
    scores = torch.tensor(true_scores(2))[None]
    scores[0, 1, 5] = -2
    before, after = ((flow.sum(1) - flow.sum(2)).abs().max() for flow in (scores.sigmoid(), sinkhorn(scores).sigmoid()))
    assert after < 0.5 * before and sinkhorn(scores)[0, 1, 5] > -1.9


@pytest.mark.parametrize("seed", range(120))
def test_any_scores_give_a_valid_coverage_and_so_does_trimming_it(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(3, 10)
    points = rng.uniform(0, 100, (count, 2)) if seed % 2 else rng.integers(0, 5, (count, 2)) * 25.0
    found = faces_of(points, np.where(np.eye(count), -30, rng.normal(0, 3, (count, count))))
    neighbour = shapely.affinity.rotate(shapely.box(70, -20, 150, 120), rng.uniform(-20, 20))
    trimmed = own_faces(found, shapely.box(0, 0, 100, 100) - neighbour, np.array([neighbour]), 8)
    for faces in filter(len, (found, trimmed)):
        assert_coverage(faces.polygons)
    if len(trimmed):
        assert_coverage(shapely.transform(trimmed.polygons, lambda points: (points * [0.075, -0.075] + 5e5).round(2)))
    assert not shapely.intersects(trimmed.polygons, neighbour.buffer(-1)).any()


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([(-1, -1, 25, 5), (-1, 5, 25, 11), (0, 11, 9, 15)], [(-1, -1, 10, 5), (-1, 5, 10, 11)]),
        ([(0.5, 0.5, 9.5, 9)], [(0.5, 0.5, 9.5, 9)]),
        ([(0, 0, 10, 4)], [(0, 0, 10, 4), (0, 4, 10, 10)]),
        ([], [(0, 0, 10, 10)]),
    ],
)
def test_faces_stop_at_the_next_house_may_overhang_and_leave_no_wide_gap(boxes, expected):
    faces = Footprints(shapely.box(*np.reshape(boxes, (-1, 4)).T), {"score": np.ones(len(boxes))})
    kept = own_faces(faces, shapely.box(0, 0, 10, 10), np.array([shapely.box(10, -2, 30, 12)]), 2)
    assert shapely.equals(kept.polygons, shapely.box(*np.transpose(expected))).all()
    assert np.isnan(kept.columns["score"]).tolist() == [number >= len(boxes) for number in range(len(expected))]


def test_the_area_loss_sees_a_missing_side_and_pulls_a_vertex_home():
    truth = torch.tensor(xy(HIPPED * 6 + 50 + 50j), dtype=torch.float32)[None]
    sides = [
        (*pair, number) for number, face in enumerate(FACES, 1) for pair in zip(face, np.roll(face, -1), strict=True)
    ]
    sides, scores = torch.tensor([sides]), torch.tensor(true_scores(9), dtype=torch.float32)[None]
    right, broken = area_loss(Graph(truth, scores), truth, sides, 100), scores.clone()
    broken[0, 0, 1] = -9
    assert right < 0.25 and area_loss(Graph(truth, broken), truth, sides, 100) > right + 0.3
    moved = truth.clone()
    moved[0, 2] += 6
    area_loss(Graph(moved.requires_grad_(), scores), truth, sides, 100).backward()
    assert moved.grad[0, 2].sum() > 0


def test_the_measures_by_hand(data, tmp_path):
    rows = [(f"{number}.jpg", shapely.Polygon(roof(number)[1][face])) for number in range(3) for face in FACES]
    # The first roof is a pixel off, the second lacks a hip, the third is right and the fourth is missed.
    rows = [(name, shapely.affinity.translate(face, name == "0.jpg")) for name, face in rows[:7] + rows[8:]]
    gpd.GeoDataFrame(rows, columns=["image", "geometry"]).to_parquet(tmp_path / "p.parquet")
    found = json.loads(
        footprint("evaluate", tmp_path / "p.parquet", "--dataset", "roofopt", "--root", data, "--json").stdout
    )
    expected = {
        "building_f1": 3 / 4,
        "segment_f1": (2 + 6 / 7) / 4,
        "reconstruction": (2 + 12 / 13) / 4,
        "point_rmse": (1 / 3) ** 0.5,
        "point_f1": 3 / 4,
        "line_distance": 4 / 11,
        "truth_roofs": 4,
        "truth_vertices": 6,
        "truth_degree": 3,
        "truth_convexity": 1,
        "truth_compactness": 4 * np.pi * 112 / 44**2,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=2e-3)


def test_polyroof_learns_a_few_roofs_and_roofs_takes_it(data, tmp_path):
    (tmp_path / "small.toml").write_text("[architecture]\nwidths = [16, 16, 32]\n[augmentation]\ncolour = 0")
    quick = ["--epochs", 1, "--steps-per-epoch", 450, "--batch-size", 4, "--crop-size", 48, "--recipe", "small.toml"]
    done = footprint("train", "--arch", "polyroof", "--dataset", "roofopt", "--root", data, *quick, cwd=tmp_path)
    card = footprint_cli.info(model := tmp_path / "model.safetensors")
    assert card.figures["roofopt val"]["segment_f1"] > 0.8 and "roof segment F1" in done.stdout
    assert "non-commercial" in card.licence and "area" in (tmp_path / "model.log.csv").read_text()
    assert footprint_cli.roofs(data / "val", tmp_path / "out.gpkg", model=model).faces >= 12


@pytest.mark.parametrize("config", [{"arch": "polyroof", "attention": False}, {"encoder": "resnet18"}])
def test_either_network_trains_is_fine_tuned_and_is_compared(config, data, tmp_path, unprepared):
    quick = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "imagenet": False, "losses": {"area": 0}}
    quick |= data_settings("roofopt", data, {})
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    footprint_cli.train(build_recipe("compact", quick, {"architecture": config, "crop_size": 64}), first, root=data)
    footprint_cli.train(build_recipe("compact", quick, {"start_from": str(first)}), second, root=data)
    assert "area" not in (tmp_path / "second.log.csv").read_text() and footprint_cli.info(second).roof_size == 64
    result = footprint_cli.compare(
        [MODEL, second], dataset="roofopt", root=data, precision="float32", report=tmp_path / "r.html"
    )
    assert result.best("reconstruction") == [True, False] and result.summary()["segment_f1"] == 1
    assert "Roof segment F1" in (tmp_path / "r.html").read_text()


def test_the_papers_size_has_its_gates_by_the_switch():
    sizes = []
    for attention in (False, True):
        changes = data_settings("roofopt", Path(), {}) | {"architecture": {"arch": "polyroof", "attention": attention}}
        with torch.device("meta"):
            network = PolyRoof(card_for(build_recipe("paper", changes)))
            assert network.forward_backbone(torch.empty(1, 256, 256, 3)).logits.shape == (1, 3, 256, 256)
        sizes.append(sum(weights.numel() for weights in network.parameters()))
    assert 30e6 < sizes[0] < sizes[1]


def test_plain_pictures_come_out_in_their_pixels(data, tmp_path):
    summary = json.loads(footprint("roofs", data / "val", "--model", MODEL, "-o", tmp_path / "r.gpkg", "--json").stdout)
    found = gpd.read_file(tmp_path / "r.gpkg", layer="roofs")
    assert (summary["roofs"], summary["faces"], found.crs) == (4, 16, None)
    for name, faces in found.groupby("image"):
        assert_coverage(faces.geometry)
        points = shapely.multipoints(shapely.get_coordinates(faces.geometry))
        assert points.hausdorff_distance(shapely.multipoints(roof(int(name[0]))[1])) < 2.5


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Three roofs of 30° at 0.1 m, and buildings of which one is half beyond the imagery and one far away."""
    folder, picture, (y, x) = tmp_path_factory.mktemp("street"), lawn((300, 800)), np.indices((300, 800)) + 0.5
    surface, outlines, faces = np.full(x.shape, 200, np.float32), [], []
    for centre, turn in ((130 + 150j, 1), (350 + 150j, np.exp(0.5j)), (560 + 140j, np.exp(1.9j)), (800 + 150j, 1)):
        paint(picture, points := centre + 10 * turn * HIPPED)
        local = (x + 1j * y - centre) / turn / 10
        inward = np.minimum(7 - abs(local.real), 4 - abs(local.imag))
        surface = np.where(inward > 0, 204 + inward * np.tan(np.radians(30)), surface).astype(np.float32)
        on_map = np.transpose(FINE @ (points.real, points.imag))
        outlines.append(shapely.Polygon(on_map[:4]).buffer(-0.3, join_style="mitre"))
        faces += [
            (shapely.Polygon(on_map[face]), (np.angle(turn, deg=True) + 90 * side) % 360)
            for side, face in enumerate(FACES)
        ]
    write_raster(folder / "ortho.tif", picture.transpose(2, 0, 1), transform=FINE)
    write_raster(folder / "dsm.tif", surface[2::5, 2::5], transform=FINE @ Affine.scale(5))
    geometries = [*outlines, None, shapely.box(0, 0, 9, 9)]
    names = {"Ref": ["a", "b", "=c", "d", "e", "f"], "number": [7, 8, 2**40, 10, 11, 12]}
    gpd.GeoDataFrame(names, geometry=geometries, crs=UTM["crs"]).to_crs(4326).to_file(folder / "buildings.gpkg")
    return folder, faces[:12]


def test_buildings_get_their_faces_with_slope_and_aspect(street, tmp_path):
    folder, faces = street
    inputs = ["ortho.tif", "--buildings", "buildings.gpkg", "--height", "dsm.tif", "--model", MODEL]
    assert (
        "12 faces on 4 roofs, of which 1 got none"
        in footprint("roofs", *inputs, "-o", tmp_path / "r.gpkg", cwd=folder).stdout
    )
    found = gpd.read_file(tmp_path / "r.gpkg").set_index("geometry", drop=False)
    assert_coverage(found.geometry)
    for number, (face, aspect) in enumerate(faces):
        row = found.loc[best_match(face, found.geometry.to_numpy())]
        assert row.geometry.hausdorff_distance(face) < 0.3 and row.building_id == number // 4 + 1
        assert (row.slope_deg, row.area_m2) == pytest.approx((30, face.area), rel=0.1)
        assert abs((row.aspect_deg - aspect + 180) % 360 - 180) < 2


def test_heights_split_and_join_the_faces_that_the_model_sees(street, tmp_path):
    """The pictures show hipped roofs, but one is a gable in the heights, one has a raised end, and one has none."""
    y, x = (np.indices((60, 160)) + 0.5) / 2
    surface = np.where((abs(x - 13) < 7) & (abs(y - 15) < 4), 208 - abs(y - 15), 200)
    local = (x + 1j * y - (35 + 15j)) / np.exp(0.5j)
    surface = np.where((abs(local.real) < 7) & (abs(local.imag) < 4), 205 + 2 * (local.real > 1), surface)
    dsm = write_raster(tmp_path / "dsm.tif", surface[:, :96].astype("f4"), transform=FINE @ Affine.scale(5))
    inputs = {"model": MODEL, "buildings": street[0] / "buildings.gpkg", "height": dsm}
    found = footprint_cli.roofs(street[0] / "ortho.tif", **inputs)
    gable, stepped, unmeasured = (faces for _, faces in found.groupby("building_id"))
    assert gable.slope_deg.tolist() == pytest.approx([45, 45], abs=0.5) and stepped.slope_deg.tolist() == [0, 0]
    assert sorted(stepped.area_m2) == pytest.approx([48, 64], rel=0.1) and found.score.notna().all()
    assert unmeasured.fallback.tolist() == ["no heights"] * 4 and unmeasured.slope_deg.isna().all()
    summary = footprint_cli.roofs(street[0] / "ortho.tif", output := tmp_path / "a.city.json", **inputs)
    assert (summary.faces, summary.fallbacks) == (4, 0), "the faces that only the model saw are not in the file"
    buildings = json.loads(output.read_text())["CityObjects"].values()
    assert [[solid["lod"] for solid in one["geometry"]] for one in buildings] == [["2.2"], ["2.2"], []]


@pytest.mark.parametrize(
    ("name", "field", "ids"),
    [("r.parquet", "ref", {"a", "b", "=c"}), ("r.shp", "number", {7, 8, 2**40}), ("r.geojson", None, {1, 2, 3})],
)
def test_the_buildings_own_ids_in_other_formats(name, field, ids, street, tmp_path):
    folder = street[0]
    footprint_cli.roofs(
        folder / "ortho.tif", tmp_path / name, model=MODEL, buildings=folder / "buildings.gpkg", id_field=field
    )
    found = (gpd.read_parquet if "parquet" in name else gpd.read_file)(tmp_path / name)
    assert set(found.iloc[:, 0]) == ids
    assert_coverage(found.geometry)


def test_a_georeferenced_picture_of_one_roof_comes_out_on_the_map(tmp_path):
    picture, points = roof(2)
    footprint_cli.roofs(
        write_raster(tmp_path / "a.tif", picture.transpose(2, 0, 1), transform=FINE), tmp_path / "r.gpkg", model=MODEL
    )
    found = gpd.read_file(tmp_path / "r.gpkg")
    assert found.crs == UTM["crs"] and set(found.image) == {"a.tif"}
    assert found.union_all().hausdorff_distance(shapely.Polygon(np.transpose(FINE @ points[:4].T))) < 0.3


def test_a_layer_without_buildings_gives_an_empty_layer(street, tmp_path):
    folder, empty = street[0], tmp_path / "empty.gpkg"
    gpd.read_file(folder / "buildings.gpkg")[:0].to_file(empty)
    footprint_cli.roofs(
        folder / "ortho.tif", tmp_path / "r.gpkg", model=MODEL, buildings=empty, height=folder / "dsm.tif"
    )
    footprint_cli.heights(empty, tmp_path / "h.gpkg", height=folder / "dsm.tif")
    for name, field in (("r.gpkg", "slope_deg"), ("h.gpkg", "height_m")):
        assert gpd.read_file(tmp_path / name)[field].empty


def test_ids_in_a_shapefiles_given_encoding(street, tmp_path):
    gpd.read_file(street[0] / "buildings.gpkg")[["geometry"]].assign(ref="Łódź").to_file(
        tmp_path / "b.shp", encoding="cp1250"
    )
    (tmp_path / "b.cpg").unlink()
    options = ["--buildings", "b.shp", "--id-field", "ref", "--encoding", "cp1250", "--model", MODEL]
    footprint("roofs", street[0] / "ortho.tif", *options, "-o", "r.gpkg", cwd=tmp_path)
    assert set(gpd.read_file(tmp_path / "r.gpkg").building_id) == {"Łódź"}


def test_slopes_are_not_taken_from_a_ground_model(street, tmp_path):
    with rasterio.open(street[0] / "dsm.tif") as file:
        write_raster(tmp_path / "dtm.tif", np.full(file.shape, 30, "f4"), transform=file.transform)
    with pytest.raises(FootprintError, match="not a ground model"):
        footprint_cli.roofs(
            street[0] / "ortho.tif",
            tmp_path / "r.gpkg",
            model=MODEL,
            buildings=street[0] / "buildings.gpkg",
            height=tmp_path / "dtm.tif",
        )
    assert not (tmp_path / "r.gpkg").exists()


def test_images_without_labels_are_skipped_with_a_note(data, tmp_path):
    images, labels = (tmp_path / name for name in ("dt_roof_image", "dt_roof_label"))
    images.mkdir(), labels.mkdir()
    names = [name for name in map(str, range(99)) if zlib.crc32(name.encode()) % 10 == 0][:3]
    for name in names:
        (images / f"{name}.jpg").write_bytes((data / "val/1.jpg").read_bytes())
    for kind, rows in (("verts", roof(1)[1].tolist()), ("faces", FACES)):
        (labels / f"{names[0]}.{kind}").write_text("\n".join(",".join(map(str, row)) for row in rows))
        (labels / f"{names[1]}.{kind}").write_text("\n")
    done = footprint("evaluate", "--model", MODEL, "--dataset", "roofopt", "--root", tmp_path, "--json")
    assert "no labels (2)" in done.stderr and json.loads(done.stdout)["truth_roofs"] == 1

    listed = write_json_form(tmp_path / "listed", 3) / "val.json"
    listed.write_text(json.dumps(json.loads(listed.read_text()) | {"0.jpg": None, "1.jpg": {"faces": []}}))
    assert [entry.name for entry in dataset_entries("roofopt", listed.parent, "val", 0.075)] == ["2.jpg"]


def test_mistakes_are_named(street, town_files, data, tmp_path):
    ortho, buildings, output = street[0] / "ortho.tif", street[0] / "buildings.gpkg", tmp_path / "out.gpkg"
    gpd.GeoSeries([shapely.box(0, 0, 9, 9)], crs=UTM["crs"]).to_file(tmp_path / "far.gpkg")
    wide = write_raster(tmp_path / "wide.tif", np.ones((3, 9, 2000), np.uint8), transform=FINE)
    cv2.imwrite(tmp_path / "tiny.png", lawn((20, 30)))
    for images, options, cause in (
        (town_files[0], {"buildings": town_files[1]}, "too coarse"),
        (tmp_path / "tiny.png", {}, "too coarse"),
        (wide, {}, "--buildings"),
        (ortho, {"buildings": tmp_path / "far.gpkg"}, "No building"),
        (ortho, {"buildings": buildings, "id_field": "absent"}, "no field"),
        (ortho, {"buildings": buildings, "model": "default"}, "not roof faces"),
        ([ortho, data / "val/0.jpg"], {}, "georeferenced"),
        (data / "val", {"height": street[0] / "dsm.tif"}, "no CRS"),
    ):
        with pytest.raises(FootprintError, match=cause):
            footprint_cli.roofs(images, output, **{"model": MODEL} | options)
    with pytest.raises(FootprintError, match="footprint roofs"):
        footprint_cli.infer(ortho, output, model=MODEL)
    with pytest.raises(FootprintError, match="roof faces"):
        footprint_cli.train(
            build_recipe("compact", {"train": [{"dataset": "towns"}], "start_from": str(MODEL)}), output
        )
    assert not output.exists()
