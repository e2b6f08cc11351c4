"""The files of one training run, and which of them it may resume or replace."""

import logging
import shutil
from pathlib import Path

from footprint_cli.errors import FootprintError
from footprint_cli.model.card import Trees
from footprint_cli.training.checkpoint import TrainingState
from footprint_cli.training.crops import Samples
from footprint_cli.training.data import TrainingData
from footprint_cli.training.records import SAMPLES_PER_ROW, write_samples
from footprint_cli.util.files import check_output
from footprint_cli.util.workspace import work_folder

log = logging.getLogger(__name__)


class RunFiles:
    """The model that a run writes, what it leaves beside it, and its work folder."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.log, self.curves, self.samples = (
            output.with_name(f"{output.stem}.{name}") for name in ("log.csv", "curves.png", "samples.png")
        )
        self.work = work_folder(output)
        self.checkpoint = self.work / "checkpoint.safetensors"
        self.cache = self.work / "cache"

    def check(self, data: TrainingData, overwrite: bool) -> bool:
        """Refuse to replace what is not this run's own. Returns whether there is a checkpoint to resume."""
        resuming = self._has_own_checkpoint(data, overwrite)
        inputs = data.files
        check_output(self.output, overwrite or resuming, inputs)
        is_shallow = isinstance(data.card.architecture, Trees)
        for path in [self.samples] if is_shallow else [self.samples, self.log, self.curves]:
            # What a stopped run left beside its model may be replaced.
            check_output(path, overwrite or self.work.exists(), inputs)
        return resuming

    def _has_own_checkpoint(self, data: TrainingData, overwrite: bool) -> bool:
        if not self.checkpoint.exists():
            return False
        try:
            difference = TrainingState.read(self.checkpoint).difference(data.recipe, data.fingerprint)
        except FootprintError:
            if overwrite:
                return False
            raise
        if difference and not overwrite:
            raise FootprintError(
                f"{self.checkpoint} belongs to an unfinished run with {difference}. "
                "Restore them to resume, or pass --overwrite to start again."
            )
        return not difference

    def show_samples(self, crops: Samples) -> None:
        write_samples([crops.drawn(index) for index in range(2 * SAMPLES_PER_ROW)], self.samples)
        log.info("Check that the walls sit on the roofs in %s.", self.samples)

    def clean_up(self) -> None:
        """Remove the checkpoint, the cache and whatever a killed run left, but not the lock, which is held."""
        self.checkpoint.unlink(missing_ok=True)
        for folder in self.work.iterdir():
            if folder.is_dir():
                shutil.rmtree(folder)
