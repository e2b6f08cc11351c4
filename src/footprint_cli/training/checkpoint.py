"""What a checkpoint says about its run, and whether another run may resume from it."""

from pathlib import Path

import msgspec

from footprint_cli.model.model_file import read_header
from footprint_cli.training.recipe import Recipe

CHECKPOINT_FORMAT = 3
"""Format 3 adds the data's fingerprint and settings with defaults, so format 2 reads as it is."""


class DataFingerprint(msgspec.Struct, frozen=True):
    paths: str
    """A digest of the training images' paths."""
    version: str
    contents: str
    """A digest of every file's size and time, and of the starting model and the teacher. Each version has its own."""

    def matches(self, other: "DataFingerprint") -> bool:
        return self.contents == other.contents if self.version == other.version else self.paths == other.paths


class TrainingState(msgspec.Struct):
    recipe: Recipe
    data: DataFingerprint | None = None
    step: int = 0
    epoch: int = 0
    seconds: float = 0.0
    setup_seconds: float = 0.0
    """The seconds until the end of the first step."""
    best: dict[str, dict[str, float]] = {}
    best_step: int = 0
    history: list[dict[str, int | float]] = []
    scaler: dict[str, float | int] = {}

    @classmethod
    def read(cls, checkpoint: Path) -> "TrainingState":
        return read_header(checkpoint, "checkpoint", CHECKPOINT_FORMAT, cls)

    def difference(self, recipe: Recipe, data: DataFingerprint) -> str | None:
        """What a run with this recipe and data would change, as a phrase; None if it is the same run."""
        if changed := [key for key in Recipe.__struct_fields__ if getattr(self.recipe, key) != getattr(recipe, key)]:
            return f"other settings ({', '.join(changed)})"
        if self.data and not self.data.matches(data):
            return "other data, or another starting model or teacher"
        return None
