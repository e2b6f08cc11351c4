import os

import postgis_server
import pytest

from footprint_cli.synthetic import generate_town


@pytest.fixture(scope="session")
def town():
    return generate_town(3, (640, 704))


@pytest.fixture
def unprepared(monkeypatch):
    """Run models with torch, for a test that is not about the CPU's engine. Preparing one for that takes 10 s."""
    from footprint_cli.model.engines.torch_engine import TorchEngine
    from footprint_cli.model.storage import load_model

    def torch_engine(path, *_):
        return TorchEngine(load_model(path)[0], "cpu", in_float32=True)

    monkeypatch.setattr("footprint_cli.model.engines.cpu_engine.CpuEngine", torch_engine)


@pytest.fixture(scope="session")
def town_files(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    town.save(folder / "town.tif", folder / "truth.gpkg")
    return folder / "town.tif", folder / "truth.gpkg"


@pytest.fixture(scope="session")
def postgis():
    """A server of this session's own, with PostGIS."""
    if not (programs := postgis_server.find_programs()):
        give_up = pytest.fail if os.environ.get("REQUIRE_POSTGIS") else pytest.skip
        give_up("PostgreSQL with PostGIS is not installed. On Debian: apt-get install postgresql postgresql-postgis")
    with pytest.MonkeyPatch.context() as patch:
        # A developer's own PGHOSTADDR or PGSERVICE would lead the tests to another server.
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        with postgis_server.running(programs) as server:
            yield server
