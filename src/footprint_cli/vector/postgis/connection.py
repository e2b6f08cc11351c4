"""A transaction in a table's database, with its failures as one line."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from footprint_cli.core.database import MALFORMED, DatabaseTable
from footprint_cli.errors import BusyError, DatabaseConnectionError, FootprintError, ReadError, SettingError, WriteError

CONNECT_SECONDS = 30
BUSY_SECONDS = 30
MAX_NAME_BYTES = 63
LOST_CONNECTION = ("08", "57P")
"""The beginnings of the SQLSTATEs for it."""

Database = psycopg.Connection


def quoted(*names: str) -> str:
    """Names as one SQL identifier, such as "schema"."table"."""
    for name in names:
        # The server would cut it short, which could give another table's name.
        if len(name.encode()) > MAX_NAME_BYTES:
            raise FootprintError(f"The name '{name}' is too long for PostgreSQL, which allows {MAX_NAME_BYTES} bytes.")
    return sql.Identifier(*names).as_string()


def ask(database: Database, query: str, *values: object) -> Any:
    """The first value of a query's first row, or None. Its parameters are $1, $2 and so on."""
    return (database.execute(query, values).fetchone() or [None])[0]


@contextmanager
def transaction(address: DatabaseTable, writes: bool) -> Iterator[Database]:
    """Yield a connection whose work is committed if the block ends well. One that only reads sees one snapshot."""
    try:
        with closing(_connect(address)) as database:
            if not writes:
                database.read_only = True
                database.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            database.execute(f"SET LOCAL lock_timeout = '{BUSY_SECONDS}s'")
            if not ask(database, "SELECT to_regtype('geometry')"):
                raise FootprintError(
                    f"The database of {address} has no PostGIS on its search_path. Run CREATE EXTENSION postgis in it."
                )
            yield database
            database.commit()
    except psycopg.Error as error:
        raise _explained(error, address, writes) from error


def _connect(address: DatabaseTable) -> Database:
    try:
        given = conninfo_to_dict(address.url)
    except (psycopg.Error, UnicodeError):
        # libpq's message quotes the URL, or the password.
        raise SettingError(MALFORMED) from None
    usual = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)}
    fixed = {"client_encoding": "UTF8", "fallback_application_name": "footprint"}
    parameters: dict[str, Any] = usual | given | fixed
    # With psycopg's own placeholders, a % in a name would be one. Poolers do not keep prepared statements.
    return psycopg.connect(cursor_factory=psycopg.RawCursor, prepare_threshold=None, **parameters)


def _explained(error: psycopg.Error, address: DatabaseTable, writes: bool) -> FootprintError:
    cause = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split()).rstrip(".")
    if isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected):
        return BusyError(f"Another program holds a lock on {address}. Run the command again when it has finished.")
    if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(LOST_CONNECTION):
        return DatabaseConnectionError(f"No connection to {address}: {cause}.")
    return WriteError(f"Cannot write {address}: {cause}.") if writes else ReadError(f"Cannot read {address}: {cause}.")
