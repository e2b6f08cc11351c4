"""The command line in a process of its own, forked from one that has the libraries loaded.

Loading them takes longer than most of the tests' commands do.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from subprocess import CompletedProcess

from windows_rules import windows_rules

LIBRARIES = ["pytest", "typer", "tqdm", "filelock", "geopandas", "pyogrio", "scipy.spatial", "scipy.sparse.csgraph"]
# OpenVINO is left out, because its core does not survive a fork.
PACKAGE = ["footprint_cli.cli", "footprint_cli.commands.infer", "footprint_cli.commands.evaluate"]
NUMBA = ["numba"]
TRAINING = ["torch", "torch._dynamo", "onnxscript", "matplotlib.figure", "footprint_cli.training.run"]


def run_forked(arguments, cwd=None, as_on_windows=False):
    """Like `subprocess.run` of `footprint`, with its output captured as text."""
    server = multiprocessing.get_context("forkserver")
    # A few tests that need no torch should not wait for it.
    server.set_forkserver_preload(LIBRARIES + PACKAGE + NUMBA + (TRAINING if "torch" in sys.modules else []))
    readers, writers = zip(*(server.Pipe(duplex=False) for _ in ("stdout", "stderr")), strict=True)
    process = server.Process(target=_run, args=(arguments, as_on_windows, cwd or Path.cwd(), dict(os.environ), writers))
    process.start()
    for writer in writers:
        writer.close()
    with ThreadPoolExecutor() as pool:
        texts = pool.map(_read_all, readers)
        try:
            process.join()
        finally:
            process.kill()
        return CompletedProcess(arguments, process.exitcode, *texts)


def _read_all(pipe):
    with pipe, os.fdopen(pipe.fileno(), "rb", closefd=False) as stream:
        return stream.read().decode()


def _run(arguments, as_on_windows, cwd, environment, streams):
    from footprint_cli.cli import main

    for descriptor, stream in enumerate(streams, 1):
        os.dup2(stream.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["footprint", *arguments]
    with windows_rules() if as_on_windows else nullcontext():
        main()
