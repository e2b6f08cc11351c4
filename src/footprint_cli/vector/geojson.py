"""Properties added to the features of a GeoJSON file, with every other byte left alone."""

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


def copy_with_fields(source: Path, draft: Path, fields: dict[str, np.ndarray]) -> None:
    """Copy a file with numbers for each feature, in place of any properties of those names."""
    # Latin-1 gives every byte back as it was, and JSON's own signs are all ASCII.
    text = source.read_bytes().decode("latin-1")
    done = 0
    try:
        rows = zip(_feature_starts(text), *(values.tolist() for values in fields.values()), strict=True)
        edits = [edit for start, *row in rows for edit in _edits(text, start, dict(zip(fields, row, strict=True)))]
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


def _edits(text: str, feature: int, values: dict[str, float]) -> list[tuple[Span, str]]:
    """The pieces of text to replace in a feature, in order, and what replaces each."""
    members = {
        name: f"{json.dumps(name)}: {json.dumps(value if math.isfinite(value) else None)}"
        for name, value in values.items()
    }
    if (span := _members(text, feature).get("properties")) is None:
        return [((feature + 1, feature + 1), f'"properties": {{{", ".join(members.values())}}}, ')]
    properties = _members(text, span[0]) if text[span[0]] == "{" else {}
    if not properties:
        return [(span, f"{{{', '.join(members.values())}}}")]
    edits = []
    for key, old in properties.items():
        if key.lower() in members:
            key_start = text.rindex('"', 0, text.rindex('"', 0, old[0]))
            edits.append(((key_start, old[1]), members.pop(key.lower())))
    end = max(end for _, end in properties.values())
    return [*sorted(edits), ((end, end), "".join(f", {member}" for member in members.values()))]
