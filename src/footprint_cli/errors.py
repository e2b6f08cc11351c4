"""The failures that a user can mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class FootprintError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class SettingError(FootprintError, ValueError):
    """An option or a recipe holds a value that cannot work."""


class ReadError(FootprintError):
    """A raster, or a part of it, is missing or damaged."""


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional library."""
    try:
        yield
    except ImportError as error:
        raise FootprintError(
            f'{purpose} needs {error.name}. Install it with: pip install "footprint-cli[{name}]"'
        ) from error


def require(condition: object, message: str) -> None:
    if not condition:
        raise SettingError(message)
