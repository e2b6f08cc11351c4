import json
import os
import subprocess
import sys

from support import CHECKOUT


def test_a_read_only_install_of_the_wheel_infers_and_compiles_once(town_files, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    checkout, site = CHECKOUT, tmp_path / "site"
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, checkout], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-compile", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    assert [file.name for file in site.rglob("*.safetensors")] == ["buildings.safetensors"], "no non-commercial model"
    # A file in the cache folder's place stops root from writing there too, which permissions do not.
    for package in site.glob("footprint_cli/**/__init__.py"):
        package.with_name("__pycache__").touch()

    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    environment = os.environ | home | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
    command = ["-m", "footprint_cli", "infer", town_files[0], "-o", "out.gpkg", "--overwrite", "--json"]
    first, second = (
        subprocess.run(python + command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        for python in ([sys.executable, "-X", "importtime"], [sys.executable])
    )
    assert list(tmp_path.glob("cache/footprint/*.kernel"))
    assert "Compiling" in first.stderr and not second.stderr
    assert "numba.np.arraymath" not in first.stderr, "Numba's compiler ran only in the other processes"
    assert "Preparing" not in first.stderr and list(site.rglob("first-look-*.zip"))
    assert json.loads(second.stdout)["buildings"] > 30
