"""The fields that tell a register's buildings apart."""

import re

import pyarrow
import pyarrow.compute

from footprint_cli.errors import FootprintError
from footprint_cli.vector.table import Table

NUMBERED = re.compile(r"(.*?)(\d+)", re.DOTALL)


def _can_identify(values: pyarrow.Array) -> bool:
    kinds = (pyarrow.types.is_integer, pyarrow.types.is_string, pyarrow.types.is_large_string)
    return any(is_kind(values.type) for is_kind in kinds)


def repeats(values: pyarrow.Array) -> int:
    return len(values) - values.null_count - pyarrow.compute.count_distinct(values).as_py()


def distinguishing_fields(table: Table) -> list[str]:
    """Those of whole numbers or text in which no value occurs twice."""
    return [name for name, values in table.columns.items() if _can_identify(values) and not repeats(values)]


def id_fields(table: Table) -> list[str]:
    """The distinguishing fields whose names end in `id`."""
    return [name for name in distinguishing_fields(table) if name.lower().endswith("id")]


def numbered(name: str, values: pyarrow.Array, used: pyarrow.Array, first_added: int) -> pyarrow.Array:
    """Give each added row without an id the next one after the highest that is or was `used`."""
    if not _can_identify(values):
        raise FootprintError(f"The field '{name}' holds neither whole numbers nor text, so it cannot be numbered.")
    ids = values.to_pylist()
    empty = [row for row, value in enumerate(ids) if row >= first_added and value in (None, "")]
    known = [value for value in [*used.to_pylist(), *ids] if value not in (None, "")]
    if pyarrow.types.is_integer(values.type):
        first = max(known, default=0) + 1
        fresh: list[object] = list(range(first, first + len(empty)))
    else:
        fresh = list(_next_texts(name, known, len(empty))) if empty else []
    for row, value in zip(empty, fresh, strict=True):
        ids[row] = value
    try:
        return pyarrow.array(ids, values.type)
    except (pyarrow.ArrowInvalid, OverflowError) as error:
        raise FootprintError(f"The next numbers are too large for the field '{name}'.") from error


def _next_texts(name: str, known: list[str], count: int) -> list[str]:
    matches = [match for text in known if (match := NUMBERED.fullmatch(text))]
    if len(matches) < len(known) or len({match[1] for match in matches}) != 1:
        raise FootprintError(
            f"The values of '{name}' are not one prefix and a number, so new ones cannot be made up. "
            "Fill them in among the changes, or leave out --id-field."
        )
    prefix, highest = max(matches, key=lambda match: int(match[2])).groups()
    return [f"{prefix}{int(highest) + 1 + step:0{len(highest)}}" for step in range(count)]
