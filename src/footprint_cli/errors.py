"""The failures that a user can mend."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Path turns a URL's // into /, and GDAL's messages quote a bare file name with its query.
_LOGIN = re.compile(r"(\w\w:/{1,2})[^\s/?]*@")
_URL_QUERY = re.compile(r"""(\w\w:/[^\s?]*)\?\S*[^\s.,:;'")]""")
_BARE_QUERY = re.compile(r"""\?[\w.-]+=\S*[^\s.,:;'")]""")
_CONNECTION_PASSWORD = re.compile(r"\b(password|pwd|api_key)=('[^']*'|[^\s;]*)", re.IGNORECASE)


def without_secrets(text: object) -> str:
    """A URL, or a message that may hold some, without queries and passwords."""
    public = _URL_QUERY.sub(r"\1", _LOGIN.sub(r"\1", str(text)))
    return _CONNECTION_PASSWORD.sub(r"\1=...", _BARE_QUERY.sub("", public))


class FootprintError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy. It never holds a URL's secrets."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class SettingError(FootprintError, ValueError):
    """An option or a recipe holds a value that cannot work."""


class ReadError(FootprintError):
    """A raster, or a part of it, is missing, damaged or out of reach."""


class DamageError(ReadError):
    """The fault lies in one part of a raster, so other parts are worth trying."""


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
