"""Imagery by URL: secrets stay in the process, and a failing server neither hangs a run nor hides the cause."""

import pytest

from footprint_cli.errors import without_secrets


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("https://host/a.tif?sv=1&sig=SE/CR%2BET==", "https://host/a.tif"),
        ("Cannot read https://me:SE@CRET@host/a.tif?SECRET: gone.", "Cannot read https://host/a.tif: gone."),
        ("'/vsicurl/https:/me:SECRET@host/a.tif?sig=SECRET'", "'/vsicurl/https:/host/a.tif'"),
        ("a.tif?sig=SECRET, band 1: failed", "a.tif, band 1: failed"),
        ("/vsicurl?cookie=SECRET&url=https%3A%2F%2Fhost", "/vsicurl"),
        ("PG:dbname=city password='SE CRET' user=me", "PG:dbname=city password=... user=me"),
        ("Is the disk full? See C:/me@work/what?.tif", "Is the disk full? See C:/me@work/what?.tif"),
    ],
)
def test_queries_and_passwords_are_taken_out_of_text(text, public):
    assert without_secrets(text) == public
