"""The fields that tell a register's buildings apart."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

import pyarrow
import pyarrow.compute

from footprint_cli.errors import FootprintError
from footprint_cli.register.stores import StoredTable

NUMBERED = re.compile(r"(.*?)(\d+)", re.DOTALL)


def _can_identify(values: pyarrow.Array) -> bool:
    kinds = (pyarrow.types.is_integer, pyarrow.types.is_string, pyarrow.types.is_large_string)
    return any(is_kind(values.type) for is_kind in kinds)


def repeats(values: pyarrow.Array | pyarrow.ChunkedArray) -> bool:
    return len(values) - values.null_count > pyarrow.compute.count_distinct(values).as_py()


def is_distinguishing(table: StoredTable, field: str) -> bool:
    """Whether a field holds whole numbers or text, in which no value occurs twice."""
    return _can_identify(table.head.columns[field]) and not repeats(table.column(field))


def id_fields(table: StoredTable) -> list[str]:
    """The distinguishing fields whose names end in `id`."""
    return [name for name in table.head.columns if name.lower().endswith("id") and is_distinguishing(table, name)]


def numbered(name: str, added: pyarrow.Array, used: pyarrow.ChunkedArray) -> pyarrow.Array:
    """Give each added row without an id the next one after the highest that is or was `used`."""
    if not _can_identify(added):
        raise FootprintError(f"The field '{name}' holds neither whole numbers nor text, so it cannot be numbered.")
    known = (value for values in (*used.chunks, added) for value in values.to_pylist() if value not in (None, ""))
    fresh = count(max(known, default=0) + 1) if pyarrow.types.is_integer(added.type) else _next_texts(name, known)
    try:
        return pyarrow.array([next(fresh) if value in (None, "") else value for value in added.to_pylist()], added.type)
    except (pyarrow.ArrowInvalid, OverflowError) as error:
        raise FootprintError(f"The next numbers are too large for the field '{name}'.") from error


def _next_texts(name: str, known: Iterable[str]) -> Iterator[str]:
    prefixes, highest = set(), ""
    for text in known:
        match = NUMBERED.fullmatch(text)
        prefixes.add(match and match[1])
        if match and int(match[2]) > int(highest or -1):
            highest = match[2]
    if len(prefixes) != 1 or None in prefixes:
        raise FootprintError(
            f"The values of '{name}' are not one prefix and a number, so new ones cannot be made up. "
            "Fill them in among the changes, or leave out --id-field."
        )
    (prefix,) = prefixes
    for number in count(int(highest) + 1):
        yield f"{prefix}{number:0{len(highest)}}"
