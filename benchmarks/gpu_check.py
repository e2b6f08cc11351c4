"""Check and time everything on a GPU, on generated data: gpu_check.py [DEVICE [tiny]]

It goes on past a failed check, and then ends with status 1. `cpu tiny` tries the script itself.
"""

import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import inputs
import numpy as np
import shapely
import torch

import footprint_cli
from footprint_cli.core.settings import NetworkSettings
from footprint_cli.model.devices import choose_device
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.synthetic import generate_town

ROOF_MODEL = Path(__file__).parents[1] / "models/roofs.safetensors"
RECIPE = """
train = [{ dataset = "towns", count = 1 }]
validation = [{ dataset = "towns", count = 1, first_seed = 0 }]
"""
SCENE_SIDE = 5000
LONG_RUN_SECONDS = 45
MAX_SCENES_A_SIDE = 6


def timed(function: Callable, *arguments: object, **options: object) -> tuple:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def iou(first, second) -> float:
    first, second = (shapely.union_all(layer.geometry) for layer in (first, second))
    return (first & second).area / (first | second).area


def expect(holds: bool, finding: str) -> str:
    if not holds:
        raise AssertionError(finding)
    return finding


@dataclass
class Checks:
    device: str
    is_tiny: bool
    folder: Path

    @cached_property
    def side(self) -> int:
        return 400 if self.is_tiny else 2 * inputs.SIDE

    @cached_property
    def town(self) -> Path:
        return inputs.scene(self.side, self.folder).rename(self.folder / "town.vrt")

    def infer(self, *arguments: object, **options: object):
        return footprint_cli.infer(*arguments, device=self.device, **options)

    def against_the_cpu(self) -> str:
        exact = footprint_cli.infer(self.town, device="cpu", precision="float32", first_look=False)
        found = self.infer(self.town)
        overlap = iou(found, exact)
        finding = f"{len(found):,} buildings and the CPU's {len(exact):,} in float32, with an IoU of {overlap:.4f}"
        # On the CPU itself, the usual precision is int8.
        return expect(overlap > (0.9 if self.device == "cpu" else 0.99), finding)

    def batches(self) -> str:
        """A tile's result must not depend on the tiles that share its batch."""
        layers = [
            self.infer(self.town, tile_size=256, block_size=block_size, threads=threads)
            for block_size, threads in ((256, 1), (256, 16), (768, 16))
        ]
        versions = {tuple(sorted(layer.geometry.to_wkb())) for layer in layers}
        return expect(len(versions) == 1, f"{len(versions)} distinct results from 3 block sizes and numbers of threads")

    def long_run(self) -> str:
        """As many scenes as fit the time, to a GeoPackage."""
        scene_side = self.side if self.is_tiny else SCENE_SIDE
        output = self.folder / "long.gpkg"
        scene = inputs.scene(scene_side, self.folder)
        one, seconds = min((timed(self.infer, scene, output, overwrite=True) for _ in range(2)), key=lambda run: run[1])
        across = 2 if self.is_tiny else int(np.clip((LONG_RUN_SECONDS / seconds) ** 0.5, 1, MAX_SCENES_A_SIDE))
        many, seconds = timed(self.infer, inputs.scene(across * scene_side, self.folder), output, overwrite=True)
        finding = (
            f"{across**2 / seconds:.2f} scenes of {scene_side}x{scene_side} a second, {many.buildings:,} buildings"
        )
        return expect(0.7 < many.buildings / one.buildings / across**2 < 1.3, finding)

    def small_sheets(self) -> str:
        found, seconds = timed(self.infer, inputs.scattered(2 if self.is_tiny else 192, self.folder))
        return expect(len(found) > 0, f"{len(found):,} buildings on scattered sheets in {seconds:.1f} s")

    def out_of_memory(self) -> str | None:
        """torch's allocator is capped after the engine has sized its batches, as if another program took the memory."""
        device = choose_device(self.device)
        if device.type != "cuda":
            return None
        pictures = [generate_town(seed, (1024, 1024)).pixels for seed in range(2)] * 4
        engine = NetworkPredictor(NetworkSettings(device=self.device, batch_size=len(pictures))).start()
        total = torch.cuda.get_device_properties(device).total_memory
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        idle = torch.cuda.memory_reserved(device)
        expected = engine(pictures)
        needed = torch.cuda.max_memory_allocated(device) - torch.cuda.memory_allocated(device)

        def with_room(room: float) -> list[np.ndarray]:
            torch.cuda.empty_cache()
            torch.cuda.set_per_process_memory_fraction((idle + room) / total, device)
            try:
                return engine(pictures)
            finally:
                torch.cuda.set_per_process_memory_fraction(1.0, device)

        errors = -torch.cuda.memory_stats(device)["num_ooms"]
        worst = abs(np.array(with_room(0.4 * needed), np.int16) - expected).max()
        errors += torch.cuda.memory_stats(device)["num_ooms"]
        finding = expect(errors > 0 and worst <= 8, f"{errors} errors, then fields within {worst} of 255")
        try:
            with_room(0)
        except footprint_cli.FootprintError as error:
            return expect("--tile-size" in str(error), f"{finding}; with no room: {error}")
        raise AssertionError("A tile ran without any room.")

    def roofs(self) -> str:
        side = 500 if self.is_tiny else 4000
        inputs.fine_town(side, self.folder)
        given = {"buildings": self.folder / "houses.gpkg", "model": ROOF_MODEL}
        exact = footprint_cli.roofs(self.folder / "fine.vrt", device="cpu", **given)
        found, seconds = timed(footprint_cli.roofs, self.folder / "fine.vrt", device=self.device, **given)
        finding = f"{len(found):,} faces in {seconds:.1f} s, and {len(exact):,} on the CPU"
        return expect(len(exact) > 0 and abs(len(found) / len(exact) - 1) < 0.05, finding)

    @cached_property
    def surface(self) -> Path:
        inputs.surface(self.side, self.folder)
        return self.folder / "dsm.tif"

    def heights(self) -> str:
        found, seconds = timed(self.infer, self.town, height=self.surface)
        median, expected = found.height_m.median(), np.median(inputs.TOWN.heights)
        finding = f"a median of {median:.1f} m where the town's is {expected:.1f}, in {seconds:.1f} s"
        return expect(found.height_m.notna().mean() > 0.9 and abs(median - expected) < 3, finding)

    def training(self) -> str:
        """The bundled model gains a band for height, trains, validates, and then infers on this device."""
        recipe, model = self.folder / "towns.toml", self.folder / "tuned.safetensors"
        recipe.write_text(RECIPE)
        steps, batch_size, crop_size = (2, 2, 64) if self.is_tiny else (30, 8, 256)
        schedule = {"epochs": 1, "steps_per_epoch": steps, "batch_size": batch_size, "crop_size": crop_size}
        summary = footprint_cli.train(
            recipe, model, start_from="default", inputs="both", device=self.device, **schedule
        )
        (figures,) = summary.figures.values()
        finding = f"{summary.steps} steps in {summary.seconds:.1f} s, to an IoU of {figures['iou']:.3f}"
        expect(figures["iou"] > 0.7, finding)
        found = self.infer(self.town, height=self.surface, model=model)
        return expect(len(found) > 0, f"{finding}; that model finds {len(found):,} buildings")


def main(device: str = "cuda", size: str = "") -> int:
    try:
        chosen = choose_device(device)
    except footprint_cli.FootprintError as error:
        sys.exit(str(error))
    print(torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else chosen, "with torch", torch.__version__)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(device, size == "tiny", Path(folder))
        for check in (
            checks.against_the_cpu,
            checks.batches,
            checks.long_run,
            checks.small_sheets,
            checks.out_of_memory,
            checks.roofs,
            checks.heights,
            checks.training,
        ):
            started = time.perf_counter()
            try:
                finding = check()
                verdict = f"passed: {finding}" if finding else "skipped: it needs CUDA"
            except Exception:
                failures += 1
                verdict = f"FAILED\n{traceback.format_exc()}"
            print(f"{check.__name__:16} {time.perf_counter() - started:6.1f} s  {verdict}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
