"""Generated inputs for the benchmarks: inputs.py FUNCTION ARGUMENT ..."""

import json
import math
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.sax.saxutils import escape

import cv2
import geopandas as gpd
import laspy
import numpy as np
import rasterio.features
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from footprint_cli.core.fields import Fields
from footprint_cli.core.grid import Grid
from footprint_cli.core.window import Window
from footprint_cli.evaluation.geometry import shifted
from footprint_cli.raster.saved_fields import fields_writer
from footprint_cli.synthetic import Town, generate_town
from footprint_cli.synthetic.layout import TownLayout
from footprint_cli.synthetic.painting import paint
from footprint_cli.synthetic.roofs import TOWN_CRS, plan_houses, save_survey, survey

SIDE = 1280
TOWN = generate_town(1, (SIDE, SIDE))


def town(side: int, folder: Path) -> Path:
    generate_town(0, (side, side)).save(folder / f"town-{side}.tif")
    return folder / f"town-{side}.tif"


def countryside(side: int, folder: Path) -> Path:
    """Generated ground without buildings, and one hamlet."""
    pixels = paint(TownLayout([], []), np.random.default_rng(0), (side, side), 0.3)
    hamlet = side // 7
    pixels[3 * hamlet : 4 * hamlet, hamlet : 2 * hamlet] = generate_town(0, (hamlet, hamlet)).pixels
    replace(TOWN, pixels=pixels, grid=TOWN.grid.cropped(Window(0, 0, side, side))).save(folder / "countryside.tif")
    return folder / "countryside.tif"


def scattered(count: int, folder: Path) -> Path:
    """A folder of sheets of 256 pixels of 0.6 m, a kilometre or two apart."""
    (folder / "scattered").mkdir()
    rng, small = np.random.default_rng(0), generate_town(2, (256, 256), 0.6)
    for number in range(count):
        corner = (np.divmod(number, 14) + rng.uniform(0, 0.5, 2)) * 2500
        grid = small.grid.cropped(small.grid.window.shifted(*corner.astype(int).tolist()))
        replace(small, grid=grid).save(folder / f"scattered/{number}.tif")
    return folder / "scattered"


def corridor(image: Path, metres: int, folder: Path) -> Path:
    """An area of interest of this width, along a projected image's diagonal."""
    with rasterio.open(image) as file:
        diagonal = shapely.LineString(np.reshape(file.bounds, (2, 2)))
        gpd.GeoSeries([diagonal.buffer(metres / 2)], crs=file.crs).to_file(folder / "corridor.gpkg")
    return folder / "corridor.gpkg"


