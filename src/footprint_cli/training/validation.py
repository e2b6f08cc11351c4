"""How well a network fits scenes that it does not learn from."""

import numpy as np
import torch

from footprint_cli.networks.devices import fastest_precision, mixed_precision
from footprint_cli.networks.ea_dbffn import EADBFFN
from footprint_cli.training.cache import CachedScene
from footprint_cli.training.walls import survey
from footprint_cli.window import Window

SIDE = 1024


@torch.no_grad()
def pixel_iou(network: EADBFFN, scenes: list[CachedScene], device: torch.device) -> float:
    shared = joined = 0
    for scene in scenes:
        pixels = scene.pixels()
        whole = Window(0, 0, *pixels.shape[:2])
        for window in whole.split(SIDE, SIDE):
            height, width = window.shape
            crop = pixels[window.within(whole)]
            padding = (0, -height % network.size_multiple), (0, -width % network.size_multiple), (0, 0)
            batch = torch.from_numpy(np.pad(crop[..., :3], padding))[None].to(device)
            with mixed_precision(device, fastest_precision(device, training=True)):
                found = (network(batch).logits[0, 0, :height, :width] > 0).cpu().numpy()
            walls = scene.walls(window).moved(np.array([[1, 0, -window.left], [0, 1, -window.top]]))
            true, valid = survey(walls, window.shape, reach=2).coverage > 0.5, crop[..., 3] > 0
            shared += int(np.count_nonzero(found & true & valid))
            joined += int(np.count_nonzero((found | true) & valid))
    return shared / joined if joined else 1.0
