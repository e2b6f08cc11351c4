"""The confidence model: a logistic regression from an outline's features to the probability that it is right."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from footprint_cli.errors import require

FEATURES = (
    "log_area",
    "log_excess_area",
    "log_width",
    "rectangularity",
    "log_walls",
    "log_interior_doubt",
    "sharpness",
    "edge_support",
    "weak_share",
    "field_strength",
    "log_misfit",
    "shared_share",
    "border_share",
    "fallback_share",
    "cut_doubt",
    "merge_doubt",
    "log_inner_edge",
)
"""In the order of the polygonizer's columns. Model files hold these names, so a name never changes its meaning."""

Coefficient = Annotated[float, Meta(ge=-1e6, le=1e6)]


class ConfidenceModel(Struct, frozen=True):
    intercept: Coefficient
    weights: dict[str, Coefficient]
    """By the names in FEATURES. One that is left out has no weight."""
    outlines: int = 0
    """How many it was fitted on."""

    def __post_init__(self) -> None:
        unknown = sorted(set(self.weights) - set(FEATURES))
        require(not unknown, f"The confidence model needs a newer footprint, for: {', '.join(unknown)[:100]}.")

    @property
    def coefficients(self) -> np.ndarray:
        return np.array([self.weights.get(name, 0.0) for name in FEATURES])

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The probability for each row of (outlines, FEATURES)."""
        # A matrix product's rounding would depend on the number of rows, and so on the block size.
        return logistic(self.intercept + (features * self.coefficients).sum(axis=1))


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2
