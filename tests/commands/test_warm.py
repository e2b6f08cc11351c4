"""`footprint warm` leaves nothing for a later run to compile."""

import os
import subprocess
import sys
from importlib import import_module

import pytest

import footprint_cli
from footprint_cli.commands import warm

UNUSED_KERNELS = """
import sys
from importlib import import_module
from pathlib import Path
import footprint_cli
from footprint_cli.util.jit import Compiled
footprint_cli.warm()
root = Path(footprint_cli.__file__).parent
for file in root.rglob("*.py"):
    if "\\n@kernel" in file.read_text("utf-8"):
        module = import_module(".".join(file.relative_to(root.parent).with_suffix("").parts))
        for name, value in vars(module).items():
            if isinstance(value, Compiled) and value.is_kernel and not value.dispatcher.signatures:
                print(name)
"""

ANOTHER_USER = """
import os
from footprint_cli.util.jit import kernel

@kernel
def double(number):
    return 2 * number

if os.environ["IS_READ_ONLY"]:
    os.mkdir = os.replace = None
assert double(21) == 42
print("loaded" if double.dispatcher.stats.cache_hits else "compiled")
"""


def test_it_reaches_every_kernel_but_that_of_the_trees_which_their_model_brings():
    done = subprocess.run([sys.executable, "-c", UNUSED_KERNELS], capture_output=True, text=True)
    assert done.stdout.split() == ["_walk"], done.stderr


def test_a_filled_cache_serves_without_writing_whatever_the_times_of_the_files(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(ANOTHER_USER)
    for is_read_only, expected in (("", "compiled"), ("yes", "loaded")):
        environment = os.environ | {"NUMBA_CACHE_DIR": "", "IS_READ_ONLY": is_read_only}
        done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
        assert done.stdout.split() == [expected], done.stderr
        os.utime(script, (0, 0))


@pytest.mark.parametrize("cache", warm.CACHES)
def test_it_fails_if_a_cache_warns_that_it_cannot_be_written(cache, monkeypatch):
    """A cache that really is unwritable would cost a minute of compiling."""
    log = import_module(cache).log
    monkeypatch.setattr(warm, "preview", lambda *_: log.warning("The folder is full."))
    with pytest.raises(footprint_cli.FootprintError, match="full") as failure:
        footprint_cli.warm()
    assert failure.value.kind == "unwritable" and not log.filters
