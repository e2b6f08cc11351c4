"""Requests to a tile service, with retries, and with its secrets kept out of every message.

GDAL's WMS driver is not used, because it does not retry, and gives a missing tile as black imagery.
"""

import logging
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from rasterio.env import get_gdal_config

from footprint_cli import __version__
from footprint_cli.errors import FootprintError
from footprint_cli.util.http_settings import http_settings

Parsed = TypeVar("Parsed")

PASSING_FAULTS = {408, 429, 500, 502, 503, 504}
ABSENT = {204, 404}
MAX_RETRY_AFTER = 120
MAX_QUOTED = 200
MIN_SECRET_LENGTH = 6

_option = partial(get_gdal_config, normalize=False)
_asking = threading.local()
# urllib3 logs each URL whole.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(lambda record: not getattr(_asking, "now", False))


class RequestError(Exception):
    """Why a request failed, as a clause without secrets."""

    def __init__(self, reason: str, may_pass: bool = False, wait: float = 0) -> None:
        super().__init__(reason)
        self.may_pass = may_pass
        self.wait = wait


def _headers() -> dict[str, str]:
    """The headers that GDAL would send."""
    given = _option("GDAL_HTTP_HEADERS") or ""
    lines = given.splitlines() if "\n" in given else re.split(r",(?=\s*[\w-]+:)", given)
    if file := _option("GDAL_HTTP_HEADER_FILE"):
        try:
            lines += Path(file).read_text("utf-8-sig", "replace").splitlines()
        except OSError as error:
            raise FootprintError(f"Cannot read GDAL_HTTP_HEADER_FILE, {file}: {error.strerror}.") from error
    if token := _option("GDAL_HTTP_BEARER"):
        lines.append(f"Authorization: Bearer {token}")
    headers = {name.strip(): value.strip() for name, colon, value in (line.partition(":") for line in lines) if colon}
    return {"User-Agent": _option("GDAL_HTTP_USERAGENT") or f"footprint/{__version__}"} | headers


class Client:
    """A session that follows GDAL's settings for time limits, retries and credentials. Threads may share it."""

    def __init__(self, address: str) -> None:
        settings = {name: float(value) for name, value in http_settings(_option).items()}
        self._retries = int(settings["GDAL_HTTP_MAX_RETRY"])
        self._delay = settings["GDAL_HTTP_RETRY_DELAY"]
        self._timeout = (settings["GDAL_HTTP_CONNECTTIMEOUT"] or None, settings["GDAL_HTTP_LOW_SPEED_TIME"] or None)
        self._session = requests.Session()
        self._session.headers.update(headers := _headers())
        if login := _option("GDAL_HTTP_USERPWD"):
            self._session.auth = login.partition(":")[::2]
        parts = urlsplit(address)
        private = [parts.password or "", parts.path, login or "", *dict(parse_qsl(parts.query)).values()]
        private += [value for name, value in headers.items() if name != "User-Agent"]
        self._secrets = set(re.findall(rf"[^\W_]{{{MIN_SECRET_LENGTH},}}", unquote(" ".join(private))))

    def get(self, url: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        """The parsed answer, or None if it is absent. When `parse` raises ValueError, the server is asked again."""
        for retry in range(self._retries):
            try:
                return self._get_once(url, parse)
            except RequestError as error:
                if not error.may_pass:
                    raise
                time.sleep(max(self._delay * 2**retry, error.wait))
        return self._get_once(url, parse)

    def offers_image(self, url: str) -> bool:
        """Whether HEAD finds a picture. False is no proof, because some servers answer only GET."""
        try:
            response = self._request("HEAD", url)
        except RequestError:
            return False
        return response.status_code == 200 and response.headers.get("Content-Type", "").startswith("image/")

    def _request(self, method: str, url: str) -> requests.Response:
        _asking.now = True
        # Each is raised without its cause, which quotes the URL.
        try:
            return self._session.request(method, url, timeout=self._timeout)
        except requests.exceptions.SSLError:
            raise RequestError("no secure connection was made (see CURL_CA_BUNDLE)", may_pass=True) from None
        except requests.Timeout:
            raise RequestError("the server sent nothing in time", may_pass=True) from None
        except ValueError:
            raise RequestError("the URL or a header is malformed") from None
        except OSError:
            raise RequestError("the connection failed", may_pass=True) from None
        finally:
            _asking.now = False

    def _get_once(self, url: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        response = self._request("GET", url)
        status = response.status_code
        if status in ABSENT or (status == 400 and b"TileOutOfRange" in response.content):
            return None
        if status != 200:
            asked = response.headers.get("Retry-After", "")
            wait = min(int(asked), MAX_RETRY_AFTER) if asked.isdecimal() else 0
            reason = f"the server answered HTTP {status}{self._quoted(response)}"
            raise RequestError(reason, status in PASSING_FAULTS, wait)
        try:
            return parse(response.content)
        except ValueError as error:
            raise RequestError(f"{error}{self._quoted(response)}", may_pass=True) from None

    def _quoted(self, response: requests.Response) -> str:
        """The words of an error page, in brackets. A server may repeat the key that it refuses."""
        if b"\0" in (content := response.content[:8192]):
            return ""
        text = re.sub(
            r"<(style|script).*?</\1>|<!\[CDATA\[|]]>|<[^<>]*>?", " ", content.decode(errors="replace"), flags=re.S
        )
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "...")
        words = " ".join(filter(str.isprintable, text.split()))
        return f" ({words[:MAX_QUOTED]})" if words else ""
