"""The list of kernels that a first run compiles in parallel is whole and true."""

import pkgutil
import subprocess
import sys
from importlib import import_module

from footprint_cli import polygonizer
from footprint_cli.polygonizer.precompile import SIGNATURES
from footprint_cli.util.jit import Compiled

RUN = """
import sys
import footprint_cli
from footprint_cli.polygonizer.precompile import SIGNATURES, load_kernels
load_kernels(2)
assert len(footprint_cli.infer(sys.argv[1], tile_size=512)) > 30
print(*(dispatcher.__name__ for dispatcher, types in SIGNATURES if dispatcher.signatures != [types]))
"""


def test_every_kernel_is_listed():
    modules = [
        import_module(f"{polygonizer.__name__}.{one.name}") for one in pkgutil.iter_modules(polygonizer.__path__)
    ]
    compiled = {value for module in modules for value in vars(module).values() if isinstance(value, Compiled)}
    assert {one.dispatcher for one in compiled if one.is_kernel} == {dispatcher for dispatcher, _ in SIGNATURES}


def test_a_run_calls_each_kernel_with_the_listed_types(town_files):
    done = subprocess.run([sys.executable, "-c", RUN, town_files[0]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == []
