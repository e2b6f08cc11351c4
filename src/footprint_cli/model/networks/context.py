"""A pretrained DINOv2 vision transformer beside the encoder: more accurate on little data, and far more costly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from footprint_cli.model.networks.pretrained import download_weights

WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}
DEPTH = 12
HEAD_WIDTH = 64
PATCH = 14
POSITIONS = 37
TOKEN_PITCH = 12
"""Pixels of imagery a token. The image is enlarged to suit."""


def resized(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.interpolate(maps, shape, mode="bilinear")


class TransformerBlock(nn.Module):
    """A pre-norm block with LayerScale, on (N, tokens, width).

    Model files fix the layers' names: `attend` is the QKV projection, and `widen` and `narrow` are the MLP.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, 1e-6)
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.attend = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.widen = nn.Linear(width, 4 * width)
        self.narrow = nn.Linear(4 * width, width)
        self.scale1 = nn.Parameter(torch.ones(width))
        self.scale2 = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.attend(self.norm1(tokens)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(self.project(attended), self.scale1)
        return tokens.addcmul(self.narrow(functional.gelu(self.widen(self.norm2(tokens)))), self.scale2)


class VisionTransformer(nn.Module):
    """(N, 3, H, W) to (N, width, H / 12, W / 12) features after its middle block and after its last."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.width = WIDTHS[name]
        self.patches = nn.Conv2d(3, self.width, PATCH, PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn(1, self.width, POSITIONS, POSITIONS))
        self.summary = nn.Parameter(torch.zeros(1, 1, self.width))
        self.blocks = nn.ModuleList(TransformerBlock(self.width) for _ in range(DEPTH))

    def forward(self, image: Tensor) -> list[Tensor]:
        shape = tuple((side + TOKEN_PITCH // 2) // TOKEN_PITCH for side in image.shape[2:])
        patches = self.patches(resized(image, tuple(PATCH * side for side in shape))) + resized(self.positions, shape)
        tokens = torch.cat([self.summary.expand(image.shape[0], 1, -1), patches.flatten(2).mT], dim=1)
        features = []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in (DEPTH // 2, DEPTH):
                features.append(functional.layer_norm(tokens[:, 1:], (self.width,)).mT.unflatten(2, shape))
        return features

    def load_pretrained_weights(self) -> None:
        weights = download_weights(f"facebook/{self.name}")
        positions = weights["embeddings.position_embeddings"]
        state = {
            "summary": weights["embeddings.cls_token"] + positions[:, :1],
            "positions": positions[:, 1:].mT.unflatten(2, (POSITIONS, POSITIONS)),
        }
        layers = {"patches": ["embeddings.patch_embeddings.projection"]}
        parts = {
            "norm1": ["norm1"],
            "attend": [f"attention.attention.{role}" for role in ("query", "key", "value")],
            "project": ["attention.output.dense"],
            "norm2": ["norm2"],
            "widen": ["mlp.fc1"],
            "narrow": ["mlp.fc2"],
        }
        for block in range(DEPTH):
            ours, theirs = f"blocks.{block}", f"encoder.layer.{block}"
            layers |= {f"{ours}.{part}": [f"{theirs}.{name}" for name in names] for part, names in parts.items()}
            state |= {f"{ours}.scale{half}": weights[f"{theirs}.layer_scale{half}.lambda1"] for half in (1, 2)}
        for layer, names in layers.items():
            for kind in ("weight", "bias"):
                state[f"{layer}.{kind}"] = torch.cat([weights[f"{name}.{kind}"] for name in names])
        self.load_state_dict(state)


class Context(nn.Module):
    """Adds the transformer's features to the two deepest levels of a pyramid, and returns its last ones too."""

    def __init__(self, name: str, widths: list[int]) -> None:
        super().__init__()
        self.transformer = VisionTransformer(name)
        self.adapters = nn.ModuleList(nn.Conv2d(2 * self.transformer.width, width, 1) for width in widths[-2:])

    def forward(self, image: Tensor, pyramid: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        features = self.transformer(image)
        both = torch.cat(features, dim=1)
        fused = [
            level + resized(adapter(both), level.shape[2:])
            for level, adapter in zip(pyramid[-2:], self.adapters, strict=True)
        ]
        return pyramid[:-2] + fused, features[-1]
