"""How long GDAL waits for a server, and how often it tries again."""

from collections.abc import Callable

HTTP_SETTINGS = {
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "15",
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "1",
}
"""GDAL about doubles the delay with each retry."""


def http_settings(get_option: Callable[[str], object]) -> dict[str, str]:
    """Each setting as the user has set it, or else its default. `get_option` reads one GDAL's configuration."""
    return {name: default if (own := get_option(name)) is None else str(own) for name, default in HTTP_SETTINGS.items()}
