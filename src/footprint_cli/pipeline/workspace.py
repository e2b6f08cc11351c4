"""The folder beside an output that one run at a time works in."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from footprint_cli.errors import FootprintError

DRAFTS = "drafts"


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """The system frees the lock when its holder dies. The folder goes unless something was left in it."""
    folder = output.with_name(f"{output.name}.work")
    try:
        folder.mkdir(exist_ok=True)
        lock = sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise FootprintError(f"Another run is writing {output}. Wait for it, or choose another output.") from error
        raise FootprintError(f"Cannot write in {output.parent}: {getattr(error, 'strerror', error)}.") from error
    try:
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        (folder / DRAFTS).mkdir()
        yield folder
    finally:
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        # Removed while it is still held, so that no other run can hold a lock that then vanishes.
        with suppress(OSError):
            (folder / "lock").unlink()
        lock.close()
        with suppress(OSError):
            folder.rmdir()
