"""Inputs that are named in a text file, as `@FILE`, or on standard input, as `-`."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from footprint_cli.errors import FootprintError, ReadError
from footprint_cli.util.files import is_same_file

MAX_LIST_BYTES = 64 << 20
"""Over half a million names. More than this is imagery, given in a list's place."""


def with_lists_read(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with each list replaced by those in it. A file whose own name starts with @ is no list."""
    found = []
    for name in names:
        if name == "-":
            found += _names_in(sys.stdin.buffer.read(MAX_LIST_BYTES + 1), "Standard input")
        elif name.startswith("@") and not os.path.exists(name):
            found += _read_list(Path(name[1:]).expanduser())
        else:
            found.append(name)
    return tuple(found)


def _read_list(file: Path) -> list[str]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_LIST_BYTES + 1)
    except OSError as error:
        raise ReadError(f"Cannot read the list {file}: {error.strerror}.") from error
    return [_located(name, file) for name in _names_in(content, str(file))]


def _names_in(content: bytes, source: str) -> list[str]:
    if len(content) > MAX_LIST_BYTES:
        raise FootprintError(f"{source} is over {MAX_LIST_BYTES >> 20} MB, so it is no list of names.")
    try:
        # This tells UTF-8 from the UTF-16 that PowerShell writes, and drops a byte order mark.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise FootprintError(f"{source} is not a list of names in UTF-8 or UTF-16. Save it as UTF-8.") from error
    lines = (line.strip() for line in re.split("[\r\n\0\x1a]", text))
    names = [re.sub(r"""^(["'])(.+)\1$""", r"\2", line) for line in lines if line and not line.startswith("#")]
    if not names:
        raise FootprintError(f"{source} lists no names. Give one a line.")
    return names


def _located(name: str, file: Path) -> str:
    """The path of a listed name, which starts in the working folder, as from `find`, or in the list's own."""
    if os.path.exists(name):
        beside = file.parent / name
        if beside.exists() and not is_same_file(name, beside):
            raise FootprintError(f"{file} lists {name}, which is both here and beside the list. Give its full path.")
        return name
    beside = file.parent / name.replace("\\", "/")
    return str(beside) if os.path.exists(beside) else name
