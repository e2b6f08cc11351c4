"""A raster served on the loopback address as XYZ tiles, a WMTS and a WMS. GDAL warps it, as in a real server."""

import io
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import rasterio
from PIL import Image
from rasterio.transform import from_bounds
from rasterio.warp import Resampling, reproject, transform_bounds

HALF_WORLD = 20037508.342789244
MATRIX_SETS = {
    # The CRS, the top left corner as x and y, and the pixel size of level 0.
    "mercator": ("urn:ogc:def:crs:EPSG:6.18:3:3857", -HALF_WORLD, HALF_WORLD, HALF_WORLD / 128),
    "degrees": ("urn:ogc:def:crs:EPSG::4326", -180, 90, 180 / 256),
    "national": ("urn:ogc:def:crs:EPSG::32633", 0, 9_000_000, 0.3 * 2**16),
}
LEVELS = 21
ERROR_REPORT = (
    b'<?xml version="1.0"?><ServiceExceptionReport><ServiceException code="InvalidKey">'
    b"The key SECRETKEY has expired</ServiceException></ServiceExceptionReport>"
)


def wmts_capabilities(root, has_template):
    sets = ""
    for name, (crs, west, north, size) in MATRIX_SETS.items():
        corner, metres = (f"{north} {west}", HALF_WORLD / 180) if name == "degrees" else (f"{west} {north}", 1)
        matrices = "".join(
            f"<TileMatrix><ows:Identifier>{name}:{zoom}</ows:Identifier>"
            f"<ScaleDenominator>{size / 2**zoom * metres / 0.00028!r}</ScaleDenominator>"
            f"<TopLeftCorner>{corner}</TopLeftCorner><TileWidth>256</TileWidth><TileHeight>256</TileHeight>"
            f"<MatrixWidth>{2 << zoom}</MatrixWidth><MatrixHeight>{1 << zoom}</MatrixHeight></TileMatrix>"
            for zoom in range(LEVELS)
        )
        about = f"<ows:Identifier>{name}</ows:Identifier><ows:SupportedCRS>{crs}</ows:SupportedCRS>"
        sets += f"<TileMatrixSet>{about}{matrices}</TileMatrixSet>"
    links = "".join(
        f"<TileMatrixSetLink><TileMatrixSet>{name}</TileMatrixSet></TileMatrixSetLink>" for name in MATRIX_SETS
    )
    template = f"{root}/rest/{{Style}}/{{Time}}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"
    resource = f'<ResourceURL format="image/png" resourceType="tile" template="{template}"/>' if has_template else ""
    layers = "".join(
        f"<Layer><ows:Identifier>{name}</ows:Identifier><ows:WGS84BoundingBox><ows:LowerCorner>9 46</ows:LowerCorner>"
        "<ows:UpperCorner>18 50</ows:UpperCorner></ows:WGS84BoundingBox>"
        '<Style isDefault="true"><ows:Identifier>normal</ows:Identifier></Style><Format>image/png</Format>'
        f"<Dimension><ows:Identifier>Time</ows:Identifier><Default>2024</Default></Dimension>{links}{resource}</Layer>"
        for name in (["ortho"] if has_template else ["roads", "ortho"])
    )
    return (
        '<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1">'
        f"<Contents>{layers}{sets}</Contents></Capabilities>"
    )


def wms_capabilities(version):
    if version == "1.1.1":
        tag, space = "WMT_MS_Capabilities", ""
        place = '<SRS>EPSG:4326 EPSG:32633</SRS><LatLonBoundingBox minx="9" miny="46" maxx="18" maxy="50"/>'
    else:
        tag, space = "WMS_Capabilities", 'xmlns="http://www.opengis.net/wms"'
        place = (
            "<CRS>CRS:84</CRS><CRS>EPSG:4326</CRS><CRS>EPSG:32633</CRS><EX_GeographicBoundingBox>"
            "<westBoundLongitude>9</westBoundLongitude><eastBoundLongitude>18</eastBoundLongitude>"
            "<southBoundLatitude>46</southBoundLatitude><northBoundLatitude>50</northBoundLatitude>"
            "</EX_GeographicBoundingBox>"
        )
    return (
        f'<{tag} version="{version}" {space}><Capability><Request><GetMap><Format>image/png</Format></GetMap></Request>'
        f"<Layer>{place}<Layer><Name>ortho</Name></Layer></Layer></Capability></{tag}>"
    )


