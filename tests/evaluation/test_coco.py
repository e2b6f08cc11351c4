import json

import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import affinity, box
from support import footprint

import footprint_cli
from footprint_cli.errors import FootprintError


def ring(polygon):
    return [shapely.get_coordinates(polygon.exterior)[:-1].ravel().tolist()]


def annotation(image, polygon, **more):
    left, top, right, bottom = polygon.bounds
    place = {"segmentation": ring(polygon), "area": polygon.area, "bbox": [left, top, right - left, bottom - top]}
    return {"image_id": image, "category_id": 100} | place | more


def write_files(folder, seed, run_lengths):
    """Tiles with overlaps, ties, crowds, rings without area, no buildings, no detections and too many detections."""
    rng, truth, results = np.random.default_rng(seed), [], []
    images = [{"id": int(number), "width": 300, "height": 260} for number in rng.permutation(24) + 5]
    for index, image in enumerate(images):
        for _ in range(rng.integers(0, 12) if index else 130):
            x, y, width, height = *rng.uniform(-5, 280, 2), *rng.uniform(5, 50, 2)
            house = affinity.rotate(box(x, y, x + width, y + height), rng.uniform(0, 90))
            if index != 1:
                truth.append(annotation(image["id"], house, iscrowd=int(rng.random() < 0.05)))
            for _ in range(rng.choice([0, 1, 1, 1, 2]) if index != 2 else 0):
                found = affinity.translate(house, *rng.normal(0, 2, 2))
                results.append(annotation(image["id"], found, score=round(rng.random(), 2)))
    truth.append(truth[0] | {"segmentation": [[5, 5, 9, 9, 7, 7]], "area": 0, "iscrowd": 0})
    for result in results if run_lengths else []:
        encoded = coco_mask.merge(coco_mask.frPyObjects(result["segmentation"], 260, 300))
        result["segmentation"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    numbered = [entry | {"id": number} for number, entry in enumerate(truth, 1)]
    document = {"info": {}, "images": images, "annotations": numbered, "categories": [{"id": 100, "name": "building"}]}
    (folder / "truth.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(json.dumps(results))
    return str(folder / "results.json"), str(folder / "truth.json")


@pytest.mark.parametrize(("seed", "run_lengths"), [(0, False), (1, False), (2, True)])
def test_figures_agree_with_pycocotools(tmp_path, seed, run_lengths):
    results, truth = write_files(tmp_path, seed, run_lengths)
    reference = COCO(truth)
    check = COCOeval(reference, reference.loadRes(results), "segm")
    check.evaluate()
    check.accumulate()
    check.summarize()
    recall = check.eval["recall"][:, 0, 0, -1]
    figures = footprint_cli.evaluate(results, truth, report=tmp_path / "r.html", errors=tmp_path / "e.gpkg").summary()
    expected = [*check.stats[:3], check.stats[8], recall[0], recall[5]]
    assert [figures[key] for key in ("ap", "ap50", "ap75", "ar", "ar50", "ar75")] == pytest.approx(expected, abs=1e-5)
    assert 0.1 < figures["ap"] < 0.9 and figures["unit"] == "px"


def test_pixels_are_placed_on_the_map_by_the_image(tmp_path, town, town_files):
    houses = town.polygons[town.kinds != "courtyard"]
    entries = [annotation(7, house, score=0.5) for house in houses]
    (tmp_path / "results.json").write_text(json.dumps(entries), "utf-8-sig")
    (tmp_path / "truth.json").write_text(
        json.dumps({"images": [{"id": 7, "width": 704, "height": 640}], "annotations": entries})
    )
    forward = footprint_cli.evaluate(tmp_path / "results.json", town_files[1], image=town_files[0]).summary()
    backward = footprint_cli.evaluate(town_files[1], tmp_path / "truth.json", image=town_files[0]).summary()
    assert (forward["precision_75"], forward["predicted"], forward["polis"]) == (1, len(houses), 0)
    assert (backward["recall_75"], backward["truth"], backward["unit"]) == (1, len(houses), "m")
    with pytest.raises(FootprintError, match="--image"):
        footprint_cli.evaluate(tmp_path / "results.json", town_files[1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"image_id": 999, "segmentation": [[0, 0, 9, 0, 9, 9]]}]', "does not list"),
        ('[{"image_id": 5, "bbox": [0, 0, 9, 9]}]', "segmentation"),
        ('[{"image_id": 5, "segm', "truncated"),
    ],
)
def test_faulty_results_get_a_message(tmp_path, text, cause):
    results, truth = write_files(tmp_path, 0, False)
    (tmp_path / "results.json").write_text(text)
    assert cause in footprint("evaluate", results, "--truth", truth, code=1).stderr
