"""The command line in a process of its own, forked from one that has the libraries loaded.

Loading them takes longer than most of the tests' commands do.
"""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

LIBRARIES = ["pytest", "typer", "tqdm", "filelock", "geopandas", "pyogrio", "scipy.spatial", "scipy.sparse.csgraph"]
# OpenVINO is left out, because its core does not survive a fork.
PACKAGE = ["footprint_cli.cli", "footprint_cli.commands.infer", "footprint_cli.commands.evaluate"]
NUMBA = ["numba"]
TRAINING = ["torch", "torch._dynamo", "onnxscript", "matplotlib.figure", "footprint_cli.training.run"]


def run_forked(arguments, cwd=None):
    """Like `subprocess.run` of `footprint`, with its output captured as text."""
    server = multiprocessing.get_context("forkserver")
    # A few tests that need no torch should not wait for it.
    server.set_forkserver_preload(LIBRARIES + PACKAGE + NUMBA + (TRAINING if "torch" in sys.modules else []))
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        process = server.Process(target=_run, args=(arguments, cwd or Path.cwd(), dict(os.environ), streams))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return CompletedProcess(arguments, process.exitcode, *(stream.read_bytes().decode() for stream in streams))


def _run(arguments, cwd, environment, streams):
    from footprint_cli.cli import main

    for descriptor, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["footprint", *arguments]
    main()
