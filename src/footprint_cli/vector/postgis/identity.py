"""Whether two addresses lead to the same rows, under whatever host names, users and search paths."""

from footprint_cli.core.database import DatabaseTable
from footprint_cli.vector.postgis.catalog import as_sql
from footprint_cli.vector.postgis.connection import transaction

# The instant at which a server started tells it from others, and any user may ask for it.
SOURCES = """
    WITH RECURSIVE sources (oid) AS (
        SELECT to_regclass($1)::oid
        UNION SELECT refobjid FROM sources JOIN pg_rewrite rule ON ev_class = sources.oid AND ev_type = '1'
        JOIN pg_depend ON objid = rule.oid AND classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass)
    SELECT extract(epoch FROM pg_postmaster_start_time()), current_database(), oid FROM sources
    WHERE oid IS NOT NULL ORDER BY oid <> to_regclass($1)"""


def _sources(address: DatabaseTable) -> list[tuple]:
    """The relation's identity and, for a view, then those of all that it selects from. Empty if there is none."""
    if not address.table:
        return []
    with transaction(address, writes=False) as database:
        return database.execute(SOURCES, [as_sql(address)]).fetchall()


def is_same_table(first: DatabaseTable, second: DatabaseTable) -> bool:
    own = _sources(first)[:1]
    return bool(own) and own == _sources(second)[:1]


def draws_on(source: DatabaseTable, table: DatabaseTable) -> bool:
    """Whether the source is that table, or a view of it."""
    own = _sources(table)[:1]
    return bool(own) and own[0] in _sources(source)
