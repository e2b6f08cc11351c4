"""footprint beside its peers, in one run: against_peers.py PEERS_PYTHON [IMAGE]"""

import sys
import tempfile
from pathlib import Path

from measure import FOOTPRINT, make, measure, report

PEERS = Path(__file__).with_name("peers")
# The peer's figure leaves out its imports and reading. Ours leaves out only the imports and a first call.
POLYGONIZE = """
import sys, time, footprint_cli
for _ in range(2):
    started = time.process_time()
    footprint_cli.polygonize(*sys.argv[1:], overwrite=True)
print(time.process_time() - started)
"""


def main(python: str, image: str | Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rasters, output = folder / "rasters", folder / "buildings.gpkg"
        image = image or make("town", 5000, folder)
        infer = [FOOTPRINT, "infer", "-o", output, "--overwrite", "--quiet", "--device", "cpu"]
        print(measure(*infer, image, "--save-rasters", rasters).printed)

        report("footprint --help", measure(FOOTPRINT, "--help", repeats=5))
        ours = measure(*infer, image, repeats=3)
        report("footprint infer", ours)
        measure(*infer, image, "--verbose")
        for form in ("striped", "reprojected"):
            run = measure(*infer, make("encoded", image, form, folder), repeats=3)
            report(f"footprint infer, a {form} copy", run, f"{run.seconds / ours.seconds:.2f}x the time")
        for variant in ("plain", "tuned"):
            peer = measure(
                python, PEERS / "unet.py", image, rasters / "segmentation.tif", folder / "unet.gpkg", variant
            )
            report(f"U-Net script, {variant}", peer, f"{peer.seconds / ours.seconds:.1f}x footprint's time")

        report(
            "footprint polygonize", measure(FOOTPRINT, "polygonize", rasters, "-o", output, "--overwrite", repeats=3)
        )
        own_seconds = float(measure(sys.executable, "-c", POLYGONIZE, rasters, output).printed)
        peer = measure(python, PEERS / "reference_asm.py", rasters, folder / "asm.gpkg")
        peer_seconds = float(peer.printed.split()[-1])
        note = f"{peer_seconds:.0f} CPU s in the call, {peer_seconds / own_seconds:.0f}x footprint's {own_seconds:.2f}"
        report("ASM of pytorch-segmentation-models-trainer", peer, note)


if __name__ == "__main__":
    main(*sys.argv[1:])
