"""Bytes that wait on disk, so that memory does not grow with their number."""

import sqlite3
import threading
import weakref
from typing import Any

from footprint_cli.errors import FootprintError

MEMORY_KIB = 16_000


class SpillStore:
    """Byte strings under integer keys, which threads may share.

    It is a temporary SQLite database, which stays in memory while it is small, reuses its room and leaves no file.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            f"PRAGMA cache_size = -{MEMORY_KIB}; PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF;"
            "CREATE TABLE items (value BLOB)"
        )

    def _execute(self, statement: str, value: object) -> Any:
        try:
            with self._lock:
                cursor = self._database.execute(statement, [value])
                return cursor.fetchone() or cursor.lastrowid
        except sqlite3.Error as error:
            raise FootprintError(f"Cannot use a temporary file: {error}. TMPDIR names its folder.") from error

    def put(self, value: bytes) -> int:
        return self._execute("INSERT INTO items VALUES (?)", value)

    def get(self, key: int) -> bytes:
        return self._execute("SELECT value FROM items WHERE rowid = ?", key)[0]

    def remove(self, key: int) -> None:
        self._execute("DELETE FROM items WHERE rowid = ?", key)
