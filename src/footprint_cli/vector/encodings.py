"""The encoding of a Shapefile's text, which many do not declare."""

import codecs
import re
from pathlib import Path

import fiona
import pyarrow
import pyogrio

from footprint_cli.errors import FootprintError, SettingError

RAW = "ISO-8859-1"
"""An encoding that gives every byte a character of its own, so that reading loses nothing."""
WINDOWS_LATIN = ("CP1252", "CP1250", "CP1254", "CP1257")
WORD_WITHOUT_ASCII = re.compile(rb"(?<![A-Za-z\x80-\xff])[\xc0-\xff]+(?![A-Za-z\x80-\xff])")
"""Such a word is most likely Cyrillic or Greek."""
REMEDY = "Name the encoding in a .cpg file beside it, such as 1252, or with --encoding if the command has it."


def known_encoding(name: str) -> str:
    """GDAL's name for an encoding that the user gave. GDAL itself would pass over one that it does not know."""
    try:
        usual = codecs.lookup(name).name.upper()
    except LookupError as error:
        raise SettingError(f"'{name}' is no known encoding. Give one such as cp1252 or utf-8.") from error
    return usual.replace("ISO8859", "ISO-8859").replace("EUC_", "EUC-")


def infer_encoding(path: str | Path, source: str, layer: str, fields: tuple[str, ...] | None) -> str | None:
    """The encoding of these fields, or None if GDAL will find the right one. `source` is GDAL's name for `path`."""
    with fiona.open(source, layer=layer, encoding=RAW) as file:
        declared = file.tags(ns="SHAPEFILE")
    if "ENCODING_FROM_CPG" in declared:
        return None
    text = _text_beyond_ascii(source, layer, fields)
    # Other text is hardly ever valid UTF-8, and many writers of UTF-8 leave a code page in the header.
    if _decoded(text, "UTF-8") is not None:
        return "UTF-8"
    in_header = declared.get("ENCODING_FROM_LDID")
    if in_header and in_header != RAW:
        return None
    readings = [_decoded(text, encoding) for encoding in WINDOWS_LATIN]
    is_clear = in_header or (len(set(readings)) == 1 and not WORD_WITHOUT_ASCII.search(text))
    if readings[0] is None or not is_clear:
        raise FootprintError(f"{path} does not say how its text is encoded, and it is not UTF-8. {REMEDY}")
    return WINDOWS_LATIN[0]


def _text_beyond_ascii(source: str, layer: str, fields: tuple[str, ...] | None) -> bytes:
    _, rows = pyogrio.read_arrow(source, layer=layer, encoding=RAW, read_geometry=False)
    texts = set(rows.column_names)
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if values.type == pyarrow.string() and (fields is None or name.lower() in fields or not name.isascii()):
            texts.update(values.unique().drop_null().to_pylist())
    return "\n".join(text for text in texts if not text.isascii()).encode(RAW)


def _decoded(text: bytes, encoding: str) -> str | None:
    try:
        return text.decode(encoding)
    except UnicodeDecodeError:
        return None
