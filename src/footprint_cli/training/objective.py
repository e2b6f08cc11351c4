"""The training objective: the supervised loss terms and, with a teacher, the distillation terms."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.core.fields import FRAME
from footprint_cli.errors import FootprintError
from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.devices import fastest_precision, mixed_precision
from footprint_cli.model.engines.field_network import fuse_for_inference
from footprint_cli.model.model_file import read_card
from footprint_cli.model.networks.context import resized
from footprint_cli.model.networks.ea_dbffn import EADBFFN, Prediction
from footprint_cli.model.storage import load_model
from footprint_cli.model.tta import VIEWS
from footprint_cli.training.losses import TERMS, loss_terms
from footprint_cli.training.recipe import Recipe
from footprint_cli.training.targets import Sample

TEACHER_TERMS = ("teacher_interior", "teacher_edge", "teacher_field", "teacher_features")


def check_teacher(model: str, student: ModelCard) -> None:
    """Refuse a teacher that cannot see what the student sees."""
    card = read_card(model)
    if (
        not isinstance(card.architecture, EADBFFNConfig)
        or (card.resolution, card.bands, card.roof_size) != (student.resolution, student.bands, student.roof_size)
        or student.architecture.size_multiple % card.architecture.size_multiple
    ):
        raise FootprintError(f"The teacher {model} must have the resolution, inputs and upsampler of its student.")


def load_teacher(model: str, device: torch.device) -> EADBFFN:
    return fuse_for_inference(load_model(model)[0], device, fastest_precision(device))


def from_other_views(teacher: EADBFFN, pixels: Tensor) -> tuple[Prediction, Tensor]:
    """The teacher's prediction and features for (N, S, S, bands) crops, each from a flipped or rotated view.

    A crop's index in the batch picks its view, and the outputs are mapped back to the crop.
    """
    views = [VIEWS[index % len(VIEWS)] for index in range(len(pixels))]
    (logits, frame), features = teacher.forward_with_features(
        torch.stack([crop.flip(flips).swapaxes(0, swap) for crop, (swap, flips, _) in zip(pixels, views, strict=True)])
    )

    def restored(batch: Tensor) -> Tensor:
        return torch.stack(
            [
                maps.swapaxes(1, 1 + swap).flip([1 + axis for axis in flips])
                for maps, (swap, flips, _) in zip(batch, views, strict=True)
            ]
        )

    signs = frame.new_tensor([signs[FRAME:].tolist() for *_, signs in views])[..., None, None]
    return Prediction(restored(logits), restored(frame) * signs), restored(features)


class Objective(nn.Module):
    """A batch to its loss terms, in the order of `names`, neither normalised nor weighted."""

    def __init__(self, network: EADBFFN, teacher: EADBFFN | None, recipe: Recipe, precision: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self.dice = recipe.losses.dice
        self.precision = precision
        # A function keeps the teacher out of the parameters, the checkpoint and train mode.
        self.teacher = teacher and (
            partial(from_other_views, teacher) if recipe.teacher_views else teacher.forward_with_features
        )
        self.names = TERMS + TEACHER_TERMS if teacher else TERMS
        self.projection = nn.Conv2d(network.feature_width, teacher.feature_width, 1) if teacher else nn.Identity()

    def forward(self, batch: Sample[Tensor]) -> Tensor:
        batch = Sample(batch.pixels, *(maps.float() for maps in batch[1:]))
        with mixed_precision(batch.pixels.device, self.precision):
            prediction, features = self.network.forward_with_features(batch.pixels)
            features = self.projection(features)
        terms = loss_terms(prediction, batch, self.dice)
        if not self.teacher:
            return terms
        with torch.no_grad():
            target, teacher_features = self.teacher(batch.pixels)
        feature_loss = 1 - functional.cosine_similarity(
            features.float(), resized(teacher_features, features.shape[2:]).float()
        )
        return torch.stack([*terms, *_distillation_terms(prediction, target, batch), feature_loss.mean()])


def _distillation_terms(prediction: Prediction, target: Prediction, batch: Sample[Tensor]) -> tuple[Tensor, ...]:
    soft_labels = target.logits.float().sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(prediction.logits.float(), soft_labels, reduction="none")
    weight = torch.maximum(batch.valid, batch.interior_weight)
    field_error = (prediction.frame.float() - target.frame.float()).square().sum(dim=1)
    return *(entropy * weight[:, None]).mean(dim=(0, 2, 3)), (field_error * soft_labels[:, 1] * batch.valid).mean()
