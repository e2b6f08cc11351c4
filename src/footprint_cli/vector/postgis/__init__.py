"""Layers as tables of a PostGIS database. The GDAL in the wheels has no PostgreSQL driver."""

from footprint_cli.errors import extra

with extra("postgis", "A database"):
    import psycopg  # noqa: F401
