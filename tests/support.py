"""What the tests share: the real command line, exact fields, and checks of shape."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import laspy
import numpy as np
import rasterio
import shapely
from affine import Affine
from forked import run_forked
from pyproj import CRS

from footprint_cli.core.fields import Fields
from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import AreaSettings, OutlineSettings
from footprint_cli.pipeline.area import area_of_interest
from footprint_cli.pipeline.stitching import PredictedFields
from footprint_cli.pipeline.stream import Pipeline
from footprint_cli.polygonizer.outline import outline_fields
from footprint_cli.polygonizer.rules import pixel_rules
from footprint_cli.raster.mosaic import Mosaic
from footprint_cli.training.walls import Walls, distance_maps

CHECKOUT = Path(__file__).parents[1]
SHARED = CHECKOUT.parent / "shared"
COMMAND = str(Path(sys.executable).with_name("footprint"))
GROUND = "+proj=tmerc +lat_0=48 +lon_0=15 +datum=WGS84"
UTM = {"crs": "EPSG:32633", "transform": Affine(0.3, 0, 500_000, 0, -0.3, 5_300_000)}


def footprint(*arguments, code=0, cwd=None, as_on_windows=False, **options):
    """Run the command line. Any further `options` are `subprocess.run`'s, and cost a new interpreter.

    `as_on_windows` fails the test if the command replaces or removes a file that it has open or mapped.
    """
    arguments = list(map(str, arguments))
    if options:
        command = [sys.executable, Path(__file__).with_name("windows_rules.py")] if as_on_windows else [COMMAND]
        done = subprocess.run([*command, *arguments], cwd=cwd, capture_output=True, text=True, **options)
    else:
        done = run_forked(arguments, cwd, as_on_windows)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def heed_interrupts():
    """For a child process. In a shell's background job it would inherit that SIGINT is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def write_raster(path, bands, **profile):
    bands = bands[None] if bands.ndim == 2 else bands
    count, height, width = bands.shape
    with rasterio.open(path, "w", count=count, height=height, width=width, dtype=bands.dtype, **UTM | profile) as file:
        file.write(bands)
    return path


def write_points(path, x, y, z, classes, crs=UTM["crs"], scale=0.01, keys=()):
    header = laspy.LasHeader(version="1.2", point_format=1)
    header.scales, header.offsets = [scale, scale, 0.01], np.floor([x.min(), y.min(), 0])
    if crs:
        header.add_crs(CRS(crs))
    for record in header.vlrs.get("GeoKeyDirectoryVlr"):
        record.geo_keys += keys
        record.geo_keys_header.number_of_keys += len(keys)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z, cloud.classification = x, y, z, classes.astype(np.uint8)
    cloud.write(path)
    return path


def write_layer(path, polygons, **columns):
    """Coordinates are ground metres."""
    gpd.GeoDataFrame(columns, geometry=list(polygons), crs=GROUND, index=range(len(polygons))).to_file(
        path, layer="polygons"
    )
    return path


def exact_maps(polygons, shape):
    """Interior, edge and the frame's fourth power, as a perfect network would give them."""
    maps = distance_maps(Walls.of(np.array(polygons, dtype=object)), shape, 6)
    return maps.coverage, (2 - maps.nearest).clip(0, 1), maps.tangent**4


def outline(interior, edge, frame, valid=None, **settings):
    """The polygonizer alone, in pixel coordinates."""
    fields = Fields.quantise(interior, edge, frame, np.ones(interior.shape, bool) if valid is None else valid)
    return outline_fields(fields, pixel_rules(OutlineSettings(**settings), 0.3))


def exact_image(polygons, shape):
    """(3, H, W) bytes that hold exact fields, for ExactPredictor to read back."""
    interior, edge, frame = exact_maps(polygons, shape)
    return (np.stack([interior, edge, np.angle(frame) / (2 * np.pi) % 1]) * 255).round().astype(np.uint8)


class ExactPredictor:
    resolution, size_multiple, batch_size, expects_natural_colour = 0.3, 16, 2, False

    def __call__(self, tiles):
        maps = [np.moveaxis(tile.pixels / 255, -1, 0) for tile in tiles]
        return [
            Fields.quantise(interior, edge, np.exp(2j * np.pi * angle), tile.valid)
            for (interior, edge, angle), tile in zip(maps, tiles, strict=True)
        ]


def run_exact(path, tile_size=256, tiles_a_side=1, workers=2, aoi=None, bounds=None):
    """The whole pipeline on a file from `exact_image`: polygons in its CRS, and their columns."""
    with Mosaic(path, 0.3) as image:
        source = PredictedFields(image, ExactPredictor(), tile_size, tiles_a_side, outlines=image.sheet_outlines())
        pipeline = Pipeline(
            source, OutlineSettings(), area_of_interest(AreaSettings(aoi, bounds), image.grid, image.crs)
        )
        found = Footprints.joined(list(pipeline.run(workers)))
    if area := pipeline.polygonizer.area:
        assert not shapely.is_prepared([area.shape, area.surroundings]).any(), "threads share these"
    return found.polygons, found.columns


def iou(first, second):
    first, second = shapely.union_all(first), shapely.union_all(second)
    return (first & second).area / (first | second).area


def best_match(polygon, candidates):
    return candidates[np.argmax(shapely.area(shapely.intersection(candidates, polygon)))]


def corners(polygon):
    """Its vertices, without those on a straight wall."""
    rings = shapely.get_rings(polygon.simplify(0.01))
    return np.concatenate([shapely.get_coordinates(ring)[:-1] for ring in rings])


def turns(polygon):
    """The degrees by which the outer ring turns at each corner."""
    walls = np.diff(shapely.get_coordinates(polygon.simplify(0.01).exterior) @ [1, 1j])
    return abs(np.angle(walls / np.roll(walls, 1), deg=True))


def assert_coverage(polygons):
    polygons = np.asarray(polygons)
    assert shapely.is_valid(polygons).all()
    assert (shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON).all()
    assert shapely.coverage_is_valid(polygons)
    total = shapely.area(polygons).sum()
    assert abs(shapely.union_all(polygons).area - total) <= 1e-6 * total


def sorted_wkb(polygons):
    return sorted(shapely.to_wkb(np.asarray(polygons)))
