"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from footprint_cli.errors import FootprintError


def absolute(name: str | Path) -> str:
    """What is not a local file, such as a URL, stays as it is."""
    # Path.exists raises on a long URL.
    return str(Path(name).absolute() if os.path.exists(name) else name)  # noqa: PTH110


def check_output(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise FootprintError(f"The folder {path.parent} does not exist. Create it, or choose another output.")
    if path.is_dir():
        raise FootprintError(f"{path} is a folder. Name a file as the output.")
    if path.exists() and not overwrite:
        raise FootprintError(f"{path} exists. Pass --overwrite to replace it.")


@contextmanager
def staged(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a stand-in for `path`. On success it takes that place, along with any files written beside it."""
    try:
        staging = tempfile.TemporaryDirectory(prefix=".footprint-", dir=drafts or path.parent)
    except OSError as error:
        raise FootprintError(f"Cannot write in {path.parent}: {error.strerror}.") from error
    with staging as folder:
        yield Path(folder) / path.name
        for written in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            shutil.move(written, path.parent / written.name)


@cache
def source_digest(*sources: Path) -> str:
    """Of Python files, and folders of them. It names what was derived from that code."""
    files = (file for source in sources for file in (sorted(source.glob("*.py")) if source.is_dir() else [source]))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"
