"""The manual and the docstrings say what the commands and functions do."""

import doctest
import inspect
import re
import runpy
import shutil

import pytest
import typer
from support import CHECKOUT, footprint, write_raster

import footprint_cli
from footprint_cli.cli import app
from footprint_cli.synthetic import generate_town

COMMANDS = typer.main.get_command(app).commands
FUNCTIONS = [name for name in footprint_cli.__all__ if name.islower()]
ONLY_PRINTING = {"as_json", "quiet", "verbose", "form"}


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder, town = tmp_path_factory.mktemp("examples"), generate_town(3, (448, 448))
    town.save(folder / "city.tif", folder / "reference.gpkg")
    write_raster(folder / "dsm.tif", town.above_ground() + 100)
    generate_town(3, (768, 768), 0.1).save(folder / "sharp.tif", folder / "house.gpkg")
    generate_town(0, (1024, 1024)).save(folder / "sample.tif", folder / "checked.gpkg")
    shutil.copy(CHECKOUT / "models/roofs.safetensors", folder)
    return folder


@pytest.fixture
def among_examples(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "examples"))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_lists_its_parameters_and_its_example_runs(name, among_examples, monkeypatch):
    if name == "export":
        # An export takes 10 s, and the tests of the engines check a real one.
        monkeypatch.setattr("footprint_cli.model.engines.onnx_export.as_onnx", lambda _: b"")
    function = getattr(footprint_cli, name)
    listed = re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("\nArgs:")[2], re.MULTILINE)
    assert sorted(listed) == sorted(inspect.signature(function).parameters)
    example = doctest.DocTestParser().get_doctest(function.__doc__, {"footprint_cli": footprint_cli}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def test_the_examples_of_the_python_page_run(among_examples):
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["metrics"]["f1_50"] > 0.8 and names["summary"].steps == 2
    assert 0 < len(names["measured"]) < len(names["buildings"]) and names["measured"].crs == "EPSG:4326"


def test_the_reference_is_current():
    script = runpy.run_path(CHECKOUT / "docs/make_reference.py")
    assert script["REFERENCE"].read_text("utf-8") == script["reference"](), "Run: python docs/make_reference.py"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_function_have_the_same_options(name):
    options = {parameter.name for parameter in COMMANDS[name].params}
    assert {"as_json", "quiet", "verbose"} <= options
    assert options - ONLY_PRINTING == set(inspect.signature(getattr(footprint_cli, name)).parameters) - {"progress"}
    assert COMMANDS[name].help.partition("Example:")[2].split()[:2] == ["footprint", name]


def test_help_has_an_example_and_then_the_common_options_and_the_groups():
    text = footprint("infer", "--help").stdout
    marks = ["Example:", "--output", "--quiet", "\nOutput:", "\nOutlines:", "--threshold", "\nModel:", "--tile-size"]
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)
