"""The confidence model: its fit, its way from a model file to a layer, and its metrics."""

import dataclasses
import json
import logging
import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import safetensors.numpy
import shapely
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score
from support import footprint, write_layer

import footprint_cli
from footprint_cli.core.confidence import FEATURES, ConfidenceModel
from footprint_cli.errors import FootprintError
from footprint_cli.evaluation.confidence import confidence_metrics
from footprint_cli.model.model_file import BUNDLED_MODEL, read_card
from footprint_cli.synthetic import generate_town
from footprint_cli.training.confidence import JudgedOutlines, cross_validated, fit_confidence

TRUE = ConfidenceModel(-4.0, {"log_area": 0.8, "edge_support": 2.0, "cut_doubt": -1.5})


def drawn(count, model=TRUE, seed=0, by_mask=False):
    rng = np.random.default_rng(seed)
    features = rng.random((count, len(FEATURES)))
    features[:, FEATURES.index("log_area")] = rng.normal(4.5, 1, count)
    features[:, FEATURES.index("border_share")] = 0
    return JudgedOutlines(features, rng.random(count) < model.predict(features), np.full(count, by_mask))


def gap(fitted, model=TRUE):
    features = drawn(500, seed=9).features
    return abs(fitted.predict(features) - model.predict(features)).mean()


def test_the_fit_finds_the_true_probabilities():
    assert gap(fit_confidence(drawn(20_000))) < 0.02


def test_a_rough_reference_does_not_lower_the_confidence_against_a_careful_one():
    rough = drawn(4000, replace(TRUE, intercept=-5.5), seed=1, by_mask=True)
    assert gap(fit_confidence(JudgedOutlines.joined([drawn(1000), rough]))) < 0.04
    assert gap(fit_confidence(rough)) > 0.2


def test_few_outlines_adjust_an_earlier_model_but_make_no_new_one():
    assert fit_confidence(drawn(60)) is None
    assert fit_confidence(drawn(20), TRUE) is None
    overconfident = replace(TRUE, intercept=6.0)
    assert gap(fit_confidence(drawn(60), overconfident)) < 0.12 < gap(overconfident)


def test_cross_validation_finds_no_skill_in_noise():
    noise = drawn(150, ConfidenceModel(0.0, {}))
    fitted = roc_auc_score(noise.right, fit_confidence(noise).predict(noise.features))
    assert roc_auc_score(noise.right, cross_validated(noise, None)) < 0.6 < fitted


def test_the_auc_counts_ties_as_halves():
    outlines = drawn(300)
    confidence = TRUE.predict(outlines.features).round(1)
    auc = confidence_metrics(confidence, outlines.right)["confidence_auc"]
    assert auc == pytest.approx(roc_auc_score(outlines.right, confidence))


def test_evaluate_says_what_share_can_be_accepted(tmp_path):
    houses = [shapely.box(20 * index, 0, 20 * index + 10, 10) for index in range(20)]
    wrong = [9, 14, 15, 16, 17, 18, 19]
    found = [house.buffer(-1) if index in wrong else house for index, house in enumerate(houses)]
    truth = write_layer(tmp_path / "truth.gpkg", houses)

    def summary(confidence):
        layer = write_layer(tmp_path / "found.gpkg", found, confidence=confidence, score=1.0)
        return footprint_cli.evaluate(layer, truth).summary()

    figures = summary(np.linspace(1, 0.05, 20))
    assert [figures[f"accepted_{percent}"] for percent in (5, 10, 20)] == [0.45, 0.7, 0.8]
    assert [figures[f"accept_from_{percent}"] for percent in (5, 10, 20)] == [0.6, 0.35, 0.25]
    assert figures["confidence_best_third"] == 1
    assert figures["confidence_auc"] == pytest.approx(1 - 4 / (13 * 7), abs=1e-5)
    assert figures["confidence_calibration"] == pytest.approx((0.075 + 0.275 + 0.225 + 0.175 + 0.125) / 5)
    assert summary(np.linspace(100, 5, 20))["confidence_calibration"] is None
    assert "confidence_auc" not in summary("high") | summary(np.nan)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """The bundled model, fitted to a reference in which no building under 120 m² is drawn as it is."""
    folder = tmp_path_factory.mktemp("calibrated")
    generate_town(5, (1024, 1024)).save(folder / "town.tif", folder / "labels.gpkg")
    labels = gpd.read_file(folder / "labels.gpkg")
    labels.geometry = labels.buffer(np.where(labels.area < 120, -1.2, 0), join_style="mitre")
    labels.to_file(folder / "labels.gpkg")
    arguments = "--image", folder / "town.tif", "--labels", folder / "labels.gpkg", "--labelled-area", "all", "--json"
    done = footprint("calibrate", "default", "-o", folder / "local.safetensors", *arguments)
    return folder / "local.safetensors", json.loads(done.stdout)


