"""Files beside a raster that place it, and that GDAL passes over."""

import logging
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.errors import FootprintError
from footprint_cli.raster.zips import is_local_file, outermost, read_local_file

log = logging.getLogger(__name__)

SLACK = 1.0
"""Pixels by which two placements of one raster may differ."""


def _beside(path: str, *suffixes: str) -> str | None:
    stem = path.removesuffix(Path(path).suffix)
    names = (stem + case(suffix) for suffix in suffixes for case in (str, str.lower, str.upper))
    return next(filter(is_local_file, dict.fromkeys(names)), None)


def _world_file(path: str, ending: str = "") -> str | None:
    suffix = Path(path).suffix
    return _beside(path, f"{suffix[:2]}{suffix[-1:]}w{ending}", f"{suffix}w{ending}", f".wld{ending}")


def _read_world_file(file: str) -> Affine | None:
    try:
        a, d, b, e, x, y = map(float, read_local_file(file).decode("utf-8-sig").replace(",", ".").split()[:6])
    except ValueError:
        return None
    transform = Affine(a, b, x, d, e, y) @ Affine.translation(-0.5, -0.5)
    return transform if np.isfinite([a, b, d, e, x, y]).all() and not transform.is_degenerate else None


def _esri_correction(file: str) -> ElementTree.Element | None:
    """What ArcGIS saves when a raster is georeferenced anew."""
    try:
        found = ElementTree.fromstring(read_local_file(file)).find(".//GeodataXform")
    except ElementTree.ParseError:
        return None
    return None if found is None or any("IdentityXform" in value for value in found.attrib.values()) else found


def _fit_links(correction: ElementTree.Element, grid: Grid) -> Affine | None:
    """The placement that links from the header's coordinates to the true ones give, if an affine one holds them."""
    try:
        source, target = (
            np.array([float(number.text or "") for number in correction.iterfind(f"{name}/*")]).reshape(-1, 2)
            for name in ("SourceGCPs", "TargetGCPs")
        )
    except ValueError:
        return None
    pixels = np.column_stack([*(~grid.transform @ tuple(source.T)), np.ones(len(source))])
    on_raster = (pixels[:, :2] >= -SLACK) & (pixels[:, :2] <= np.add(grid.shape[::-1], SLACK))
    if not (len(source) == len(target) > 0 and on_raster.all() and np.isfinite(target).all()):
        return None
    if np.linalg.matrix_rank(pixels) == 3:
        transform = Affine(*np.linalg.lstsq(pixels, target)[0].T.ravel())
    else:
        transform = Affine.translation(*(target - source).mean(axis=0)) @ grid.transform
    misfit = np.subtract(transform @ tuple(pixels[:, :2].T), target.T)
    is_affine = correction.findtext("PolynomialOrder") == "1" or abs(misfit).max() <= SLACK * _pixel_side(grid)
    return transform if is_affine and not transform.is_degenerate else None


def _pixel_side(grid: Grid) -> float:
    return abs(grid.transform.determinant) ** 0.5


def _pixels_apart(grid: Grid, transform: Affine) -> float:
    height, width = grid.shape
    corners = np.array([[0, width, 0, width], [0, 0, height, height]])
    return np.hypot(*np.subtract(transform @ corners, grid.transform @ corners)).max() / _pixel_side(grid)


def corrected(path: str, grid: Grid) -> tuple[Grid, str | None]:
    """The grid where ArcGIS would draw the raster, and the file that moves it there, if any does."""
    if grid.transform.is_identity or grid.transform.is_degenerate:
        return grid, None
    file = _beside(path, f"{Path(path).suffix}.aux.xml")
    correction = _esri_correction(file) if file else None
    transform = None if correction is None else _fit_links(correction, grid)
    if not transform and (approximation := _world_file(path, "x")):
        file = approximation
        transform = _read_world_file(approximation)
    elif correction is None:
        _note_other_world_file(path, grid)
        return grid, None
    if not transform:
        raise FootprintError(
            f"{file} corrects the position of {path} in a way that cannot be applied here. "
            "Export the raster from ArcGIS with the correction, or move that file away to go by the header."
        )
    if (apart := _pixels_apart(grid, transform)) < 0.01:
        return grid, None
    log.warning("%s is placed by %s, which moves it up to %.3g pixels from its header's place.", path, file, apart)
    return replace(grid, transform=transform), file


def _note_other_world_file(path: str, grid: Grid) -> None:
    """Warn of a world file that disagrees with the raster's header, which both GDAL and ArcGIS prefer."""
    file = _world_file(path)
    if file and (transform := _read_world_file(file)) and (apart := _pixels_apart(grid, transform)) > SLACK:
        log.warning("%s is placed by its header. %s, which is %.3g pixels off that, is ignored.", path, file, apart)


def may_be_placed(path: str) -> bool:
    """Whether anything beside a raster shows that it is meant to lie on the map."""
    return bool(_world_file(path) or _world_file(path, "x") or _beside(path, ".prj"))


def why_no_position(path: str) -> str | None:
    """The cause and the remedy, if a world file was meant to place the raster."""
    if file := _world_file(path):
        return (
            f"GDAL rejects its world file, {file}. Save that as six numbers, one a line, "
            "in plain ASCII without a byte order mark; the pixel size must not be 0."
        )
    if file := _world_file(path, "x"):
        return f"GDAL does not read {file}. Copy it to {file[:-1]}."
    return None


def how_to_give_crs(path: str) -> str:
    if file := _beside(path, ".prj", f"{Path(path).suffix}.prj"):
        unzipped = file if outermost(file) == file else f"{Path(file).name}, once you have unzipped that"
        return f"GDAL does not read the .prj beside it, so give --src-crs {unzipped}"
    return "Give it with --src-crs."
