"""The kinds of WKB that shapely does not read: curves, and surfaces made of triangles or other faces.

fiona could straighten them, but gives no geometry at all for one with a ring that is not closed.
"""

import cmath
import math
import struct
from collections.abc import Iterator
from functools import cache

import numpy as np
import shapely

POINT, LINE, POLYGON, MULTI_POINT, MULTI_LINE, MULTI_POLYGON, COLLECTION = range(1, 8)
ARCS, COMPOUND_CURVE, CURVE_POLYGON, MULTI_CURVE, MULTI_SURFACE = CURVES = range(8, 13)
POLYHEDRON, TIN, TRIANGLE = SURFACES = range(15, 18)
POLYGON_NAMES = {POLYGON: "Polygon", MULTI_POLYGON: "MultiPolygon"}
ARC_STEP = math.radians(4)
"""GDAL's default. A circle loses 0.1% of its area."""
EXTENDED_Z, EXTENDED_M, EXTENDED_SRID = 1 << 31, 1 << 30, 1 << 29


def type_codes(wkb: np.ndarray) -> np.ndarray:
    """Each geometry's ISO code: its kind, plus 1000 with Z and 2000 with M. 0 stands for no geometry."""
    code_of = cache(lambda start: _header(start, 0)[0])
    return np.array([code_of(blob[:5]) if blob else 0 for blob in wkb], int)


def kinds_within(wkb: np.ndarray) -> set[int]:
    """The kinds of the geometries, and of the members of collections."""
    kinds = type_codes(wkb) % 1000
    found = set(kinds.tolist())
    for blob in wkb[kinds == COLLECTION]:
        parser = _Parser(blob)
        parser.geometry()
        found |= parser.kinds
    return found


def of_one_type(wkb: np.ndarray) -> np.ndarray:
    """The geometries with each polygon as a multipolygon, if the layer has both."""
    is_mixed = set((type_codes(wkb) % 1000).tolist()) - {0} == {POLYGON, MULTI_POLYGON}
    return as_multipolygons(wkb) if is_mixed else wkb


def as_multipolygons(wkb: np.ndarray) -> np.ndarray:
    """Each polygon becomes a multipolygon of one part."""
    codes = type_codes(wkb)
    promoted = wkb.copy()
    for index in np.flatnonzero(codes % 1000 == POLYGON):
        promoted[index] = struct.pack("<BII", 1, codes[index] - POLYGON + MULTI_POLYGON, 1) + wkb[index]
    return promoted


def as_extended_hex(wkb: np.ndarray, srid: int) -> list[str | None]:
    """Each geometry as PostGIS reads it from text: in hexadecimal, with an SRID after its type."""

    @cache
    def extended(start: bytes) -> tuple[bytes, int]:
        code, order, body = _header(start, 0)
        has_m, has_z = divmod(code // 1000, 2)
        flags = EXTENDED_SRID | EXTENDED_Z * has_z | EXTENDED_M * has_m
        return struct.pack(f"{order}BIi", start[0], code % 1000 | flags, srid), body

    def as_text(blob: bytes) -> str:
        header, body = extended(blob[:5])
        return (header + blob[body:]).hex()

    return [as_text(blob) if blob else None for blob in wkb]


def to_shapely(wkb: np.ndarray) -> np.ndarray:
    """Arcs become short straight segments, and surfaces multipolygons. Open rings are closed."""
    special = type_codes(wkb) % 1000 >= COLLECTION
    geometries = shapely.from_wkb(np.where(special, np.array(None), wkb), on_invalid="fix")
    for index in np.flatnonzero(special):
        parser = _Parser(wkb[index])
        geometries[index] = parser.geometry()
        if max(parser.kinds) == COLLECTION:
            geometries[index] = shapely.from_wkb(wkb[index], on_invalid="fix")
    return geometries


def _header(blob: bytes, offset: int) -> tuple[int, str, int]:
    """A geometry's ISO code, its byte order, and the offset of its body."""
    order = "<" if blob[offset] else ">"
    (code,) = struct.unpack_from(f"{order}I", blob, offset + 1)
    if code < EXTENDED_SRID:
        return code, order, offset + 5
    iso = (code & 0xFFFF) + (1000 if code & EXTENDED_Z else 0) + (2000 if code & EXTENDED_M else 0)
    return iso, order, offset + (9 if code & EXTENDED_SRID else 5)


class _Parser:
    """Reads one geometry as straight segments, without M, and notes the `kinds` that it meets."""

    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        self._offset = 0
        self.kinds: set[int] = set()

    def geometry(self) -> shapely.Geometry:
        code, order, self._offset = _header(self._blob, self._offset)
        kind = code % 1000
        self.kinds.add(kind)
        if kind == POINT:
            return shapely.Point(self._points(1, code, order)[0])
        count = self._count(order)
        if kind in (LINE, ARCS):
            points = self._points(count, code, order)
            return shapely.LineString(_along_arcs(points) if kind == ARCS else points)
        if kind in (POLYGON, TRIANGLE):
            return _polygon([self._points(self._count(order), code, order) for _ in range(count)])
        parts = [self.geometry() for _ in range(count)]
        if kind == COMPOUND_CURVE:
            return shapely.LineString([point for part in parts for point in part.coords])
        if kind == CURVE_POLYGON:
            return _polygon([np.array(part.coords) for part in parts])
        if (shapely.get_dimensions(parts) == 2).all():
            return shapely.MultiPolygon(list(shapely.get_parts(parts)))
        return shapely.GeometryCollection(parts)

    def _count(self, order: str) -> int:
        self._offset += 4
        return struct.unpack_from(f"{order}I", self._blob, self._offset - 4)[0]

    def _points(self, count: int, code: int, order: str) -> np.ndarray:
        has_m, has_z = divmod(code // 1000, 2)
        values = np.frombuffer(self._blob, f"{order}f8", count * (2 + has_z + has_m), self._offset)
        self._offset += values.nbytes
        return values.reshape(count, 2 + has_z + has_m)[:, : 2 + has_z].astype(float)


def _polygon(rings: list[np.ndarray]) -> shapely.Polygon:
    if not rings or len(rings[0]) < 3:
        return shapely.Polygon()
    return shapely.Polygon(rings[0], [ring for ring in rings[1:] if len(ring) >= 3])


def _along_arcs(points: np.ndarray) -> np.ndarray:
    arcs = (_arc(points[first : first + 3]) for first in range(0, len(points) - 2, 2))
    return np.array([*points[:1], *(point for arc in arcs for point in arc)])


def _arc(points: np.ndarray) -> Iterator[np.ndarray]:
    """The points after the first on the circle through three. If the last is the first, that is the whole circle."""
    start = complex(*points[0, :2])
    middle, end = (complex(*point[:2]) - start for point in points[1:])
    turn = (middle.conjugate() * end).imag
    if end == 0:
        centre = middle / 2
        sweep = math.tau
    elif abs(turn) > 1e-9 * abs(middle) * abs(end):
        centre = (abs(middle) ** 2 * end - abs(end) ** 2 * middle) / (2j * turn)
        direction = math.copysign(1, turn)
        sweep = direction * (direction * cmath.phase(1 - end / centre) % math.tau)
    else:
        yield from points[1:]
        return
    steps = max(2, math.ceil(abs(sweep) / ARC_STEP))
    for share in np.arange(1, steps) / steps:
        place = start + centre * (1 - cmath.exp(1j * sweep * share))
        yield np.array([place.real, place.imag, *(points[0, 2:] + share * (points[2, 2:] - points[0, 2:]))])
    yield points[2]
