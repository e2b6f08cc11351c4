"""A WMS layer, which has any scale, as a pyramid of tiles."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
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
from footprint_cli.raster.services.pyramid import MAX_ZOOM, Level, Pyramid, xyz_pixel_size

TILE_SIDE = 512
FORMATS = ("image/vnd.jpeg-png", "image/png", "image/jpeg", "image/tiff")
"""In order of choice. The first two can say where the imagery ends."""
MAX_OWN_SYSTEMS = 30
"""A server that lists more CRSs than this lists all that it knows, in no useful order."""
Lineage = list[Element]
"""A layer, and then the layers that hold it, whose properties it inherits."""


def wms_pyramid(url: str, client: Client) -> Pyramid:
    endpoint = Endpoint(url)
    root = endpoint.capabilities(client, "WMS")
    version = root.get("version", "1.3.0")
    crs_parameter = "CRS" if version >= "1.3" else "SRS"
    name, lineage = _chosen_layer(endpoint, root)
    crs_name = endpoint.given.get("CRS") or endpoint.given.get("SRS") or _usual_crs(lineage, crs_parameter)
    crs = crs_of(crs_name)
    is_swapped = version >= "1.3" and is_northing_first(crs_name)
    offered = texts_of(root, ".//{*}GetMap/{*}Format")
    format_ = endpoint.given.get("FORMAT") or next((one for one in FORMATS if one in offered), "image/png")
    template = endpoint.url(
        SERVICE="WMS",
        REQUEST="GetMap",
        VERSION=version,
        LAYERS=name,
        STYLES=endpoint.given.get("STYLES", ""),
        BBOX="{south},{west},{north},{east}" if is_swapped else "{west},{south},{east},{north}",
        WIDTH=str(TILE_SIDE),
        HEIGHT=str(TILE_SIDE),
        FORMAT=format_,
        TRANSPARENT="FALSE" if format_ == "image/jpeg" else "TRUE",
        **{crs_parameter: crs_name},
    )
    if given := endpoint.given.get("BBOX"):
        west, south, east, north = map(float, given.split(","))
        extent = shapely.box(south, west, north, east) if is_swapped else shapely.box(west, south, east, north)
    else:
        extent = extent_in(crs, next(filter(None, map(_degrees, lineage)), None))
    west, south, east, north = extent.bounds
    levels = {}
    # With half steps, some level is near enough to the model's resolution to need no resampling.
    for zoom in (step / 2 for step in range(2 * MAX_ZOOM + 1)):
        size = xyz_pixel_size(zoom) / metres_a_unit(crs)
        shape = math.ceil((north - south) / size), math.ceil((east - west) / size)
        levels[zoom] = Level(Grid(Affine(size, 0, west, 0, -size, north), shape, crs), (TILE_SIDE, TILE_SIDE), template)
    return Pyramid(f"{endpoint.name} ({name})", crs, extent, levels)


def _lineages(parent: Element, above: Lineage) -> Iterator[Lineage]:
    for layer in parent.iterfind("{*}Layer"):
        yield [layer, *above]
        yield from _lineages(layer, [layer, *above])


def _chosen_layer(endpoint: Endpoint, root: Element) -> tuple[str, Lineage]:
    """The layers that the URL names, or else the only one, and the lineage that they share."""
    lineages = (lineage for part in root.iterfind("{*}Capability") for lineage in _lineages(part, []))
    layers = {name: lineage for lineage in lineages if (name := text_of(lineage[0], "Name"))}
    leaves = [name for name, lineage in layers.items() if lineage[0].find("{*}Layer") is None]
    names = endpoint.given["LAYERS"].split(",") if "LAYERS" in endpoint.given else leaves
    if not set(names) <= set(layers) or (names is leaves and len(leaves) != 1):
        raise endpoint.refusal("LAYERS", list(layers))
    shared = [layer for layer in layers[names[0]] if all(layer in layers[name] for name in names)]
    return ",".join(names), shared or layers[names[0]]


def _usual_crs(lineage: Lineage, tag: str) -> str:
    """The first projected CRS that the layer lists or inherits, or else its first."""
    names = []
    for layer in lineage:
        listed = " ".join(texts_of(layer, f"{{*}}{tag}")).split()
        names += listed if len(listed) <= MAX_OWN_SYSTEMS else ["EPSG:3857"]
    projected = (name for name in names if name.upper().startswith("EPSG:") and crs_of(name).is_projected)
    return next(projected, names[0] if names else "EPSG:4326")


def _degrees(layer: Element) -> list[float] | None:
    if (box := layer.find("{*}EX_GeographicBoundingBox")) is not None:
        sides = ("westBoundLongitude", "southBoundLatitude", "eastBoundLongitude", "northBoundLatitude")
        return [float(text_of(box, side)) for side in sides]
    if (box := layer.find("{*}LatLonBoundingBox")) is not None:
        return [float(box.attrib[side]) for side in ("minx", "miny", "maxx", "maxy")]
    return None
