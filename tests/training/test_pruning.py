import pytest
import torch
from msgspec.structs import replace
from support import footprint

from footprint_cli.model.card import EADBFFNConfig, ModelCard
from footprint_cli.model.model_file import read_card
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.storage import save_model
from footprint_cli.training.pruning import pruned_weights

WIDE = ModelCard(EADBFFNConfig("resnet18"), 0.3)


@pytest.mark.parametrize("has_branches", [True, False])
def test_channels_that_repeat_others_are_pruned_without_any_change(has_branches):
    torch.manual_seed(0)
    config = replace(WIDE.architecture, mask_branch=has_branches, edge_branch=has_branches)
    wide = EADBFFN(replace(WIDE, architecture=config)).eval().requires_grad_(False)
    narrow = EADBFFN(replace(WIDE, architecture=replace(config, inner_widths=(32, 64), width=16))).eval()
    writers = (
        "layer1.0.conv1",
        "layer1.1.conv1",
        "layer2.0.conv1",
        "layer2.1.conv1",
        "shared.0.0",
        "shared.1.0",
        "mix",
    )
    for name, value in wide.named_parameters():
        if name.rpartition(".")[0].endswith(writers):
            value[1::2] = value[::2]
    calibration, other = torch.randint(256, (2, 2, 96, 96, 3), dtype=torch.uint8)
    expected = wide(other).logits
    narrow.load_state_dict(pruned_weights(wide, narrow, [calibration]))
    assert (narrow(other).logits - expected).abs().max() < 0.05 * expected.std((0, 2, 3)).min()


def test_train_writes_the_narrower_model_and_refuses_a_wider_one(tmp_path):
    save_model(tmp_path / "wide.safetensors", EADBFFN(WIDE), WIDE)
    command = ["train", "--recipe", "r.toml", "--from", "wide.safetensors", "-o", "m.safetensors", "--overwrite"]
    recipe = (
        'train = [{ dataset = "towns", count = 1 }]\nepochs = 1\nsteps_per_epoch = 1\nbatch_size = 1\ncrop_size = 64\n'
    )
    (tmp_path / "r.toml").write_text(recipe + "prune_to = { inner_widths = [80], width = 16 }")
    assert "already narrower" in footprint(*command, cwd=tmp_path, code=2).stderr
    (tmp_path / "r.toml").write_text(recipe + "prune_to = { inner_widths = [16, 32], width = 16 }")
    footprint(*command, cwd=tmp_path)
    assert read_card(tmp_path / "m.safetensors").architecture == EADBFFNConfig(
        "resnet18", width=16, inner_widths=(16, 32)
    )
