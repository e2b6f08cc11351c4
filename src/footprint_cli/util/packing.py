"""Arrays as compressed bytes, for work files and other machines."""

from collections.abc import Iterable

import msgspec
import numpy as np
import zstandard


def pack(arrays: Iterable[np.ndarray]) -> bytes:
    """Serialise and compress arrays, with a checksum."""
    parts = [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
    return zstandard.ZstdCompressor(1, write_checksum=True).compress(msgspec.msgpack.encode(parts))


def unpack(packed: bytes) -> list[np.ndarray]:
    """The arrays that `pack` was given, as read-only views."""
    parts = msgspec.msgpack.decode(zstandard.decompress(packed))
    return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in parts]
