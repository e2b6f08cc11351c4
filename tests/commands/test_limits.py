"""Hostile or mistaken vector input is refused in one line, and a URL's secrets stay out of reports."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import shapely
from affine import Affine
from pycocotools import mask as coco_mask
from pyproj import CRS
from support import GROUND, footprint, write_layer

import footprint_cli
from footprint_cli.core.grid import Grid
from footprint_cli.core.settings import AreaSettings
from footprint_cli.datasets.coco import Annotation, RunLengths, fault_of
from footprint_cli.errors import FootprintError
from footprint_cli.pipeline.area import REACH, area_of_interest

SQUARE = [[1, 1, 9, 1, 9, 9, 1, 9]]


@pytest.mark.parametrize(
    ("segmentation", "side", "cause"),
    [
        ([[0, 0, 1e9, 0, 9, 9]], 20, "coordinate"),
        ([[0, 0, 1e6, 1e6] * 10], 20, "outline"),
        ({"size": [100_000, 100_000], "counts": [10**10]}, 100_000, "100,000x100,000"),
        ({"size": [20, 20], "counts": [5, 5]}, 20, "add up"),
        ({"size": [20, 20], "counts": "~~~"}, 20, "add up"),
        (SQUARE, 100_000, "100,000x100,000"),
        (SQUARE, -1, "pixels"),
    ],
)
def test_coco_beyond_the_limits(tmp_path, segmentation, side, cause):
    images, annotations = [{"id": 1, "width": side, "height": side}], [{"image_id": 1, "segmentation": segmentation}]
    (path := tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    with pytest.raises(FootprintError, match=cause):
        footprint_cli.evaluate(path, path)


@pytest.mark.parametrize("seed", range(5))
def test_compressed_runs_are_read_as_pycocotools_wrote_them(seed):
    runs = (np.random.default_rng(seed).uniform(1, 30, 40) ** 3).astype(int).tolist()
    encoded = coco_mask.frPyObjects({"size": [sum(runs), 1], "counts": runs}, sum(runs), 1)
    counts = encoded["counts"].decode()
    assert fault_of(Annotation(1, RunLengths((sum(runs), 1), counts))) is None
    assert "do not add up" in fault_of(Annotation(1, RunLengths((sum(runs) + 1, 1), counts)))


@pytest.mark.parametrize("name", ["a.json", "a.geojson"])
def test_deeply_nested_json(tmp_path, name):
    nested = "[" * 100_000 + "]" * 100_000
    (path := tmp_path / name).write_text(f'{{"type": "FeatureCollection", "features": [{{"a": {nested}}}]}}')
    with pytest.raises(FootprintError, match=f"Cannot read .*{name}") as error:
        footprint_cli.evaluate(path, path)
    assert "\n" not in str(error.value)


def jagged(vertices):
    turns = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    points = np.random.default_rng(0).uniform(895, 900, vertices) * np.exp(1j * turns)
    return shapely.Polygon(np.column_stack([points.real, points.imag]))


def test_a_jagged_area_gets_simple_surroundings_and_has_a_limit(tmp_path):
    grid = Grid(Affine(0.5, 0, -1000, 0, -0.5, 1000), (4000, 4000), CRS(GROUND))
    area = area_of_interest(AreaSettings(write_layer(tmp_path / "a.gpkg", [jagged(20_000)])), grid, grid.crs)
    middle = shapely.Point(2000, 2000)
    assert area.surroundings.contains(middle.buffer(1799 + REACH)) and area.surroundings.within(middle.buffer(1900))
    assert shapely.get_num_coordinates(area.surroundings) < 1000
    with pytest.raises(FootprintError, match="500,000"):
        area_of_interest(AreaSettings(write_layer(tmp_path / "b.gpkg", [jagged(1_000_000)])), grid, grid.crs)


def test_a_signed_url_is_read_after_an_outage_and_never_repeated(tmp_path):
    bow_tie = shapely.Polygon([(20, 0), (29, 9), (29, 0), (20, 9)])
    write_layer(tmp_path / "a.gpkg", [shapely.box(0, 0, 9, 9), bow_tie])

    outages = [503]

    class Ranges(SimpleHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(outages.pop()) if outages else super().do_HEAD()

        def do_GET(self):
            if not self.path.startswith("/a.gpkg?sig=SECRET!") or "Range" not in self.headers:
                return super().do_GET()
            data = (tmp_path / "a.gpkg").read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = data[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.gpkg?sig=SECRET!"
        done = footprint("compare", url, "--truth", url, "--json", "--report", tmp_path / "a.html")
        failed = footprint("evaluate", url, "--truth", url.replace("a.gpkg", "b.gpkg"), code=1)
        server.shutdown()
    assert json.loads(done.stdout)["entries"][0]["f1_75"] == 1 and "b.gpkg" in failed.stderr
    assert not outages
    assert "SECRET" not in done.stdout + done.stderr + failed.stderr + (tmp_path / "a.html").read_text()
