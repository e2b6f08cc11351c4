"""Between a CRS and its SRID, which is its number in a database's spatial_ref_sys."""

from contextlib import suppress

from pyproj import CRS
from pyproj.exceptions import CRSError

from footprint_cli.core.grid import is_wgs_84
from footprint_cli.errors import FootprintError
from footprint_cli.vector.postgis.connection import Database, ask

FIRST_OWN_SRID = 910_000
"""Above all that PostGIS comes with."""
MAX_SRID = 998_999
AUTHORITIES = ["EPSG", "ESRI"]


def crs_of(database: Database, srid: int) -> CRS | None:
    """The CRS of an SRID, or None for 0, which PostGIS gives geometries without one."""
    if not srid:
        return None
    query = "SELECT auth_name || ':' || auth_srid, srtext, proj4text FROM spatial_ref_sys WHERE srid = $1"
    for definition in filter(None, database.execute(query, [srid]).fetchone() or ()):
        with suppress(CRSError):
            return CRS(definition)
    raise FootprintError(f"The database's spatial_ref_sys does not define the SRID {srid}.")


def is_srid_of(database: Database, srid: int, crs: CRS | None) -> bool:
    known = crs_of(database, srid)
    return bool(crs and known and known.equals(crs, ignore_axis_order=True)) or srid == _known_srid(database, crs)


def srid_for(database: Database, crs: CRS | None) -> int:
    """The CRS's SRID. One that the database lacks is added to spatial_ref_sys."""
    if (srid := _known_srid(database, crs)) is not None:
        return srid
    assert crs
    if not ask(database, "SELECT has_table_privilege('spatial_ref_sys', 'INSERT')"):
        raise FootprintError(
            f"The database lacks the CRS '{crs.name}', and this user may not add it to spatial_ref_sys. "
            "Have it added, or use a CRS with an EPSG code."
        )
    query = """
        INSERT INTO spatial_ref_sys (srid, srtext)
        SELECT coalesce(max(srid) + 1, $1), $3 FROM spatial_ref_sys WHERE srid BETWEEN $1 AND $2 RETURNING srid"""
    return ask(database, query, FIRST_OWN_SRID, MAX_SRID, _definition(crs))


def _known_srid(database: Database, crs: CRS | None) -> int | None:
    if not crs:
        return 0
    authority, code = ("EPSG", "4326") if is_wgs_84(crs) else crs.to_authority() or ("", "")
    query = "SELECT min(srid) FROM spatial_ref_sys WHERE upper(auth_name) = $1 AND auth_srid::text = $2"
    if srid := ask(database, query, authority, code):
        return srid
    query = "SELECT srid, srtext FROM spatial_ref_sys WHERE upper(coalesce(auth_name, '')) <> ALL ($1) ORDER BY srid"
    own = _definition(crs)
    for srid, definition in database.execute(query, [AUTHORITIES]):
        with suppress(CRSError):
            if definition == own or CRS(definition).equals(crs, ignore_axis_order=True):
                return srid
    return None


def _definition(crs: CRS) -> str:
    """WKT 1, which is what PostGIS's clients expect, where that can express the CRS."""
    with suppress(CRSError):
        return crs.to_wkt("WKT1_GDAL")
    return crs.to_wkt()
