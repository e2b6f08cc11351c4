"""The failures that a user can mend."""


class FootprintError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class SettingError(FootprintError, ValueError):
    """An option or a recipe holds a value that cannot work."""


class ReadError(FootprintError):
    """A raster, or a part of it, is missing or damaged."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise SettingError(message)