def tile_bounds(matrix, column, row):
    name, zoom = matrix.split(":")
    crs, west, north, size = MATRIX_SETS[name]
    side = 256 * size / 2 ** int(zoom)
    west, north = west + int(column) * side, north - int(row) * side
    return f"EPSG:{crs.rpartition(':')[2]}", (west, north - side, west + side, north)


def a_third_of_first_requests(path, count):
    """A `fault`: they fail, each in one of the ways that servers do."""
    ways = [503, 429, 500, "xml", "cut short", "hang up"]
    share = zlib.crc32(path.encode()) % (3 * len(ways))
    return ways[share] if count == 1 and share < len(ways) else None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server = self.server
        with server.lock:
            server.asked[self.path] += self.command == "GET"
            server.headers = self.headers
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
            fault = server.fault(self.path, server.asked[self.path])
        time.sleep(server.latency)
        kind, content = ("text/xml", ERROR_REPORT) if fault == "xml" else self.answer()
        with server.lock:
            server.busy -= 1
            if content and not fault and self.command == "GET":
                server.sent[self.path] += 1
        if fault == "hang up":
            return
        if isinstance(fault, int) or not content:
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        content = content[: len(content) // 2] if fault == "cut short" else content
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def answer(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        path, _, suffix = url.path.partition(".")
        match query.get("REQUEST"), path.split("/")[1:]:
            case "GetCapabilities", ["wms"]:
                return "text/xml", wms_capabilities(query.get("VERSION", "1.3.0")).encode()
            case "GetCapabilities", ["wmts"]:
                return "text/xml", wmts_capabilities(self.server.root, False).encode()
            case None, ["rest", "WMTSCapabilities"]:
                return "text/xml", wmts_capabilities(self.server.root, True).encode()
            case "GetMap", _:
                crs, bounds = query["CRS" if query["VERSION"] == "1.3.0" else "SRS"], query["BBOX"].split(",")
                order = (1, 0, 3, 2) if query.get("CRS") == "EPSG:4326" else range(4)
                return self.picture(crs, [float(bounds[index]) for index in order], int(query["WIDTH"]), missing=False)
            case "GetTile", _ if query["LAYER"] == "ortho":
                return self.picture(*tile_bounds(query["TILEMATRIX"], query["TILECOL"], query["TILEROW"]))
            case None, ["rest", "normal", "2024", *tile]:
                return self.picture(*tile_bounds(*tile))
            case None, [*_, kind, zoom, column, row] if kind in ("xyz", "tms", "sharp"):
                row = (1 << int(zoom)) - 1 - int(row) if kind == "tms" else row
                place = tile_bounds(f"mercator:{zoom}", column, row)
                return self.picture(*place, 512 if kind == "sharp" else 256, "JPEG" if suffix == "jpg" else "PNG")
        return None, None

    def picture(self, crs, bounds, side=256, format="PNG", missing=True):
        rgba, profile = np.zeros((4, side, side), np.uint8), self.server.profile
        if not rasterio.coords.disjoint_bounds(transform_bounds(crs, profile["crs"], *bounds), self.server.bounds):
            source = {"src_crs": profile["crs"], "src_transform": profile["transform"], "src_alpha": 4}
            target = {"dst_crs": crs, "dst_transform": from_bounds(*bounds, side, side), "dst_alpha": 4}
            reproject(self.server.rgba, rgba, resampling=Resampling.cubic, **source, **target)
        if missing and not rgba[3].any():
            return None, None
        image, file = Image.fromarray(np.moveaxis(rgba, 0, -1)), io.BytesIO()
        image.convert("RGB" if format == "JPEG" else "RGBA").save(file, format, quality=90, compress_level=0)
        return f"image/{format.lower()}", file.getvalue()


@contextmanager
def serving(path):
    """Set the server's `fault` to a function of a request's path and count, which says how it fails, if it does."""
    with rasterio.open(path) as file, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.rgba = np.concatenate([file.read((1, 2, 3)), file.dataset_mask()[None]])
        server.profile, server.bounds = file.profile, file.bounds
        server.root = f"http://127.0.0.1:{server.server_port}"
        server.asked, server.sent, server.lock = Counter(), Counter(), threading.Lock()
        server.fault, server.busy, server.most_busy, server.latency = lambda path, count: None, 0, 0, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
