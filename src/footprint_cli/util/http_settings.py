"""How long GDAL waits for a server, and how often it tries again."""

HTTP_SETTINGS = {
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "15",
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "1",
}
"""Each applies unless the user has set it. GDAL about doubles the delay with each retry."""
