"""The address of a table in a PostGIS database: `postgresql://user@host/database#schema.table`."""

import re
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

from footprint_cli.errors import SettingError, require

MALFORMED = (
    "Give a table as postgresql://host/database#schema.table, with any login and parameters as psql takes them. "
    "In a password, write @ as %40, / as %2F, % as %25 and a space as %20."
)
# GDAL's and SQLAlchemy's forms count too, so that they are refused without their passwords.
_MEANS_DATABASE = re.compile(r"postgres(ql)?(\+\w+)?:/|PG:", re.IGNORECASE)
# As for libpq, the login ends at the first @ before any /. A later @ outside the query would be part of a password.
_URL = re.compile(
    r"""(?P<connection>
        postgres(?:ql)?://
        (?![^@/]*\?\w+=[^@/]*@)  # libpq would take such a query for a login, and the rest of it for the host.
        (?:[^@/]*@)? (?P<place>[^@?#]*) (?:\?\w+=[^#]*)?
    )(?:\#(?P<table>[^@#]*))?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class DatabaseTable:
    """Stands in for a layer's path. As text, and as a path, it is a name without the login, which opens nothing."""

    url: str = field(repr=False)
    """The connection's URL, as libpq takes it. Only the code that connects may use it."""
    place: str
    """The host and the database."""
    schema: str = ""
    table: str = ""
    geometry_column: str = ""

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """The table that a URL names, or None for the name of anything but a database."""
        if not _MEANS_DATABASE.match(name):
            return None
        if not (match := _URL.fullmatch(name)):
            raise SettingError(MALFORMED)
        return cls(match["connection"], match["place"]).with_layer(match["table"])

    def with_layer(self, layer: str | None) -> Self:
        """A copy with the table that the user chose: `table`, `schema.table` or `schema.table.geometry_column`."""
        if not layer:
            return self
        require(not self.table, f"{self} names its table, so it has no layer '{layer}' to choose.")
        parts = list(map(unquote, layer.split(".")))
        require(len(parts) <= 3 and all(parts), f"'{layer}' is no schema.table. Write a dot in a name as %2E.")
        require("\0" not in "".join(parts), "A table's name cannot hold a null character.")
        names = ["table"] if len(parts) == 1 else ["schema", "table", "geometry_column"]
        return replace(self, **dict(zip(names, parts, strict=False)))

    def __str__(self) -> str:
        parts = filter(None, (self.schema, self.table, self.geometry_column))
        table = ".".join(re.sub("[%.#@?/]", lambda sign: f"%{ord(sign[0]):02X}", part) for part in parts)
        return f"postgresql://{self.place}#{table}".removesuffix("#")

    def __fspath__(self) -> str:
        return str(self)
