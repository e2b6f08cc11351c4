"""Growing the trees, in a process of their own where their library cannot share one with torch."""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from footprint_cli.errors import FootprintError, extra
from footprint_cli.model.card import Trees
from footprint_cli.model.trees.forest import Forest
from footprint_cli.model.trees.libraries import MODULES, estimator, forest_of

NEEDS_OWN_PROCESS = sys.platform == "darwin"
"""There torch and these libraries each load an OpenMP runtime, and two in one process crash."""


@dataclass(frozen=True)
class Classifier:
    config: Trees
    seed: int
    threads: int

    def __post_init__(self) -> None:
        """Fail at once if the library is missing, without importing it."""
        with extra("shallow", f"Training {self.config.name}"):
            if not find_spec(module := MODULES[self.config.name]):
                raise ModuleNotFoundError(name=module)

    def fit(self, rows: np.ndarray, labels: np.ndarray) -> tuple[Forest, np.ndarray]:
        """Fit to (N, features) bytes and (N,) labels. Returns the forest and each feature's importance."""
        if not NEEDS_OWN_PROCESS:
            return self.fit_here(rows, labels)
        # Not multiprocessing, which would import the caller's script, and torch with it.
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__], input=pickle.dumps((self, rows, labels)), capture_output=True
        )
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
            raise FootprintError(f"Training {self.config.name} failed: {lines[-1]}")
        return pickle.loads(done.stdout)

    def fit_here(self, rows: np.ndarray, labels: np.ndarray) -> tuple[Forest, np.ndarray]:
        fitted = estimator(self.config, self.seed, self.threads).fit(rows.astype(np.float32), labels)
        return forest_of(self.config, fitted), fitted.feature_importances_.astype(float)


if __name__ == "__main__":
    learner, *sample = pickle.load(sys.stdin.buffer)
    results = sys.stdout.buffer
    sys.stdout = sys.stderr
    pickle.dump(learner.fit_here(*sample), results)
