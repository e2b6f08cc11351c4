"""A property added to the features of a GeoJSON file, with every other byte left alone."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from footprint_cli.errors import FootprintError

BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")
_decode = json.JSONDecoder(strict=False).raw_decode

Span = tuple[int, int]


def copy_with_field(source: Path, draft: Path, name: str, values: np.ndarray) -> None:
    """Copy a file with a number for each feature, in place of any property of that name."""
    # Latin-1 gives every byte back as it was, and JSON's own signs are all ASCII.
    text = source.read_bytes().decode("latin-1")
    done = 0
    try:
        features = _feature_starts(text)
        edits = [_edit(text, start, name, value) for start, value in zip(features, values.tolist(), strict=True)]
    except (ValueError, LookupError, RecursionError) as error:
        raise FootprintError(f"{source} is no plain collection of features. Write a .gpkg.") from error
    with draft.open("w", encoding="latin-1", newline="") as file:
        for (start, end), replacement in edits:
            file.writelines([text[done:start], replacement])
            done = end
        file.write(text[done:])


def _feature_starts(text: str) -> list[int]:
    root = text.index("{")
    members = _members(text, root)
    if "features" in members:
        return [start for start, _ in _items(text, members["features"][0])]
    return [root] if "geometry" in members else []


def _items(text: str, opening: int) -> Iterator[Span]:
    """The values of the array that opens here, or the keys and values of the object."""
    end = opening + 1
    while True:
        gap = BETWEEN_VALUES.match(text, end)
        assert gap
        if text[gap.end()] in "]}":
            return
        _, end = _decode(text, gap.end())
        yield gap.end(), end


def _members(text: str, opening: int) -> dict[str, Span]:
    if text[opening] != "{":
        raise ValueError("An object was expected.")
    items = list(_items(text, opening))
    return {_decode(text, key[0])[0]: value for key, value in zip(items[::2], items[1::2], strict=True)}


def _edit(text: str, feature: int, name: str, value: float) -> tuple[Span, str]:
    """The text to replace in a feature, and what replaces it."""
    number = json.dumps(value if math.isfinite(value) else None)
    member = f"{json.dumps(name)}: {number}"
    if (span := _members(text, feature).get("properties")) is None:
        return (feature + 1, feature + 1), f'"properties": {{{member}}}, '
    properties = _members(text, span[0]) if text[span[0]] == "{" else {}
    if not properties:
        return span, f"{{{member}}}"
    for key, old in properties.items():
        if key.lower() == name:
            key_start = text.rindex('"', 0, text.rindex('"', 0, old[0]))
            return (key_start, old[1]), member
    end = max(end for _, end in properties.values())
    return (end, end), f", {member}"
