"""A WMTS layer's pyramid, from its capabilities."""

import re
from xml.etree.ElementTree import Element

from affine import Affine

from footprint_cli.core.grid import Grid
from footprint_cli.raster.services.client import Client
from footprint_cli.raster.services.ogc import (
    Endpoint,
    crs_of,
    extent_in,
    is_northing_first,
    metres_a_unit,
    text_of,
    texts_of,
)
from footprint_cli.raster.services.pyramid import Level, Pyramid

LINK = "{http://www.w3.org/1999/xlink}href"
STANDARD_PIXEL = 0.00028
"""The metres of a screen's pixel, by which scale denominators are defined."""


def wmts_pyramid(url: str, client: Client) -> Pyramid:
    endpoint = Endpoint(url)
    root = endpoint.capabilities(client, "WMTS")
    name, layer = endpoint.choose("LAYER", _by_identifier(root, "{*}Contents/{*}Layer"))
    all_sets = _by_identifier(root, "{*}Contents/{*}TileMatrixSet")
    links = {text_of(link, "TileMatrixSet"): link for link in layer.iterfind("{*}TileMatrixSetLink")}
    projected = (key for key in links if crs_of(text_of(all_sets[key], "SupportedCRS")).is_projected)
    set_name, link = endpoint.choose("TILEMATRIXSET", links, next(projected, next(iter(links), None)))
    crs_name = text_of(all_sets[set_name], "SupportedCRS")
    limited_to = texts_of(link, ".//{*}TileMatrixLimits/{*}TileMatrix")
    levels = {}
    for zoom, (key, matrix) in enumerate(_by_identifier(all_sets[set_name], "{*}TileMatrix").items()):
        if key in limited_to or not limited_to:
            tile = {"LAYER": name, "TILEMATRIXSET": set_name, "TILEMATRIX": key, "TILEROW": "{y}", "TILECOL": "{x}"}
            levels[float(zoom)] = _level(matrix, crs_name, _template(endpoint, root, layer, tile))
    corners = " ".join(texts_of(layer, "{*}WGS84BoundingBox/*"))
    crs = crs_of(crs_name)
    return Pyramid(f"{endpoint.name} ({name})", crs, extent_in(crs, list(map(float, corners.split()[:4]))), levels)


def _by_identifier(parent: Element, path: str) -> dict[str, Element]:
    return {text_of(element, "Identifier"): element for element in parent.iterfind(path)}


def _level(matrix: Element, crs_name: str, template: str) -> Level:
    crs = crs_of(crs_name)
    size = float(text_of(matrix, "ScaleDenominator")) * STANDARD_PIXEL / metres_a_unit(crs)
    west, north = map(float, text_of(matrix, "TopLeftCorner").split())
    if is_northing_first(crs_name):
        west, north = north, west
    height, width, rows, columns = (
        int(text_of(matrix, name)) for name in ("TileHeight", "TileWidth", "MatrixHeight", "MatrixWidth")
    )
    grid = Grid(Affine(size, 0, west, 0, -size, north), (rows * height, columns * width), crs)
    return Level(grid, (height, width), template)


def _template(endpoint: Endpoint, root: Element, layer: Element, tile: dict[str, str]) -> str:
    """The layer's own URL template if it has one, and else a GetTile request."""
    usual_style = layer.findtext("{*}Style[@isDefault='true']/{*}Identifier") or text_of(layer, "Style/{*}Identifier")
    tile = tile | {"STYLE": endpoint.given.get("STYLE", usual_style.strip())}
    dimensions = {key.upper(): text_of(one, "Default") for key, one in _by_identifier(layer, "{*}Dimension").items()}
    resources = {
        one.get("format"): one.get("template") for one in layer.findall("{*}ResourceURL[@resourceType='tile']")
    }
    formats = texts_of(layer, "{*}Format")
    # Of JPEG and PNG, only PNG can say where the imagery ends.
    wanted = endpoint.given.get("FORMAT") or next((one for one in formats if one == "image/png"), formats[0])
    if resource := resources.get(wanted) or next(iter(resources.values()), None):
        values = dimensions | endpoint.given | tile
        return endpoint.url(re.sub(r"\{(\w+)\}", lambda field: values.get(field[1].upper(), field[0]), resource))
    address = root.find("{*}OperationsMetadata/{*}Operation[@name='GetTile']//{*}Get")
    advertised = address.get(LINK) if endpoint.is_document and address is not None else None
    return endpoint.url(advertised, SERVICE="WMTS", REQUEST="GetTile", VERSION="1.0.0", FORMAT=wanted, **tile)
