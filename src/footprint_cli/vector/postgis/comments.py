"""A layer's record, as a line in a comment: its description on the table, and its coverage on the geometry column.

Comments follow a table through a rename, a dump and a drop. The other lines are the user's, and stay.
"""

import logging

from psycopg import sql

from footprint_cli.vector.coverage import ITEM
from footprint_cli.vector.postgis.catalog import Relation
from footprint_cli.vector.postgis.connection import Database, quoted

log = logging.getLogger(__name__)

PREFIX = "footprint: "


def _comments(relation: Relation) -> dict[str, tuple[str, str]]:
    """For each item of metadata, what has the comment, in SQL, and that comment."""
    geometry = relation.geometry
    return {
        "DESCRIPTION": (f"TABLE {relation.sql}", relation.comment),
        ITEM: (f"COLUMN {relation.sql}.{quoted(geometry.name)}", geometry.comment),
    }


def read_record(relation: Relation) -> dict[str, str]:
    return {
        item: line.removeprefix(PREFIX)
        for item, (_, comment) in _comments(relation).items()
        for line in comment.split("\n")
        if line.startswith(PREFIX)
    }


def write_record(database: Database, relation: Relation, metadata: dict[str, str]) -> None:
    if not relation.is_own:
        if ITEM in metadata:
            log.info("Only the owner of %s can record the examined ground, so it is left out.", relation.address)
        return
    for item, (subject, comment) in _comments(relation).items():
        lines = [line for line in comment.split("\n") if not line.startswith(PREFIX)] if comment else []
        if text := metadata.get(item):
            lines.append(PREFIX + text.replace("\n", " "))
        literal = sql.quote("\n".join(lines), database)
        database.execute(f"COMMENT ON {subject} IS {literal}")
