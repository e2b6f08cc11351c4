"""What a user would write instead: a U-Net, traced and regularised.

    unet.py IMAGE SEGMENTATION OUTPUT plain|tuned

Random weights cost the same as trained ones but give no buildings, so the mask that is traced is a real one.
"""

import os
import sys

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features
import segmentation_models_pytorch as smp
import shapely
import torch
from buildingregulariser import regularize_geodataframe

TILE, MARGIN = 1024, 64
CORE = TILE - 2 * MARGIN


def main(image: str, segmentation: str, output: str, variant: str) -> None:
    dtype = torch.bfloat16 if variant == "tuned" else torch.float32
    layout = torch.channels_last if variant == "tuned" else torch.contiguous_format
    network = smp.Unet("resnet34", encoder_weights=None).eval().to(dtype=dtype, memory_format=layout)
    with rasterio.open(image) as scene:
        height, width = scene.shape
        pixels = np.pad(scene.read((1, 2, 3)), ((0, 0), (MARGIN, TILE), (MARGIN, TILE)))
    predicted = np.zeros((height + CORE, width + CORE), bool)
    with torch.inference_mode():
        for top in range(0, height, CORE):
            for left in range(0, width, CORE):
                tile = torch.from_numpy(pixels[None, :, top : top + TILE, left : left + TILE]) / 255
                logits = network(tile.to(dtype=dtype, memory_format=layout))[0, 0, MARGIN:-MARGIN, MARGIN:-MARGIN]
                predicted[top : top + CORE, left : left + CORE] = (logits > 0).numpy()

    with rasterio.open(segmentation) as saved:
        mask = saved.read(1) > 127
        traced = rasterio.features.shapes(mask.view(np.uint8), mask, transform=saved.transform)
        buildings = gpd.GeoDataFrame(geometry=[shapely.geometry.shape(shape) for shape, _ in traced], crs=saved.crs)
    if buildings.crs.is_geographic:
        buildings = buildings.to_crs(buildings.estimate_utm_crs())
    regularize_geodataframe(buildings[buildings.area > 4], num_cores=os.cpu_count()).to_file(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
