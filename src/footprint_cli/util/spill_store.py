"""Bytes that wait on disk, so that memory does not grow with their number."""

import json
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from footprint_cli.errors import WriteError

MEMORY_KIB = 16_000


def _private_file(folder: Path | None) -> str:
    """A new file that only this user may write. Without a folder, the empty name makes SQLite use its own."""
    if not folder:
        return ""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        return file.name


class SpillStore:
    """Byte strings under integer keys, which threads may share.

    It is a temporary SQLite database, which stays in memory while it is small and reuses its room. It leaves no file,
    unless it is given a `folder`, whose owner must remove that.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._database = sqlite3.connect(_private_file(folder), isolation_level=None, check_same_thread=False)
        self.close = weakref.finalize(self, self._database.close)
        with self._turn() as database:
            # The transaction is never committed, so a page is written only when the cache is full.
            database.executescript(
                f"PRAGMA cache_size = -{MEMORY_KIB}; PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF;"
                "BEGIN; CREATE TABLE items (value BLOB)"
            )

    @contextmanager
    def _turn(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._database
        except sqlite3.Error as error:
            if self._folder:
                raise WriteError(f"Cannot write in {self._folder}. Is the disk full? {error}") from error
            raise WriteError(f"Cannot use a temporary file: {error}. TMPDIR names its folder.") from error

    def put(self, value: bytes) -> int:
        return self.put_many([value])[0]

    def put_many(self, values: list[bytes]) -> range:
        with self._turn() as database:
            database.executemany("INSERT INTO items VALUES (?)", zip(values))
            (last,) = database.execute("SELECT last_insert_rowid()").fetchone()
        return range(last + 1 - len(values), last + 1)

    def get(self, key: int) -> bytes:
        return self.get_many([key])[0]

    def get_many(self, keys: list[int]) -> list[bytes]:
        # A cross join keeps the order of its left side.
        query = "SELECT items.value FROM json_each(?) AS keys CROSS JOIN items ON items.rowid = keys.value"
        with self._turn() as database:
            return [value for (value,) in database.execute(query, [json.dumps(keys)])]

    def remove(self, key: int) -> None:
        with self._turn() as database:
            database.execute("DELETE FROM items WHERE rowid = ?", [key])
