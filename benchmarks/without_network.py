"""What is left of `infer` when the network answers at once, as a fast GPU nearly does.

without_network.py [IMAGE [FOLDER]]

The part that no further core can share is the time in which workers hold Python's lock, which py-spy samples, and all
that the main thread does, which checkpoints, joins seams and writes. FOLDER keeps the recorded fields and the profile.
"""

import json
import pickle
import sys
import tempfile
import time
import zlib
from pathlib import Path

from measure import make, measure

from footprint_cli.core import settings
from footprint_cli.model.model_file import read_card
from footprint_cli.model.predictor import NetworkPredictor
from footprint_cli.pipeline.inference import Inference
from footprint_cli.pipeline.scene import open_scene
from footprint_cli.util.progress import silent
from footprint_cli.vector.write import Destination

AS_ON_A_GPU = settings.NetworkSettings(device="cpu", block_size=2 * settings.NetworkSettings.tile_size)
REPEATS = 3
SAMPLES_A_SECOND = 200


def key_of(picture) -> int:
    return zlib.crc32(picture[::64, ::8].tobytes())


def stand_in(engine) -> NetworkPredictor:
    return NetworkPredictor(AS_ON_A_GPU, read_card("default"), engine)


def inference(scene, predictor: NetworkPredictor, folder: Path) -> Inference:
    writing = settings.OutputSettings(overwrite=True)
    usual = settings.AreaSettings(), settings.OutlineSettings(), settings.RunSettings()
    return Inference(scene, predictor, Destination(folder / "buildings.gpkg"), writing, *usual)


def opened(image: str, predictor: NetworkPredictor):
    return open_scene((image,), settings.ImagerySettings(), settings.HeightSettings(), predictor.card)


def record(image: str, folder: Path) -> None:
    engine, fields = NetworkPredictor(AS_ON_A_GPU).start(), {}

    def recording(pictures):
        results = engine(pictures)
        fields.update(zip(map(key_of, pictures), results, strict=True))
        return results

    predictor = stand_in(recording)
    with opened(image, predictor) as scene:
        inference(scene, predictor, folder).run(0, silent)
    (folder / "fields.pickle").write_bytes(pickle.dumps(fields))


def replay(image: str, folder: Path) -> None:
    fields = pickle.loads((folder / "fields.pickle").read_bytes())
    predictor = stand_in(lambda pictures: [fields[key_of(one)] for one in pictures])
    clocks = {"wall": time.perf_counter, "cpu": time.process_time, "main": time.thread_time}
    with opened(image, predictor) as scene:
        pipeline = inference(scene, predictor, folder).pipeline
        # This loads the kernels, which a long run does once.
        pipeline.work(pipeline.planned[0])
    before = {name: clock() for name, clock in clocks.items()}
    for _ in range(REPEATS):
        with opened(image, predictor) as scene:
            summary = inference(scene, predictor, folder).run(0, silent)
    seconds = {name: (clock() - before[name]) / REPEATS for name, clock in clocks.items()}
    (folder / "seconds.json").write_text(json.dumps(seconds | {"buildings": summary.buildings}))


def profile_replay(image: str, folder: Path) -> None:
    if not (folder / "fields.pickle").exists():
        record(image, folder)
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--rate", SAMPLES_A_SECOND]
    profile = folder / "profile.txt"
    measure(*spy, "--format", "raw", "--output", profile, "--", sys.executable, __file__, "replay", image, folder)
    seconds = json.loads((folder / "seconds.json").read_text())
    samples = sum(int(line.split()[-1]) for line in profile.read_text().splitlines() if "_worker (" in line)
    # Samples count wall time, of which a busy machine gives this process only a part.
    locked = samples / SAMPLES_A_SECOND / REPEATS * min(seconds["cpu"] / seconds["wall"], 1)
    print(
        f"{seconds['buildings']:,} buildings in {seconds['cpu']:.2f} CPU s without the network. Serial: "
        f"{locked + seconds['main']:.2f} s, of which workers hold the lock for {locked:.2f} "
        f"and the main thread takes {seconds['main']:.2f}."
    )


def main(image: str = "", kept: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(kept or scratch)
        profile_replay(image or str(make("town", 5000, folder)), folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["replay"]:
        replay(sys.argv[2], Path(sys.argv[3]))
    else:
        main(*sys.argv[1:])