def test_calibrate_learns_from_the_reference_and_leaves_the_weights(calibrated):
    model, summary = calibrated
    assert summary["outlines"] == read_card(model).confidence.outlines > 100
    assert summary["metrics"]["confidence_auc"] > 0.85
    bundled_card = replace(read_card("default"), confidence=None, confidence_of_views=None)
    assert replace(read_card(model), confidence=None) == bundled_card
    own, bundled = (safetensors.numpy.load_file(file) for file in (model, BUNDLED_MODEL))
    assert own.keys() == bundled.keys() and all(np.array_equal(own[name], bundled[name]) for name in own)


def test_too_few_outlines_are_refused_with_their_number(tmp_path):
    generate_town(1, (256, 256)).save(tmp_path / "town.tif", tmp_path / "labels.gpkg")
    with pytest.raises(FootprintError, match=r"found \d+ outlines"):
        footprint_cli.calibrate(
            "default", tmp_path / "out", image=tmp_path / "town.tif", labels=tmp_path / "labels.gpkg"
        )
    assert not (tmp_path / "out").exists()


def bundled_with(confidence, confidence_of_views=None):
    """The bundled model with other fits. It keeps its digest, so it need not be prepared for the CPU again."""
    bundled = footprint_cli.load_model()
    card = replace(bundled.card, confidence=confidence, confidence_of_views=confidence_of_views)
    return dataclasses.replace(bundled, card=card)


def infer_with(confidence, *arguments, **options):
    return footprint_cli.infer(*arguments, model=bundled_with(confidence), **options)


def test_a_model_without_figures_gets_those_of_its_calibration(town_files, tmp_path):
    bundled = footprint_cli.load_model()
    unmeasured = dataclasses.replace(bundled, card=replace(bundled.card, figures={}))
    footprint_cli.calibrate(unmeasured, tmp_path / "m", image=town_files[0], labels=town_files[1], labelled_area="all")
    (figures,) = read_card(tmp_path / "m").figures.values()
    assert figures["iou"] > 0.9


def test_the_best_quality_gets_a_fit_of_its_own(tmp_path):
    generate_town(3, (576, 576)).save(tmp_path / "town.tif", tmp_path / "labels.gpkg")
    hopeless = ConfidenceModel(-6.0, {})
    data = {"image": tmp_path / "town.tif", "labels": tmp_path / "labels.gpkg", "labelled_area": "all"}
    footprint_cli.calibrate(bundled_with(hopeless), tmp_path / "fitted", quality="best", **data)
    card = read_card(tmp_path / "fitted")
    model = bundled_with(card.confidence, card.confidence_of_views)
    standard, best = (footprint_cli.infer(data["image"], model=model, quality=one) for one in ("standard", "best"))
    assert standard.confidence.max() < 0.01 < 0.7 < best.confidence.mean()


def test_confidence_reaches_the_layer_the_style_and_the_saved_rasters(calibrated, town_files, tmp_path):
    fitted = read_card(calibrated[0]).confidence
    infer_with(fitted, town_files[0], tmp_path / "out.gpkg", save_rasters=tmp_path / "rasters", tile_size=300)
    found = gpd.read_file(tmp_path / "out.gpkg", layer="buildings")
    assert found.confidence.between(0, 1).all()
    assert found.confidence[found.area_m2 < 90].mean() < 0.3 < 0.7 < found.confidence[found.area_m2 > 160].mean()
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        ((qml,),) = database.execute("SELECT styleQML FROM layer_styles WHERE f_table_name = 'buildings'")
    assert 'attr="confidence"' in qml
    again = footprint_cli.polygonize(tmp_path / "rasters")
    assert dict(zip(again.to_wkb().geometry, again.confidence, strict=True)) == dict(
        zip(found.to_wkb().geometry, found.confidence, strict=True)
    )
    assert footprint_cli.polygonize(tmp_path / "rasters", method="simple").confidence.isna().all()
    with rasterio.open(tmp_path / "rasters/segmentation.tif", "r+") as file:
        file.update_tags(footprint_confidence='{"intercept": "x"}')
    with pytest.raises(FootprintError, match="damaged"):
        footprint_cli.polygonize(tmp_path / "rasters")


def test_a_model_without_a_fit_leaves_the_field_empty_and_says_so(town_files, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        infer_with(None, town_files[0], tmp_path / "out.gpkg", save_rasters=tmp_path / "rasters", tile_size=300)
    assert "footprint calibrate" in caplog.text
    assert gpd.list_layers(tmp_path / "out.gpkg").name.tolist() == ["buildings"]
    for found in (gpd.read_file(tmp_path / "out.gpkg"), footprint_cli.polygonize(tmp_path / "rasters")):
        assert len(found) > 30 and found.confidence.isna().all()


def test_a_card_with_an_unknown_feature_is_refused():
    with pytest.raises(FootprintError, match="newer footprint"):
        ConfidenceModel(0.0, {"roof_colour": 1.0})
