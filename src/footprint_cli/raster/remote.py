"""Rasters on servers: why a request failed, with any secrets kept out of the logs."""

import logging
import re
import threading

from footprint_cli.errors import without_secrets

_STATUS = re.compile(r"(?:HTTP error code: |HTTP response code: |response_code=)([45]\d\d)")
_latest = threading.local()


def is_remote(path: str) -> bool:
    return "://" in path or bool(re.match(r"/vsi(curl|s3|gs|az|adls|oss|swift)", path))


def service_kind(name: str) -> str | None:
    """XYZ, WMTS or WMS, if the name is the URL of such a tile service."""
    if not (found := re.match(r"(?:(WMT?S):)?https?://", name, re.IGNORECASE)):
        return None
    if re.search(r"(\{|%7B)z(\}|%7D)", name, re.IGNORECASE):
        return "XYZ"
    kind = found if found[1] else re.search(r"(?:[?&]SERVICE=|/(?=WMTSCapabilities\.xml))(WMT?S)", name, re.IGNORECASE)
    return kind[1].upper() if kind else None


def http_status(message: str) -> str | None:
    found = _STATUS.search(message)
    return f"the server answered HTTP {found[1]}" if found else None


class _StatusListener(logging.Handler):
    """GDAL gives a failed request's status only in a warning, and then fails as if the file were damaged."""

    def emit(self, record: logging.LogRecord) -> None:
        if status := http_status(record.getMessage()):
            _latest.status = status


def take_latest_status() -> str | None:
    """The HTTP status of this thread's latest failed request, if any has failed since the last call."""
    return vars(_latest).pop("status", None)


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg = without_secrets(record.getMessage())
    record.args = ()
    return True


logging.getLogger("rasterio").addHandler(_StatusListener())
for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_hide_secrets)
