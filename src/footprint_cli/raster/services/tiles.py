"""The tiles of one level: each fetched once, a few at a time."""

import hashlib
import io
import threading
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import OutageError, ReadError
from footprint_cli.raster import fill
from footprint_cli.raster.salvage import lose_or_raise
from footprint_cli.raster.services.client import Client, RequestError
from footprint_cli.raster.services.pyramid import Level
from footprint_cli.util.spill_store import SpillStore

CONNECTIONS = 4
MAX_KEPT_BYTES = 2 << 30
MAX_KEPT_TILES = 50_000
"""The latest tiles are kept, up to both limits. They hold a row of blocks some 100 km long."""
PLACEHOLDER_REPEATS = 4
"""So many tiles that are all one picture say "no imagery here"."""


class Answer(NamedTuple):
    key: int | None = None
    """Where the picture is stored. None if there is none."""
    size: int = 0
    failure: str = ""


def _decoded(content: bytes) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP", "TIFF", "GIF"))
        if image.mode.startswith(("I", "F")):
            raise RequestError("its tiles hold measurements, not colours")
        return image.convert("RGBA")
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("the answer is not a whole picture") from None


def _if_imagery(content: bytes) -> bytes | None:
    """The tile as it was sent, or None for what servers send beyond their imagery: nothing, clear, black or white."""
    if not content:
        return None
    *colours, opacity = np.moveaxis(np.asarray(_decoded(content)), -1, 0)
    bands = np.stack(colours)
    is_blank = not opacity.any() or fill.is_black(bands).all() or fill.is_white(bands).all()
    return None if is_blank else content


class TileReader:
    """Reads windows of a level, for several threads. Each process keeps its own tiles, in a temporary file."""

    def __init__(self, name: str, level: Level, client: Client, witness: Window | None = None) -> None:
        """`witness` is a tile that is known to exist. It tells a gap in the imagery from a service that is down."""
        self.name, self.level, self._client, self._witness = name, level, client, witness
        self._pool = ThreadPoolExecutor(CONNECTIONS)
        self._store = SpillStore()
        self._answers: OrderedDict[Window, Future[Answer]] = OrderedDict()
        self._kept_bytes = 0
        self._lock, self._checking = threading.Lock(), threading.Lock()
        self._is_in_doubt = False
        self._outage = ""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TileReader, (self.name, self.level, self._client, self._witness)

    def cancel(self) -> None:
        """Drop the requests that have not started."""
        with self._lock:
            self._answers = OrderedDict(item for item in self._answers.items() if not item[1].cancel())

    def find_imagery(self, tiles: list[Window]) -> bytes | None:
        """Try the tiles until some prove to be imagery, and return a digest of the first. Call this before `read`."""
        found: list[bytes] = []
        failures = []
        for first in range(0, len(tiles), CONNECTIONS):
            for tile, answer in self._answered(tiles[first : first + CONNECTIONS]):
                if answer.failure:
                    failures.append(answer.failure)
                elif answer.key is not None:
                    self._witness = self._witness or tile
                    found.append(hashlib.sha256(self._store.get(answer.key)).digest())
            if len(set(found)) > 1:
                return found[0]
            if len(failures) >= CONNECTIONS:
                break
        if failures and not found:
            raise ReadError(f"Cannot read {self.name}: {failures[0]}.")
        return found[0] if 0 < len(found) < PLACEHOLDER_REPEATS else None

    def read(self, window: Window) -> Tile:
        """Any window of the level. A tile that fails raises ReadError, or is lost under --skip-errors."""
        rgba = np.zeros((*window.shape, 4), np.uint8)
        for tile, answer in self._answered(self.level.tiles_under(window)):
            if answer.failure:
                place = self.level.grid.cropped(tile)
                x, y = place.outline().centroid.coords[0]
                error = ReadError(f"Cannot read {self.name} near ({x:.8g}, {y:.8g}): {answer.failure}.")
                lose_or_raise(error, self.name, place)
            elif answer.key is not None:
                # A service for sharp screens has more pixels in each tile.
                image = _decoded(self._store.get(answer.key)).resize(tile.shape[::-1], Image.Resampling.BOX)
                rgba[(tile & window).within(window)] = np.asarray(image)[(tile & window).within(tile)]
        self._check_service()
        return Tile(rgba[..., :3], rgba[..., 3] > 0)

    def _answered(self, tiles: list[Window]) -> Iterator[tuple[Window, Answer]]:
        with self._lock:
            for tile in tiles:
                if tile not in self._answers:
                    self._answers[tile] = self._pool.submit(self._fetch, tile)
                self._answers.move_to_end(tile)
            futures = [self._answers[tile] for tile in tiles]
            self._forget_oldest()
        return zip(tiles, map(Future.result, futures), strict=True)

    def _forget_oldest(self) -> None:
        while self._kept_bytes > MAX_KEPT_BYTES or len(self._answers) > MAX_KEPT_TILES:
            tile, oldest = next(iter(self._answers.items()))
            if not oldest.done():
                return
            del self._answers[tile]
            if (key := oldest.result().key) is not None:
                self._store.remove(key)
                self._kept_bytes -= oldest.result().size

    def _fetch(self, tile: Window) -> Answer:
        if self._outage:
            raise OutageError(self._outage)
        try:
            content = self._client.get(self.level.url_of(tile), _if_imagery)
        except RequestError as error:
            self._is_in_doubt = True
            self._check_service()
            return Answer(failure=str(error))
        if content is None:
            self._is_in_doubt = True
            return Answer()
        with self._lock:
            self._kept_bytes += len(content)
        return Answer(self._store.put(content), len(content))

    def _check_service(self) -> None:
        """After a tile that failed or was missing, raise OutageError unless the witness is still served."""
        with self._checking:
            if self._is_in_doubt and self._witness and not self._outage:
                self._is_in_doubt = False
                if fault := self._fault_at(self.level.url_of(self._witness)):
                    self._outage = f"{self.name} has stopped serving its tiles: {fault}."
        if self._outage:
            raise OutageError(self._outage)

    def _fault_at(self, url: str) -> str | None:
        try:
            if self._client.offers_image(url) or self._client.get(url, _if_imagery) is not None:
                return None
        except RequestError as error:
            return str(error)
        return "one that it sent before is now missing"
