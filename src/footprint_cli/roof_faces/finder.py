"""Roof faces from either kind of model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from footprint_cli.core.footprints import Footprints
from footprint_cli.core.settings import Method, OutlineSettings
from footprint_cli.core.tile import Tile
from footprint_cli.core.window import Window
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import ModelCard, PolyRoofConfig
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.polygonizer.outline import outline_fields
from footprint_cli.polygonizer.rules import pixel_rules
from footprint_cli.roof_faces.framing import scaled

ROOFS_PER_BATCH = 8
TOLERANCE = 1.5
"""In the model's pixels."""
MIN_FACE = 1e-3
"""As a share of the model's image."""

Faces = Callable[[Sequence[np.ndarray]], list[Footprints]]
"""From square images of the model's size to the faces in each."""


@dataclass(frozen=True)
class FieldFaces:
    """Faces from EA-DBFFN, to which a ridge is a wall that two buildings share."""

    predictor: NetworkPredictor
    method: Method = OutlineSettings.method

    def __call__(self, images: Sequence[np.ndarray]) -> list[Footprints]:
        rules = pixel_rules(OutlineSettings(self.method, tolerance=TOLERANCE), 1, for_roof_faces=True)
        tiles = [Tile.all_valid(image) for image in images]
        return [outline_fields(fields, rules) for fields in self.predictor(tiles)]


@dataclass(frozen=True)
class RoofFinder:
    card: ModelCard
    faces: Faces

    @classmethod
    def using(cls, predictor: NetworkPredictor, method: Method = OutlineSettings.method) -> "RoofFinder":
        card, settings = predictor.card, predictor.settings
        if not card.roof_size:
            raise FootprintError(f"{predictor.name} finds buildings, not roof faces. Give a roof model with --model.")
        if not isinstance(card.architecture, PolyRoofConfig):
            return cls(card, FieldFaces(predictor, method))
        from footprint_cli.model.storage import load_model
        from footprint_cli.roof_faces.graph_faces import GraphFaces

        def load(path: Path) -> GraphFaces:
            return GraphFaces(load_model(path)[0], predictor.device, predictor.workers, settings.precision == "float32")

        return cls(card, predictor.kept_with_model(load, predictor.workers))

    def __call__(self, images: Sequence[np.ndarray]) -> list[Footprints]:
        """The faces in each image of one roof, in its pixels and with a `score`. Threads may call this at once."""
        side = self.card.roof_size
        squares = []
        transforms = []
        for image in images:
            pixels, scale = scaled(image, side)
            top, left = ((length - side) // 2 for length in pixels.shape[:2])
            square = Tile.all_valid(pixels).crop(Window(top, left, top + side, left + side))
            squares.append(square.pixels)
            transforms.append((np.array([left, top]), scale))
        return [
            self._to_image_pixels(found, *transform)
            for found, transform in zip(self.faces(squares), transforms, strict=True)
        ]

    def _to_image_pixels(self, found: Footprints, corner: np.ndarray, scale: np.ndarray) -> Footprints:
        found = found[shapely.area(found.polygons) >= MIN_FACE * self.card.roof_size**2]
        polygons = shapely.transform(found.polygons, lambda points: (points + corner) / scale)
        return Footprints(polygons, {"score": found.columns["score"].astype(float).round(3)})
