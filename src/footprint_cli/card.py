"""What a model file says about itself."""

from typing import Literal

from msgspec import Struct

MODEL_FORMAT = 1


class Architecture(Struct, frozen=True, forbid_unknown_fields=True):
    """EA-DBFFN's size and switches. With the three switches off it is the FrameField baseline."""

    encoder: Literal["resnet18", "resnet34", "resnet50", "resnet101"] = "resnet34"
    upsampler: Literal["additive", "unet"] = "additive"
    width: int = 32
    mask_branch: bool = True
    edge_branch: bool = True
    guidance: bool = True
    context: Literal["none", "dinov2-small", "dinov2-base"] = "none"

    @property
    def size_multiple(self) -> int:
        """The network's coarsest stride, of which the sides of its input are multiples."""
        return 64 if self.upsampler == "unet" else 16


PRESETS = {
    "compact": Architecture(),
    "paper": Architecture(encoder="resnet101", upsampler="unet", width=64),
}


class Credit(Struct, frozen=True, forbid_unknown_fields=True):
    data: str
    licence: str


class ModelCard(Struct, frozen=True):
    architecture: Architecture
    resolution: float
    """Ground metres a pixel."""
    bands: tuple[str, ...] = ("red", "green", "blue")
    mean: tuple[float, ...] = (123.675, 116.28, 103.53)
    std: tuple[float, ...] = (58.395, 57.12, 57.375)
    """The network sees (byte - mean) / std. The defaults are ImageNet's."""
    licence: str = "unspecified"
    credits: tuple[Credit, ...] = ()
    training_steps: int = 0
    figures: dict[str, dict[str, float]] = {}
    """Measured figures, by the scene that they were measured on."""
