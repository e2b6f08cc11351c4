"""How two results differ, and whether they do so along tile borders: agreement.py FIRST SECOND [IMAGE TILE_SIZE ...]"""

import sys

import geopandas as gpd
import numpy as np
import rasterio
import rasterio.features

from footprint_cli.pipeline.tile_layout import TileLayout

BAND = 16

if __name__ == "__main__":
    first, second = (gpd.read_file(path, layer="buildings").geometry for path in sys.argv[1:3])
    if sorted(first.to_wkb()) == sorted(second.to_wkb()):
        print(f"the same {len(first):,} features")
    elif not sys.argv[3:]:
        sys.exit("The features differ.")
    else:
        with rasterio.open(sys.argv[3]) as image:
            a, b = (
                rasterio.features.rasterize(layer, image.shape, transform=image.transform) > 0
                for layer in (first, second)
            )
        near = np.zeros(a.shape, bool)
        on_borders = 0
        beside = 0
        for layout in (TileLayout.covering(a.shape, int(size), 1) for size in sys.argv[4:]):
            for view, found, axis in ((near, [a, b], layout.rows), (near.T, [a.T, b.T], layout.columns)):
                walls = sum(np.count_nonzero(mask[1:] != mask[:-1], axis=1) for mask in found)
                for cut in axis.cuts[1:-1]:
                    view[cut - BAND : cut + BAND] = True
                    on_borders += walls[cut - 2 : cut + 1].mean()
                    beside += walls[cut - BAND : cut + BAND].mean()
        print(
            f"iou {(a & b).sum() / (a | b).sum():.4f}; within {BAND} px of a tile border lie "
            f"{near[a ^ b].mean():.0%} of the differences and {near[a | b].mean():.0%} of the buildings; "
            f"walls run along the borders {on_borders / beside:.2f} times as often as beside them"
        )
