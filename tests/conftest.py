import pytest

from footprint_cli.synthetic import generate_town


@pytest.fixture(scope="session")
def town():
    return generate_town(3, (640, 704))


@pytest.fixture(scope="session")
def town_files(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    town.save(folder / "town.tif", folder / "truth.gpkg")
    return folder / "town.tif", folder / "truth.gpkg"
