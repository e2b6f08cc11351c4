"""Arrays as compressed bytes, for work files and other machines."""

from collections.abc import Iterable

import msgspec
import numpy as np
import zstandard


def pack(arrays: Iterable[np.ndarray]) -> bytes:
    parts = [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
    return zstandard.ZstdCompressor(1, write_checksum=True).compress(msgspec.msgpack.encode(parts))


def unpack(packed: bytes) -> list[np.ndarray]:
    """They are read-only."""
    parts = msgspec.msgpack.decode(zstandard.decompress(packed))
    return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in parts]
