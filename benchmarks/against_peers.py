"""footprint beside its peers, in one run: against_peers.py PEERS_PYTHON [IMAGE [NAME ...]]

The names are tuned and plain, for the U-Net script; asm; and encodings.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import FOOTPRINT, Run, make, measure, report

PEERS = Path(__file__).with_name("peers")
# The peer's figure leaves out its imports and reading. Ours leaves out only the imports and a first call.
POLYGONIZE = """
import sys, time, footprint_cli
for _ in range(2):
    started = time.process_time()
    footprint_cli.polygonize(*sys.argv[1:], overwrite=True)
print(time.process_time() - started)
"""


def encodings(image: Path, folder: Path, ours: Run) -> None:
    for form in ("striped", "reprojected"):
        run = infer(make("encoded", image, form, folder), folder, repeats=3)
        report(f"footprint infer, a {form} copy", run, f"{run.seconds / ours.seconds:.2f}x the time")


def unet(python: str, variant: str, image: Path, folder: Path, ours: Run) -> None:
    peer = measure(python, PEERS / "unet.py", image, folder / "rasters/segmentation.tif", folder / "unet.gpkg", variant)
    report(f"U-Net script, {variant}", peer, f"{peer.seconds / ours.seconds:.1f}x footprint's time")


def asm(python: str, folder: Path) -> None:
    rasters, output = folder / "rasters", folder / "buildings.gpkg"
    report("footprint polygonize", measure(FOOTPRINT, "polygonize", rasters, "-o", output, "--overwrite", repeats=3))
    own_seconds = float(measure(sys.executable, "-c", POLYGONIZE, rasters, output).printed)
    peer = measure(python, PEERS / "reference_asm.py", rasters, folder / "asm.gpkg")
    peer_seconds = float(peer.printed.split()[-1])
    note = f"{peer_seconds:.0f} CPU s in the call, {peer_seconds / own_seconds:.0f}x footprint's {own_seconds:.2f}"
    report("ASM of pytorch-segmentation-models-trainer", peer, note)


def infer(image: Path, folder: Path, *options: object, repeats: int = 1) -> Run:
    output = ("-o", folder / "buildings.gpkg", "--overwrite", "--quiet")
    return measure(FOOTPRINT, "infer", image, *output, "--device", "cpu", *options, repeats=repeats)


def main(python: str, given: str = "", *names: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        image = Path(given) if given else make("town", 5000, folder)
        print(infer(image, folder, "--save-rasters", folder / "rasters").printed)
        report("footprint --help", measure(FOOTPRINT, "--help", repeats=5))
        ours = infer(image, folder, repeats=3)
        report("footprint infer", ours)
        infer(image, folder, "--verbose")
        benchmarks = {
            "tuned": partial(unet, python, "tuned", image, folder, ours),
            "plain": partial(unet, python, "plain", image, folder, ours),
            "asm": partial(asm, python, folder),
            "encodings": partial(encodings, image, folder, ours),
        }
        for chosen in names or benchmarks:
            benchmarks[chosen]()


if __name__ == "__main__":
    main(*sys.argv[1:])
