"""Blocks on the workers of a Dask cluster."""

import logging
import time
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from dataclasses import replace

from footprint_cli import __version__
from footprint_cli.core.settings import HeightSettings, NetworkSettings
from footprint_cli.errors import FootprintError, extra, require
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.blocks import Block, BlockWork
from footprint_cli.raster.file import bound_gdal_for_good
from footprint_cli.raster.memory import is_in_memory
from footprint_cli.util.files import absolute

with extra("cluster", "--scheduler"):
    import distributed

log = logging.getLogger(__name__)

BLOCKS_PER_THREAD = 3
RECOUNT_SECONDS = 2
CONNECT_SECONDS = 15
Job = tuple[BlockWork, NetworkPredictor]


def as_workers_see(
    images: tuple[str, ...], heights: HeightSettings, network: NetworkSettings
) -> tuple[tuple[str, ...], HeightSettings, NetworkSettings]:
    """The inputs with absolute paths, because workers have working folders of their own."""
    require(
        not any(map(is_in_memory, (*images, *heights.surface, *heights.terrain))),
        "A cluster's workers cannot read a raster in this process's memory. Save it where they can.",
    )
    model = str(network.model)
    network = replace(network, model=model if model == NetworkSettings.model else absolute(model))
    return tuple(map(absolute, images)), heights.with_paths(absolute), network


def _held(job: Job) -> Job:
    return job


def _work_on(version: str, job: Job, index: int, known: bytes | None) -> Block | None:
    """A worker holds one copy of the job, and with it the model, until the run's client leaves."""
    if version != __version__:
        raise FootprintError(f"A worker has footprint {__version__}, and this machine has {version}.")
    work, predictor = job
    bound_gdal_for_good()
    try:
        predictor.start(distributed.get_worker().state.nthreads)
        return work(index, known)
    except FootprintError as error:
        message = str(error)
    # Without its causes, because GDAL's errors do not survive the journey.
    raise FootprintError(message)


class ClusterWorkers(ExitStack):
    def __init__(self, address: str, work: BlockWork, predictor: NetworkPredictor) -> None:
        super().__init__()
        self._threads, self._counted = 0, -float("inf")
        # Dask logs tracebacks for the failures that `_explain` puts in one line.
        remarks = logging.getLogger("distributed.client")
        self.callback(remarks.setLevel, remarks.level)
        remarks.setLevel(logging.CRITICAL)
        try:
            self._client = self.enter_context(
                distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise FootprintError(f"Cannot reach a Dask scheduler at {address}.") from error
        self.push(self._explain)
        self._executor = self._client.get_executor(pure=False)
        # As a task and not scattered data, the job outlives the worker that had it first.
        self._job = self._client.submit(_held, (work, predictor), pure=False)
        if not self._client.nthreads():
            log.info("Waiting for workers to join %s.", address)

    def _explain(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, distributed.KilledWorker):
            raise FootprintError("One block killed several workers. They may need a higher --memory-limit.") from error
        if isinstance(error, CancelledError | distributed.comm.CommClosedError):
            raise FootprintError("The connection to the Dask scheduler was lost.") from error

    def submit(self, index: int, known: bytes | None) -> Future[Block | None]:
        return self._executor.submit(_work_on, __version__, self._job, index, known)

    def capacity(self) -> int:
        """How many blocks to have under way, which follows the cluster as workers come and go."""
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return BLOCKS_PER_THREAD * max(self._threads, 1)
