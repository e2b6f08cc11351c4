"""The failures that a user can mend."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# Path turns a URL's // into /, and GDAL's messages quote a bare file name with its query.
_LOGIN = re.compile(r"(\w\w:/{1,2})[^\s/?]*@")
_URL_QUERY = re.compile(r"""(\w\w:/[^\s?]*)\?\S*[^\s.,:;'")]""")
# A database's password is often typed without percent-encoding.
_DATABASE_LOGIN = re.compile(r"(postgres(?:ql)?(?:\+\w+)?:/{1,2})\S*@", re.IGNORECASE)
_BARE_QUERY = re.compile(r"""\?[\w.-]+=\S*[^\s.,:;'")]""")
_CONNECTION_PASSWORD = re.compile(r"\b(password|pwd|api_key)=('[^']*'|[^\s;]*)", re.IGNORECASE)


def without_secrets(text: object) -> str:
    """A URL, or a message that may hold some, without queries and passwords."""
    public = _URL_QUERY.sub(r"\1", _LOGIN.sub(r"\1", _DATABASE_LOGIN.sub(r"\1", str(text))))
    return _CONNECTION_PASSWORD.sub(r"\1=...", _BARE_QUERY.sub("", public))


def counted(count: int, noun: str) -> str:
    """A count for a message, such as `1 roof` or `1,200 roofs`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_of(names: Sequence[str], limit: int) -> str:
    """Names for a message, such as `a, b and 3 more`."""
    listed = ", ".join(names[:limit]) or "none"
    return f"{listed} and {len(names) - limit:,} more" if len(names) > limit else listed


class FootprintError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy. It never holds a URL's secrets."""

    kind = "refused"
    """What scripts tell failures apart by. `--json` prints it, and its values never change."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class SettingError(FootprintError, ValueError):
    """An option or a recipe holds a value that cannot work."""

    kind = "usage"


class ReadError(FootprintError):
    """An input, or a part of it, is missing, damaged or out of reach."""

    kind = "unreadable"


class OutageError(FootprintError):
    """A tile service has stopped serving. It is no ReadError, because --skip-errors must not go on past it."""

    kind = "unreadable"


class DamageError(ReadError):
    """The fault lies in one part of a raster, so other parts are worth trying."""


class WriteError(FootprintError):
    """An output cannot be written where it is to go."""

    kind = "unwritable"


class OutputExistsError(FootprintError):
    """An output is there already, and was not to be replaced."""

    kind = "exists"


class BusyError(FootprintError):
    """Another program is using the output."""

    kind = "busy"


class DatabaseConnectionError(FootprintError):
    """A database cannot be reached, refuses the login, or has ended the connection."""

    kind = "connection"


class MissingExtraError(FootprintError):
    """An optional library is not installed."""

    kind = "missing_extra"


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional library into advice on which extra to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f'{purpose} needs {error.name}. Install it with: pip install "footprint-cli[{name}]"'
        ) from error


def require(condition: object, message: str) -> None:
    if not condition:
        raise SettingError(message)
