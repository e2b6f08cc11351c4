"""What WMS and WMTS share: their URLs, their capabilities, and how they name a CRS."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from footprint_cli.core.grid import WGS_84, transformer
from footprint_cli.errors import ReadError, SettingError, first_of
from footprint_cli.raster.services.client import Client, RequestError
from footprint_cli.raster.services.pyramid import EQUATOR, WEB_MERCATOR, public_name

Offer = TypeVar("Offer")

OWN_PARAMETERS = {
    *("SERVICE", "REQUEST", "VERSION", "FORMAT", "LAYER", "LAYERS", "STYLE", "STYLES"),
    *("TILEMATRIXSET", "TILEMATRIX", "TILEROW", "TILECOL", "CRS", "SRS", "BBOX", "WIDTH", "HEIGHT", "TRANSPARENT"),
}
MERCATOR_ALIASES = {"900913", "102100", "102113", "3785"}
MAX_LATITUDE = 85.06
MAX_LISTED = 12


class Endpoint:
    """A service's URL as the user gave it. Parameters that the standards do not know, such as a key, are sent on."""

    def __init__(self, url: str) -> None:
        # GDAL writes WMTS:URL,layer=NAME.
        url, *options = re.split(r",(?=(?:layer|tilematrixset|style)=)", url, flags=re.IGNORECASE)
        self.parts = urlsplit(url)
        self.name = public_name(url)
        self.is_document = self.parts.path.endswith(".xml")
        """Whether it is the URL of the capabilities alone, which takes no requests."""
        self.given = {name.upper(): value for name, value in parse_qsl("&".join([self.parts.query, *options]))}
        pairs = filter(None, self.parts.query.split("&"))
        self._others = [pair for pair in pairs if pair.partition("=")[0].upper() not in OWN_PARAMETERS]

    def url(self, advertised: str | None = None, **parameters: str) -> str:
        """This URL, or one that the service advertises, with these parameters. Secrets go only to the same host."""
        parts = urlsplit(advertised) if advertised else self.parts._replace(query="")
        query = [parts.query, urlencode(parameters, safe="{}:,/", quote_via=quote)]
        if parts.hostname == self.parts.hostname:
            parts = parts._replace(scheme=self.parts.scheme, netloc=self.parts.netloc)
            query += [pair for pair in self._others if pair not in parts.query.split("&")]
        return parts._replace(query="&".join(filter(None, query))).geturl()

    def capabilities(self, client: Client, service: str) -> Element:
        request = {"SERVICE": service, "REQUEST": "GetCapabilities"}
        if version := self.given.get("VERSION"):
            request["VERSION"] = version
        try:
            root = client.get(self.url() if self.is_document else self.url(**request), _parse)
        except RequestError as error:
            raise ReadError(f"Cannot read the capabilities of {self.name}: {error}.") from None
        if root is None:
            raise ReadError(f"{self.name} has no {service} at that URL.")
        return root

    def choose(self, parameter: str, offers: Mapping[str, Offer], usual: str | None = None) -> tuple[str, Offer]:
        """The offer that the URL names, or else the usual or the only one."""
        name = self.given.get(parameter) or usual or (next(iter(offers)) if len(offers) == 1 else "")
        if name not in offers:
            raise self.refusal(parameter, list(offers))
        return name, offers[name]

    def refusal(self, parameter: str, names: Sequence[str]) -> SettingError:
        listed = first_of(names, MAX_LISTED)
        return SettingError(f"Set {parameter}= in the URL's query to one that {self.name} offers: {listed}.")


def _parse(content: bytes) -> Element:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError:
        raise ValueError("the answer is not XML") from None
    if not root.tag.endswith("Capabilities"):
        raise ValueError("the answer is an error report")
    return root


def text_of(element: Element, name: str) -> str:
    """The text of a child in any namespace, or an empty string."""
    return element.findtext(f"{{*}}{name}", "").strip()


def texts_of(element: Element, path: str) -> list[str]:
    return [(found.text or "").strip() for found in element.iterfind(path)]


def crs_of(name: str) -> CRS:
    """The CRS of a name such as EPSG:25832, CRS:84, or a URN in any of the forms that servers write."""
    if re.search(r"CRS:?84$", name):
        return WGS_84
    code = re.search(r"EPSG\b.*?(\d+)$", name, re.IGNORECASE)
    if code and code[1] in MERCATOR_ALIASES:
        return WEB_MERCATOR
    try:
        return CRS(f"EPSG:{code[1]}" if code else name)
    except CRSError as error:
        raise SettingError(f"The service's CRS '{name}' is not known. Choose another in its URL.") from error


def is_northing_first(name: str) -> bool:
    """Whether the standards put y before x in the CRS of this name."""
    first, second = (axis.direction for axis in crs_of(name).axis_info[:2])
    return first == "north" and second == "east" and not re.search(r"CRS:?84$", name)


def metres_a_unit(crs: CRS) -> float:
    """The length of a CRS's unit. A degree counts as on the equator."""
    return EQUATOR / 360 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor


def extent_in(crs: CRS, degrees: Sequence[float] | None) -> shapely.Polygon:
    """The bounds of a box of longitudes and latitudes, or else of the world."""
    west, south, east, north = degrees or (-180, -90, 180, 90)
    if west > east:
        west, east = -180, 180
    # Points inside it too: in a national projection, the border of a wide box does not enclose its middle.
    latitudes = np.linspace(south, north, 65).clip(-MAX_LATITUDE, MAX_LATITUDE)
    points = np.reshape(
        transformer(WGS_84, crs).transform(*np.meshgrid(np.linspace(west, east, 65), latitudes)), (2, -1)
    )
    finite = points[:, np.isfinite(points).all(axis=0)]
    return shapely.box(*finite.min(axis=1), *finite.max(axis=1))
