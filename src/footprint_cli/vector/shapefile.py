"""A Shapefile's several files, and fields added to its table with every other byte left alone."""

import math
import struct
from pathlib import Path

import numpy as np

from footprint_cli.errors import FootprintError, ReadError

PARTS = (".shp", ".dbf", ".shx", ".prj", ".cpg")
INDEXES = (".qix", ".sbn", ".sbx", ".qpj")
DBF_SIZES = struct.Struct("<4xIHH")
DESCRIPTOR = struct.Struct("<11sc4xBB14x")
"""A field's name, type, width and decimals."""
WIDTH, DECIMALS = 12, 3
MAX_FIELDS, MAX_ROW_BYTES = 255, 65_535


def existing_parts(path: Path, suffixes: tuple[str, ...] = PARTS) -> list[Path]:
    """A Shapefile's files that exist. Like GDAL, it tries each suffix in lower case and then in upper."""
    names = (path.with_suffix(case) for suffix in suffixes for case in (suffix, suffix.upper()))
    return [name for name in names if name.exists()]


def check_complete(path: Path) -> None:
    """Refuse a Shapefile that is cut short, which GDAL reads as if its last features were empty or absent."""
    needed = {}
    for index in existing_parts(path, (".shx",))[:1]:
        offsets, lengths = np.frombuffer(index.read_bytes()[100:], ">u4").reshape(-1, 2).T.astype(np.int64)
        needed[path] = 2 * (offsets + lengths).max(initial=0) + 8
    for dbf in existing_parts(path, (".dbf",))[:1]:
        with dbf.open("rb") as file:
            count, header_size, row_size = DBF_SIZES.unpack_from(file.read(32))
        needed[dbf] = header_size + count * row_size
    for part, size in needed.items():
        if part.stat().st_size < size:
            raise ReadError(f"{part} is cut short.")


def copy_with_fields(dbf: Path, draft: Path, rows: np.ndarray, fields: dict[str, np.ndarray]) -> None:
    """Copy a .dbf file with last fields of numbers, in place of any of those names. Other rows get null."""
    data = dbf.read_bytes()
    count, header_size, row_size = DBF_SIZES.unpack_from(data)
    end = header_size + count * row_size
    if len(rows) and rows.max() >= count:
        raise FootprintError(f"{dbf} has fewer rows than there are shapes.")
    # A row starts with the byte that marks it as deleted.
    descriptors = []
    kept_bytes = [0]
    position = 32
    offset = 1
    while position + DESCRIPTOR.size <= header_size and data[position] != 0x0D:
        field, _, width, _ = DESCRIPTOR.unpack_from(data, position)
        if field.split(b"\0")[0].strip().lower() not in map(str.encode, fields):
            descriptors.append(data[position : position + DESCRIPTOR.size])
            kept_bytes += range(offset, offset + width)
        position += DESCRIPTOR.size
        offset += width
    descriptors += [DESCRIPTOR.pack(name.encode(), b"N", WIDTH, DECIMALS) for name in fields]
    added_bytes = WIDTH * len(fields)
    if offset != row_size or len(descriptors) > MAX_FIELDS or len(kept_bytes) + added_bytes > MAX_ROW_BYTES:
        raise FootprintError(f"{dbf} cannot take another field. Write a .gpkg.")

    cells = np.full((count, len(fields)), b" " * WIDTH)
    for column, values in enumerate(fields.values()):
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            if math.isfinite(value):
                cells[row, column] = f"{value:{WIDTH}.{DECIMALS}f}"
    old = np.frombuffer(data, np.uint8, count * row_size, header_size).reshape(count, row_size)
    new = np.hstack([old[:, kept_bytes], cells.view(np.uint8).reshape(count, added_bytes)])
    header = bytearray(data[:32] + b"".join(descriptors) + data[position:header_size])
    struct.pack_into("<HH", header, 8, len(header), new.shape[1])
    with draft.open("wb") as file:
        file.writelines([header, new.tobytes(), data[end:]])
