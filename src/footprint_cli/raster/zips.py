"""Files inside zips, under the names that GDAL reads them by. Nothing is unpacked."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath

from footprint_cli.errors import ReadError

_MEMBER = re.compile(r"/vsizip/\{(.+)\}(/.+)?", re.DOTALL)
UNREADABLE = (OSError, zipfile.BadZipFile, zlib.error, KeyError, RuntimeError)
"""RuntimeError is for a password, or a compression that Python lacks."""


def is_zip(name: str) -> bool:
    """Whether the name is a zip's. GDAL opens a zipped GeoPackage or SRTM tile itself, so those do not count."""
    return bool(re.search(r"(?<!\.gpkg)(?<!\.hgt)\.zip(\?[^}]*)?$", name, re.IGNORECASE))


def root_of(archive: str) -> str:
    """GDAL's name for the inside of a zip. With the braces, the zip may be a URL or lie in another."""
    return f"/vsizip/{{{archive}}}"


def outermost(name: str) -> str:
    """The outermost zip that holds a file. Any other name is returned as it is."""
    return outermost(inside[1]) if (inside := _MEMBER.fullmatch(name)) else name


@contextmanager
def _opened(archive: str) -> Iterator[zipfile.ZipFile]:
    with ExitStack() as stack:
        if inside := _MEMBER.fullmatch(archive):
            outer = stack.enter_context(_opened(inside[1]))
            yield stack.enter_context(zipfile.ZipFile(outer.open(members(inside[1])[archive])))
        else:
            yield stack.enter_context(zipfile.ZipFile(archive))


def members(archive: str) -> dict[str, str]:
    """The files in a local zip: GDAL's name for each, and the zip's own."""
    status = Path(outermost(archive)).stat()
    return _members(archive, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4)
def _members(archive: str, _version: object) -> dict[str, str]:
    with _opened(archive) as opened:
        stored = [name for name in opened.namelist() if not name.endswith(("/", "\\"))]
    paths = (PurePosixPath(name.replace("\\", "/")) for name in stored)
    return {f"{root_of(archive)}/{path}": name for path, name in zip(paths, stored, strict=True)}


def is_local_file(name: str) -> bool:
    """Whether it is a file on disk, or in a zip there."""
    try:
        return name in members(inside[1]) if (inside := _MEMBER.fullmatch(name)) else Path(name).is_file()
    except UNREADABLE:
        return False


def read_local_file(name: str) -> bytes:
    if not (inside := _MEMBER.fullmatch(name)):
        return Path(name).read_bytes()
    try:
        with _opened(inside[1]) as opened:
            return opened.read(members(inside[1])[name])
    except UNREADABLE as error:
        raise ReadError(f"Cannot read {name}: {error}.") from error
