"""The finished blocks of a run, kept so that a stopped run can go on."""

import hashlib
import logging
import sqlite3
from pathlib import Path
from typing import Any, Self

import msgspec

from footprint_cli.errors import FootprintError, WriteError
from footprint_cli.pipeline.blocks import Block

log = logging.getLogger(__name__)

BLOCKS_FORMAT = 2
# An exclusive lock lets the write-ahead log do without shared memory, which network file systems lack.
SCHEMA = (
    "PRAGMA locking_mode = EXCLUSIVE",
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    "CREATE TABLE IF NOT EXISTS blocks (number INTEGER PRIMARY KEY, digest BLOB, stamp TEXT, block BLOB)",
)


def _short_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class BlockCheckpoints:
    """Each layer and set of settings has a file of its own, so work is never mixed and a mistyped option loses none.

    `stamp` changes whenever an input file does, and is None where that cannot be told. A block with another stamp
    counts only once its pixels prove to be the same.
    """

    def __init__(self, folder: Path, layer: str, settings: object, stamp: str | None) -> None:
        self._folder, self._layer, self._stamp = folder, _short_digest(layer.encode()), stamp
        key = _short_digest(msgspec.json.encode([BLOCKS_FORMAT, settings]))
        self._path = folder / f"{self._layer}-{key}.blocks"
        if not self._path.exists() and any(folder.glob(f"{self._layer}-*.blocks")):
            log.info("The unfinished work in %s is for other imagery, model or settings. Starting anew.", folder)
        self._database = sqlite3.connect(self._path, isolation_level=None)
        for statement in SCHEMA:
            self._execute(statement)
        self._count, changed = self._execute("SELECT count(*), total(stamp IS NOT ?) FROM blocks", stamp or "")
        if self._count:
            check = " The imagery may have changed, so their pixels are compared first." if changed else ""
            log.info("Resuming after %s finished blocks.%s", f"{self._count:,}", check)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._database.close()
        if failure and self._count:
            log.info("The finished blocks are kept in %s. Run the same command to go on.", self._folder)
        else:
            for file in self._folder.glob(f"{self._path.name if failure else self._layer}*"):
                file.unlink()

    def _execute(self, statement: str, *values: object) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.OperationalError as error:
            raise WriteError(f"Cannot write in {self._folder}. Is the disk full? {error}") from error
        except sqlite3.DatabaseError as error:
            raise FootprintError(f"The work in {self._folder} is damaged. Delete that folder to start anew.") from error

    def find(self, index: int) -> tuple[bytes | None, bool]:
        """The digest of a finished block's input, and whether that input is surely unchanged."""
        return self._execute("SELECT digest, stamp = ? FROM blocks WHERE number = ?", self._stamp, index) or (
            None,
            False,
        )

    def load(self, index: int) -> Block:
        self._execute("UPDATE blocks SET stamp = ?1 WHERE number = ?2 AND stamp IS NOT ?1", self._stamp, index)
        return msgspec.msgpack.decode(self._execute("SELECT block FROM blocks WHERE number = ?", index)[0], type=Block)

    def store(self, index: int, block: Block) -> None:
        self._execute(
            "REPLACE INTO blocks VALUES (?, ?, ?, ?)", index, block.digest, self._stamp, msgspec.msgpack.encode(block)
        )
        self._count += 1
