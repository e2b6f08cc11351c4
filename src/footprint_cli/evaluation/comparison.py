"""The result of an evaluation: several entries' scores against one reference."""

import math
from dataclasses import dataclass
from functools import cached_property

from footprint_cli.errors import without_secrets
from footprint_cli.evaluation.bootstrap import Interval
from footprint_cli.evaluation.metrics import METRICS
from footprint_cli.evaluation.reference import Reference
from footprint_cli.evaluation.roofs import describe_roofs
from footprint_cli.evaluation.scoring import Score
from footprint_cli.vector.read import FAULTS, describe_faults

NOTABLE_OFFSET = 1.5
"""In the papers' pixels."""


@dataclass(frozen=True)
class Comparison:
    reference: Reference
    scores: list[Score]
    intervals: list[dict[str, Interval]]

    @property
    def names(self) -> list[str]:
        return [without_secrets(score.layer.name) for score in self.scores]

    @property
    def truth_name(self) -> str:
        return without_secrets(self.reference.truth.name)

    @property
    def unit(self) -> str:
        return "m" if self.reference.in_metres else "px"

    @property
    def merged(self) -> bool:
        return self.reference.truth.merged or self.reference.settings.dissolve

    def best(self, key: str) -> list[bool]:
        """For each entry, whether it has the best value of a metric in which the entries differ."""
        aim, values = METRICS[key].best, [score.metrics.get(key) for score in self.scores]
        losses = [
            None if value is None else {"high": -value, "one": abs(value - 1)}.get(aim or "", value) for value in values
        ]
        known = [loss for loss in losses if loss is not None]
        return [bool(aim) and len(set(known)) > 1 and loss == min(known) for loss in losses]

    def notes(self) -> list[str]:
        notes = []
        if self.merged:
            notes.append("Touching predictions were merged before matching, as a mask merges them.")
        for layer in (self.reference.truth, *(score.layer for score in self.scores)):
            if faults := describe_faults(layer.repairs):
                notes.append(f"{without_secrets(layer.name)}: {faults}.")
        for name, score in zip(self.names, self.scores, strict=True):
            length = math.hypot(*score.offset)
            if score.layer.removed_offset is not None:
                notes.append(f"{name} was moved onto the reference, typically by {length:.2f} {self.unit}.")
            elif self.reference.settings.align:
                notes.append(f"{name} was not moved: too few of its buildings resemble the reference's.")
            elif length >= NOTABLE_OFFSET * self.reference.pixel and not self.reference.tiles:
                notes.append(f"{name} lies {length:.2f} {self.unit} beside the reference. --align removes that.")
        if roofs := self.roofs:
            notes.append(
                "The reference's {roofs:,} roofs have on average {vertices:.1f} vertices of degree {degree:.2f}, "
                "a convexity of {convexity:.3f} and a compactness of {compactness:.3f}.".format(**roofs)
            )
        return notes

    @cached_property
    def roofs(self) -> dict[str, float]:
        tiles = self.reference.tiles
        if not tiles or self.reference.dataset != "roofopt":
            return {}
        return describe_roofs(tiles, self.reference.truth.polygons)

    def summary(self, entry: int = 0) -> dict[str, object]:
        """One flat object. Shares run from 0 to 1, and an undefined metric is None."""
        repairs = {f"truth_{kind.lower()}": self.reference.truth.repairs[kind] for kind in FAULTS}
        return (
            self.scores[entry].metrics
            | {"unit": self.unit, "merged": self.merged}
            | repairs
            | {f"truth_{key}": value for key, value in self.roofs.items()}
        )