def repeated(image: Path, kind: Path, width: int, height: int, folder: Path) -> Path:
    """An image repeated to fill a size, as a `vrt` or as a GeoTIFF in `strips`."""
    with rasterio.open(image) as file:
        size = f'xSize="{file.width}" ySize="{file.height}"'
        (rows, columns) = file.shape
        place = f"<SRS>{file.crs}</SRS><GeoTransform>{', '.join(map(str, file.transform.to_gdal()))}</GeoTransform>"
    bands = [
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{escape(str(image))}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in product(range(0, width, columns), range(0, height, rows))
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    ]
    path = folder / "repeated.vrt"
    path.write_text(f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{place}{"".join(bands)}</VRTDataset>')
    return path if kind.name == "vrt" else encoded(path, Path("striped"), folder)


def scene(side: int, folder: Path) -> Path:
    TOWN.save(folder / "town.tif")
    return repeated(folder / "town.tif", Path("vrt"), side, side, folder)


def encoded(image: Path, form: Path, folder: Path) -> Path:
    """A copy in another form: striped, reprojected, fine or jpeg2000."""
    path = folder / f"{form.name}.{'jp2' if form.name == 'jpeg2000' else 'tif'}"
    deflate = {"driver": "GTiff", "compress": "deflate", "predictor": 2, "zlevel": 1}
    with rasterio.open(image) as file:
        finer = {"transform": file.transform @ Affine.scale(0.25), "width": 4 * file.width, "height": 4 * file.height}
        warp, options = {
            "striped": (None, deflate),
            "reprojected": ({"crs": "EPSG:4326"}, deflate | {"tiled": True}),
            "fine": (finer, {"driver": "GTiff", "tiled": True, "compress": "jpeg", "photometric": "ycbcr"}),
            "jpeg2000": (None, {"driver": "JP2OpenJPEG", "quality": 10}),
        }[form.name]
        rasterio.shutil.copy(WarpedVRT(file, resampling=Resampling.bilinear, **warp) if warp else file, path, **options)
    return path


def sparse(image: Path, side: int, folder: Path) -> Path:
    with rasterio.open(image) as file:
        profile = file.profile | {"width": side, "height": side, "tiled": True, "sparse_ok": True, "bigtiff": True}
        with rasterio.open(folder / "sparse.tif", "w", **profile | {"blockxsize": 256, "blockysize": 256}) as copy:
            copy.write(file.read(), window=Window(0, 0, *file.shape).shifted(side // 2, side // 3).ranges)
    return folder / "sparse.tif"


def sheets(count: int, folder: Path) -> None:
    (folder / "sheets").mkdir(exist_ok=True)
    for number in range(count):
        row, column = divmod(number, 100)
        grid = TOWN.grid.cropped(Window(0, 0, 64, 64).shifted(64 * row, 64 * column))
        replace(TOWN, pixels=TOWN.pixels[:64, :64], grid=grid).save(folder / f"sheets/{number}.tif")


def terraces(houses: int, folder: Path) -> None:
    """Saved rasters of one block of houses, 20 by 30 pixels each."""
    rows = math.isqrt(houses // 2)
    y, x = np.ogrid[: rows * 30, : houses // rows * 20]
    edge = (2 - np.minimum(abs((x + 10.5) % 20 - 10), abs((y + 15.5) % 30 - 15))).clip(0, 1).astype(np.float32)
    grid = Grid(TOWN.grid.transform, edge.shape, TOWN.grid.crs)
    ones = np.ones_like(edge)
    with fields_writer(folder / "rasters", grid, grid.crs, 0.3) as write:
        write(grid.window, Fields.quantise(ones, edge, ones, ones > 0))


def layers(count: int, folder: Path) -> None:
    """A reference, and two copies in which each building is moved a little."""
    rng = np.random.default_rng(0)
    (copy, building) = np.divmod(np.arange(count), len(TOWN.polygons))
    offsets = np.column_stack(np.divmod(copy, math.isqrt(copy[-1]) + 1)) * SIDE
    for name, pixels in (("truth", 0), ("first", 2), ("second", 3)):
        polygons = TOWN.grid.to_map(
            shifted(shapely.simplify(TOWN.polygons, 0.2)[building], offsets + rng.normal(0, pixels, (count, 2)))
        )
        gpd.GeoDataFrame({"score": rng.random(count)}, geometry=polygons, crs=TOWN.grid.crs).to_file(
            folder / f"{name}.gpkg"
        )


def register(count: int, folder: Path) -> None:
    """A register in which 6% has changed, and a model's layer of the same houses: shifted, with eaves and noise."""
    rng = np.random.default_rng(0)
    row, column = np.divmod(np.arange(count)[:, None], math.isqrt(count) + 1)
    centres = 500_024 + 5_299_976j + 24 * (column - 1j * row)
    widths, depths = rng.uniform(8, 15, (2, count, 1))
    turns = np.exp(1j * rng.uniform(0, np.pi, (count, 1)))
    corners = np.array([0, 1, 1 + 0.6j, 0.6 + 0.6j, 0.6 + 1j, 1j]) - (0.5 + 0.5j)
    fate = rng.random(count)

    def houses(widths: np.ndarray, depths: np.ndarray, errors: np.ndarray | int) -> np.ndarray:
        points = centres + (corners.real * widths + 1j * corners.imag * depths) * turns + errors
        return shapely.polygons(np.stack([points.real, points.imag], axis=-1))

    plans = houses(np.where(fate[:, None] < 0.02, widths / 2, widths), depths, 0)
    roofs = houses(widths + 0.6, depths + 0.6, 1 - 0.7j + rng.normal(0, 0.3, (count, 6, 2)) @ [1, 1j])
    old = gpd.GeoDataFrame({"building_id": np.arange(count)}, geometry=plans, crs=TOWN.grid.crs)
    new = gpd.GeoDataFrame({"score": rng.uniform(0.88, 0.97, count)}, geometry=roofs, crs=TOWN.grid.crs)
    old[fate < 0.97].to_file(folder / "register.gpkg")
    new[(fate < 0.5) | (fate > 0.51)].to_file(folder / "found.gpkg")


def inria(scenes: int, folder: Path) -> None:
    """Inria's layout, made of links to one scene of 5000 pixels a side and its mask."""
    grid = TOWN.grid.cropped(Window(0, 0, 5000, 5000))
    mask = 255 * rasterio.features.rasterize(TOWN.polygons, (SIDE, SIDE), dtype="uint8")[..., None].repeat(3, axis=2)
    for kind, pixels in (("images", TOWN.pixels), ("gt", mask)):
        replace(TOWN, pixels=np.tile(pixels, (4, 4, 1))[:5000, :5000], grid=grid).save(folder / f"{kind}.tif")
        (folder / "train" / kind).mkdir(parents=True)
        for number in range(scenes):
            city, scene = divmod(number, 36)
            (folder / "train" / kind / f"city{chr(97 + city)}{scene + 1}.tif").symlink_to(folder / f"{kind}.tif")


def points(millions: int, folder: Path) -> None:
    """A LAZ file of ten points a square metre in no order, which is the worst case, with a house every 50 m."""
    side = (millions * 1e5) ** 0.5
    rng = np.random.default_rng(0)
    header = laspy.LasHeader(point_format=1)
    header.offsets = 500_000, 5_300_000, 0
    header.add_crs(TOWN.grid.crs)
    with laspy.open(folder / "points.laz", "w", header=header) as file:
        for _ in range(millions):
            cloud = laspy.ScaleAwarePointRecord.zeros(10**6, header=header)
            (x, y) = rng.uniform(0, side, (2, 10**6))
            roof = (x % 50 < 12) & (y % 50 < 12)
            cloud.x = x + 500_000
            cloud.y = y + 5_300_000
            cloud.z = 300 + x / 20 + 8 * roof
            cloud.classification = 2 + 4 * roof
            file.write_points(cloud)
    x, y = np.mgrid[0:side:50, 0:side:50].reshape(2, -1) + np.array([[500_000], [5_300_000]])
    gpd.GeoSeries(shapely.box(x, y, x + 12, y + 12), crs=TOWN.grid.crs).to_file(folder / "houses.gpkg")


def _write_houses(source: Town, side: int, folder: Path) -> None:
    step = source.grid.shape[0]
    offsets = np.mgrid[0:side:step, 0:side:step].reshape(2, -1).T
    polygons = shifted(np.tile(source.polygons, len(offsets)), offsets.repeat(len(source.polygons), axis=0))
    polygons = polygons[shapely.bounds(polygons).max(axis=1) < side]
    gpd.GeoSeries(source.grid.to_map(polygons), crs=source.grid.crs).to_file(folder / "houses.gpkg")


def labelled_scene(side: int, folder: Path) -> Path:
    _write_houses(TOWN, side, folder)
    return scene(side, folder)


def surface(side: int, folder: Path) -> None:
    """The buildings of `scene`, and their surface model on a slope."""
    _write_houses(TOWN, side, folder)
    place = {"crs": TOWN.grid.crs, "transform": TOWN.grid.transform, "height": side, "width": side}
    metres = TOWN.above_ground()
    whole = Window(0, 0, side, side)
    with rasterio.open(
        folder / "dsm.tif", "w", count=1, dtype="float32", tiled=True, compress="deflate", **place
    ) as file:
        for part in whole.split(SIDE, SIDE):
            ground = 300 + np.arange(part.left, part.right) / 100
            file.write(metres[: part.shape[0], : part.shape[1]] + ground, 1, window=part.ranges)


def fine_town(side: int, folder: Path) -> None:
    """One town at 0.1 m, repeated in a VRT, and its buildings."""
    small = generate_town(1, (2000, 2000), 0.1)
    small.save(folder / "fine.tif")
    repeated(folder / "fine.tif", Path("vrt"), side, side, folder).rename(folder / "fine.vrt")
    _write_houses(small, side, folder)


def surveyed_town(count: int, folder: Path) -> None:
    """Houses with roofs of every kind, and their points in LAZ files of 250 plots."""
    rng = np.random.default_rng(count)
    houses = plan_houses(rng, count)
    gpd.GeoSeries([house.outline for house in houses], crs=TOWN_CRS).to_file(folder / "houses.gpkg")
    for first in range(0, count, 250):
        save_survey(survey(rng, houses[first : first + 250]), folder / f"{first}.laz")


def crowdai(tiles: int, folder: Path) -> None:
    """CrowdAI's layout, made of links to one tile of 300 pixels a side, with a fifth as many to validate on."""
    town = generate_town(3, (300, 300))
    cv2.imwrite(folder / "tile.jpg", town.pixels[..., ::-1])
    rings = [shapely.get_coordinates(polygon.exterior).round(2).ravel().tolist() for polygon in town.polygons[:9]]
    for split, count in (("train", tiles), ("val", tiles // 5)):
        (folder / split / "images").mkdir(parents=True)
        images = [{"id": tile, "file_name": f"{tile:012}.jpg", "width": 300, "height": 300} for tile in range(count)]
        for image in images:
            (folder / split / "images" / image["file_name"]).symlink_to(folder / "tile.jpg")
        labels = [{"image_id": tile, "segmentation": [ring]} for tile, ring in product(range(count), rings)]
        (folder / split / "annotation.json").write_text(json.dumps({"images": images, "annotations": labels}))


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*(int(value) if value.isdecimal() else Path(value) for value in sys.argv[2:])))
