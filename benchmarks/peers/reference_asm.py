"""The Active Skeleton Model of pytorch-segmentation-models-trainer, on rasters that footprint saved.

    reference_asm.py RASTERS OUTPUT

Prints the CPU seconds of the polygonizer alone. Its defaults switch the optimiser off, so it gets Girard's settings.
"""

import os
import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook


def read(path: Path) -> torch.Tensor:
    with rasterio.open(path) as saved:
        return torch.from_numpy(saved.read(out_dtype=np.float32)).mul_(saved.scales[0]).add_(saved.offsets[0])[None]


def drop_undefined_gradients(optimiser: torch.optim.Optimizer, *_: object) -> None:
    """A few nodes of a large scene get NaN gradients, which would end its run."""
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            parameter.grad.nan_to_num_(0, 0, 0)


def main(rasters: str, output: str) -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    # It still uses names that NumPy has dropped.
    vars(np).update(float=float, int=int)
    from pytorch_segmentation_models_trainer.tools.polygonization.methods import active_skeletons
    from pytorch_segmentation_models_trainer.tools.polygonization.polygonizer import ASMConfig

    segmentation, field = (read(Path(rasters) / name) for name in ("segmentation.tif", "crossfield.tif"))
    # It writes a direction as row + i·column, which conjugates c0 and takes c2 to minus its conjugate.
    field[:, 1:3] *= -1
    register_optimizer_step_pre_hook(drop_undefined_gradients)
    started = time.process_time()
    (polygons,), _ = active_skeletons.polygonize(
        segmentation, field, ASMConfig(lr=0.1, gamma=0.995, tolerance=1, min_area=10)
    )
    print(time.process_time() - started)
    with rasterio.open(Path(rasters) / "segmentation.tif") as saved:
        on_map = shapely.transform(polygons, lambda x, y: saved.transform * (x + 0.5, y + 0.5), interleaved=False)
        gpd.GeoSeries(on_map, crs=saved.crs).to_file(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
