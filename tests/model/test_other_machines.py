"""Hardware and services that the tests cannot have, stood in for by what their libraries report."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch

from footprint_cli.core.settings import NetworkSettings
from footprint_cli.errors import FootprintError
from footprint_cli.model.devices import choose_device
from footprint_cli.model.engines.accelerator import Accelerator
from footprint_cli.model.predictor import NetworkPredictor

RECENT = ["sm_75", "sm_80", "sm_90a", "sm_100"]


@pytest.mark.parametrize(
    ("builds", "cards", "chosen"),
    [
        (RECENT, [(6, 1)], "cpu"),
        (RECENT, [(7, 0)], "cpu"),
        (RECENT, [(12, 0)], "cpu"),
        (RECENT, [(8, 9)], "cuda:0"),
        (RECENT, [(6, 1), (9, 0)], "cuda:1"),
        ([*RECENT, "compute_100"], [(12, 0)], "cuda:0"),
        (["gfx90a", "gfx1100"], [(11, 0)], "cuda:0"),
    ],
)
def test_auto_takes_only_a_card_that_torch_has_kernels_for(builds, cards, chosen, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Old Card")
    assert str(choose_device("auto")) == chosen
    assert ("no kernels for the Old Card" in caplog.text) == (chosen == "cpu")
    if chosen != "cuda:0":
        with pytest.raises(FootprintError, match="no kernels"):
            choose_device("cuda")


def test_batches_shrink_when_mps_is_full_and_other_errors_pass():
    def network(pixels):
        if len(pixels) > 1:
            raise RuntimeError(message)
        return pixels

    pictures, message = [np.zeros((8, 8, 3), np.uint8)] * 3, "MPS backend out of memory (MPS allocated: 9 GB)"
    assert len(Accelerator(network, torch.device("cpu"), 1)(pictures)) == 3
    message = "something else"
    with pytest.raises(RuntimeError, match=message):
        Accelerator(network, torch.device("cpu"), 1)(pictures)


@pytest.mark.parametrize(("machine", "precision"), [("AMD64", "int8"), ("arm64", "float32"), ("aarch64", "float32")])
def test_only_x86_runs_in_int8(machine, precision, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert NetworkPredictor(NetworkSettings(device="cpu")).precision == precision


def test_the_download_of_weights_reports_nothing_about_the_machine(tmp_path):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_GET = do_HEAD

    script = "from footprint_cli.model.networks.pretrained import download_weights; download_weights('some/model')"
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plain = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
        done = subprocess.run([sys.executable, "-c", script], env=plain | hub, capture_output=True, text=True)
        server.shutdown()
    assert "--no-imagenet" in done.stderr and requests
    assert all(path.endswith("model.safetensors") and "torch" not in agent for path, agent in requests)
