"""How fast one core makes training crops, from generated towns."""

import tempfile
import time
from pathlib import Path

import cv2

from footprint_cli.datasets.source_settings import TownSource
from footprint_cli.datasets.sources import source_entries
from footprint_cli.training.cache import cached
from footprint_cli.training.crops import Crops
from footprint_cli.training.recipe import Recipe
from footprint_cli.util.progress import silent

if __name__ == "__main__":
    cv2.setNumThreads(1)
    source = TownSource(count=8)
    with tempfile.TemporaryDirectory() as folder:
        store = cached(source_entries(source, Path(), "train", 0.3), Path(folder), silent)
        for size, count in ((192, 600), (512, 100)):
            crops = Crops([store], Recipe(train=(source,), crop_size=size))
            crops[0]
            started = time.process_time()
            for index in range(count):
                crops[index]
            rate = count * size**2 / 1e6 / (time.process_time() - started)
            print(f"training crops of {size} px: {rate:.1f} megapixels a CPU second")
