"""Generated houses whose roofs have known faces, and LiDAR points of them. Positions are metres, as x + iy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.random import Generator
from pyproj import CRS

PLOT = 24.0
CORNER = 500_000 + 5_300_000j
TOWN_CRS = "EPSG:32633"
GROUND = 100.0
ROOF_KINDS = ("gable", "hip", "flat", "stepped", "cross", "courtyard")


@dataclass(frozen=True)
class House:
    kind: str
    centre: complex
    direction: complex
    length: float
    width: float
    eave: float
    slope: float
    """Degrees, of all its faces."""
    step: float
    """Metres by which a stepped roof's one end is higher."""

    @property
    def faces(self) -> int:
        return {"gable": 2, "hip": 4, "flat": 1, "stepped": 2, "cross": 4, "courtyard": 8}[self.kind]

    @property
    def _plan(self) -> shapely.Polygon:
        x, y = self.length / 2, self.width / 2
        if self.kind == "courtyard":
            return shapely.box(-x, -x, x, x) - shapely.box(-x / 3, -x / 3, x / 3, x / 3)
        body = shapely.box(-x, -y, x, y)
        return (body | shapely.box(-0.7 * y, 0, 0.7 * y, y + 3)).simplify(0) if self.kind == "cross" else body

    @property
    def outline(self) -> shapely.Polygon:
        def placed(plan: np.ndarray) -> np.ndarray:
            return (self.centre + self.direction * (plan @ [1, 1j])).view(float).reshape(-1, 2)

        return shapely.transform(self._plan, placed)

    def above_ground(self, positions: np.ndarray) -> np.ndarray:
        local = (positions - self.centre) / self.direction
        x, y = local.real, local.imag
        from_eave = self.width / 2 - abs(y)
        if self.kind == "hip":
            from_eave = np.minimum(from_eave, self.length / 2 - abs(x))
        elif self.kind == "cross":
            from_eave = np.where(y > 0, np.maximum(from_eave, 0.35 * self.width - abs(x)), from_eave)
        elif self.kind == "courtyard":
            from_eave = self.length / 6 - abs(np.maximum(abs(x), abs(y)) - self.length / 3)
        roof = self.eave + from_eave * math.tan(math.radians(self.slope)) + self.step * (x > self.length / 8)
        return np.where(shapely.contains_xy(self._plan, x, y), roof, 0)


def plan_houses(rng: Generator, count: int, kinds: Sequence[str] = ROOF_KINDS) -> list[House]:
    """Houses of each kind in turn, on a square of plots."""
    houses = []
    for number in range(count):
        kind = kinds[number % len(kinds)]
        row, column = divmod(number, math.ceil(math.sqrt(count)))
        width = rng.uniform(6, 10)
        houses.append(
            House(
                kind,
                centre=CORNER + PLOT * complex(column + 0.5, row + 0.5),
                direction=np.exp(1j * rng.uniform(0, 2 * np.pi)),
                length=rng.uniform(14, 16) if kind == "courtyard" else width + rng.uniform(2, 8),
                width=width,
                eave=rng.uniform(3, 8),
                slope=0 if kind in ("flat", "stepped") else rng.uniform(15, 50),
                step=rng.uniform(0.5, 3) if kind == "stepped" else 0,
            )
        )
    return houses


def survey(rng: Generator, houses: list[House], density: float = 10, noise: float = 0.05) -> np.ndarray:
    """(N, 3) points at random positions on the houses' plots, `density` to the square metre."""
    plots = []
    for house in houses:
        positions = house.centre + rng.uniform(-PLOT / 2, PLOT / 2, (round(density * PLOT**2), 2)) @ [1, 1j]
        elevations = GROUND + house.above_ground(positions) + rng.normal(0, noise, len(positions))
        plots.append(np.column_stack([positions.real, positions.imag, elevations]))
    return np.concatenate(plots)


def save_survey(points: np.ndarray, path: Path) -> Path:
    """Write points without classes as LAS or LAZ."""
    import laspy

    header = laspy.LasHeader(version="1.2", point_format=0)
    header.scales, header.offsets = [0.001] * 3, [CORNER.real, CORNER.imag, 0]
    header.add_crs(CRS(TOWN_CRS))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = points.T
    cloud.write(path)
    return path
