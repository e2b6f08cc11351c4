"""The polygonizer's kernels, ready before their first use. Those that are not cached compile in several processes.

Run as a module, this is one such process.
"""

import gc
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from footprint_cli.polygonizer.active_skeleton import relax
from footprint_cli.polygonizer.corners import find_corners
from footprint_cli.polygonizer.evidence import gather_evidence
from footprint_cli.polygonizer.faults import find_faults
from footprint_cli.polygonizer.features import describe_faces
from footprint_cli.polygonizer.groups import extent, occupied_cells, spread_out
from footprint_cli.polygonizer.joints import join_walls
from footprint_cli.polygonizer.partition import partition
from footprint_cli.polygonizer.records import EDGE, FACE, JOINT, LEG, NODE, PATH, RULES, WALL
from footprint_cli.polygonizer.rings import assemble_rings
from footprint_cli.polygonizer.skeleton import trace
from footprint_cli.polygonizer.walls import fit_walls
from footprint_cli.util.dispatchers import explain_the_wait, generate_code_only_for

MAX_PROCESSES = 4
"""`partition` alone is over a quarter of the work, so more would only take memory."""


def _array(dtype: Any, dimensions: int = 1) -> Any:
    return numba.typeof(np.empty((0,) * dimensions, dtype))


def _signatures() -> list[tuple[Any, tuple[Any, ...]]]:
    """Each kernel's dispatcher with the types of its arguments, the slowest to compile first."""
    edges, faces, joints, legs, nodes, paths, walls = map(_array, (EDGE, FACE, JOINT, LEG, NODE, PATH, WALL))
    cells = sides = _array(np.int64, 2)
    dense, territory, vertices = _array(np.uint8, 3), _array(np.uint8, 2), _array(complex)
    rules, count = numba.from_dtype(RULES), numba.int64
    arguments: dict[Any, tuple[Any, ...]] = {
        partition: (dense, territory, rules),
        join_walls: (walls, joints, paths, rules),
        fit_walls: (nodes, paths, legs, faces, count, rules),
        trace: (_array(np.int32, 2),),
        gather_evidence: (dense, nodes, paths, faces, rules),
        find_faults: (edges, vertices, walls, sides, legs, nodes, paths, territory, rules),
        find_corners: (nodes, paths, faces, rules),
        assemble_rings: (walls, joints, sides, legs, vertices),
        describe_faces: (nodes, paths, walls, edges, faces, rules),
        spread_out: (cells, _array(np.uint8, 4), _array(bool, 3)),
        relax: (nodes, paths, count, rules),
        occupied_cells: (dense, _array(bool, 2), count, count, count, numba.float64),
        extent: (cells,),
    }
    return [(kernel.dispatcher, types) for kernel, types in arguments.items()]


SIGNATURES = _signatures()


def load_kernels(processes: int) -> None:
    """Load every kernel. Whatever the other processes fail to cache is compiled in this one."""
    # Threads that call a kernel meanwhile wait at this lock, and do not compile it a second time.
    with global_compiler_lock:
        missing = [number for number, (kernel, types) in enumerate(SIGNATURES) if kernel._cache.awaits(types)]
        # In a program that embeds Python, such as QGIS, `sys.executable` may be that program.
        if missing and Path(sys.executable or "").name.lower().startswith("python"):
            explain_the_wait()
            with suppress(OSError):
                _compile_in_processes(missing, min(processes, len(missing), MAX_PROCESSES))
        for dispatcher, types in SIGNATURES:
            dispatcher.compile(types)


def _compile_in_processes(numbers: list[int], count: int) -> None:
    """The processes share one pipe, from which each takes the next kernel's number when it is free."""
    reading, writing = os.pipe()
    with ExitStack() as stack:
        stack.callback(os.close, reading)
        os.write(writing, bytes(numbers))
        os.close(writing)
        command = [sys.executable, "-P", "-m", __name__]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        for _ in range(count):
            stack.enter_context(
                subprocess.Popen(
                    command, stdin=reading, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
                )
            )


if __name__ == "__main__":
    gc.disable()
    generate_code_only_for([dispatcher for dispatcher, _ in SIGNATURES])
    while number := os.read(sys.stdin.fileno(), 1):
        dispatcher, types = SIGNATURES[number[0]]
        dispatcher.compile(types)
