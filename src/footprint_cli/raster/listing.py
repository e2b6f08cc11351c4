"""From the names that a user gives to the rasters that they stand for: those in folders, zips and buckets."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from footprint_cli.errors import FootprintError, ReadError, require, without_secrets
from footprint_cli.raster import zips
from footprint_cli.raster.file import RASTER_SUFFIXES
from footprint_cli.raster.remote import is_remote
from footprint_cli.util.http_settings import http_settings

log = logging.getLogger(__name__)

OTHER_RASTER_SUFFIXES = (".ecw", ".sid", ".ntf", ".nitf", ".j2k", ".bil", ".bsq", ".bip", ".webp", ".bmp", ".gtiff")
"""In a folder, these are named and not read."""
MAX_ZIP_DEPTH = 3
Inputs = str | Path | Sequence[str | Path]
_BUCKET_FOLDER = re.compile(r"(s3://|/vsi(s3|gs|az)/).+/")


def raster_paths(inputs: Inputs, suffixes: tuple[str, ...] = RASTER_SUFFIXES) -> list[str]:
    """Files and URLs as they are, and the rasters in each folder and zip."""
    paths = []
    for name in map(str, [inputs] if isinstance(inputs, str | Path) else inputs):
        if os.path.isdir(name):
            paths += _rasters_among(_files_under(name), f"The folder {name}", suffixes)
        elif _BUCKET_FOLDER.fullmatch(name):
            paths += _rasters_among(_remote_files(_as_gdal_path(name)), f"The folder {name}", suffixes)
        elif zips.is_zip(name) and not name.startswith(("/vsizip/", "zip:", "zip+")):
            paths += _rasters_among([name], f"The zip {name}", suffixes)
        else:
            paths.append(name)
    require(paths, "Name at least one image.")
    return sorted(set(paths))


def _is_hidden(name: str) -> bool:
    """Whether a file or a folder is passed over, as a run's work folder is too."""
    return (name.startswith(".") and name != "..") or name.endswith(".work")


def _files_under(folder: str) -> Iterator[str]:
    """The files in a folder and its subfolders, linked ones included, but not the hidden ones."""

    def fail(error: OSError) -> None:
        raise FootprintError(f"Cannot list {error.filename}: {error.strerror}.") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        yield from (str(Path(parent, name)) for name in names if not _is_hidden(name))


def _visible(names: Iterable[str], root: str) -> Iterator[str]:
    """The files among the names, which start with `root`, that are not hidden and lie in no hidden folder."""
    files = (name for name in names if not name.endswith("/"))
    return (name for name in files if not any(map(_is_hidden, name.removeprefix(root).split("/"))))


def _as_gdal_path(name: str) -> str:
    return re.sub("^s3://", "/vsis3/", re.sub("^(?=https?://)", "/vsicurl/", name))


def _remote_files(folder: str) -> Iterable[str]:
    # rasterio cannot list. pyogrio takes 0.4 s to load, and has a GDAL of its own.
    import pyogrio

    pyogrio.set_gdal_config_options(http_settings(pyogrio.get_gdal_config_option))
    try:
        # GDAL's warnings quote URLs whole.
        with warnings.catch_warnings(action="ignore"):
            return _visible(pyogrio.vsi_listtree(folder), folder)
    except NotADirectoryError:
        # To GDAL, a zip of one file is that file.
        return [folder]
    except FileNotFoundError:
        raise ReadError(f"Cannot list {zips.outermost(folder)}. Check its name, and the credentials for it.") from None


def _unzipped(names: Iterable[str], depth: int = 0) -> Iterator[str]:
    """The names, with each zip replaced by its files. A damaged one stays, to fail as any unreadable sheet does."""
    for name in names:
        if not zips.is_zip(name):
            yield name
        elif depth == MAX_ZIP_DEPTH:
            raise FootprintError(f"{zips.outermost(name)} has zips over {MAX_ZIP_DEPTH} deep. Unpack it.")
        elif is_remote(zips.outermost(name)):
            yield from _unzipped(_remote_files(zips.root_of(_as_gdal_path(name))), depth + 1)
        else:
            try:
                inside = zips.members(name)
            except zips.UNREADABLE:
                yield name
            else:
                yield from _unzipped(_visible(inside, zips.root_of(name)), depth + 1)


def _rasters_among(names: Iterable[str], place: str, suffixes: tuple[str, ...]) -> list[str]:
    found, others = [], []
    for name in _unzipped(names):
        suffix = PurePosixPath(name).suffix.lower()
        is_beyond_laspy = suffix in (".las", ".laz") and name.startswith("/vsi")
        if suffix in OTHER_RASTER_SUFFIXES or (is_beyond_laspy and suffix in suffixes):
            others.append(name)
        elif suffix in (*suffixes, ".zip") or name.endswith("}"):
            found.append(name)
    if others:
        log.warning(
            "Left out %s and any others in that format, %d in all. "
            "Name such files themselves, unzipped, or convert them.",
            *(without_secrets(min(others)), len(others)),
        )
    if not found:
        raise FootprintError(f"{place} holds no {'rasters or points' if '.las' in suffixes else 'rasters'}.")
    return found
