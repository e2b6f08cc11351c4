import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import save_file
from torch.nn import functional

from footprint_cli.errors import FootprintError
from footprint_cli.model.card import PRESETS, EADBFFNConfig, ModelCard
from footprint_cli.model.engines.field_network import fuse_for_inference
from footprint_cli.model.model_file import BUNDLED_MODEL
from footprint_cli.model.networks.dual_task import DualTaskDecoder, EdgeBranch, MaskBranch
from footprint_cli.model.networks.ea_dbffn import EADBFFN
from footprint_cli.model.storage import load_model, save_model, write_tensors


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(
    ("mask", "edge", "guidance", "expected"),
    [
        (False, False, False, 55_680),
        (False, True, False, 68_609),
        (True, False, False, 130_436),
        (True, True, False, 143_365),
        (True, True, True, 143_365 + 450),
    ],
)
def test_paper_decoder_has_the_parameters_of_table_1(mask, edge, guidance, expected):
    decoder = DualTaskDecoder(replace(PRESETS["paper"], mask_branch=mask, edge_branch=edge, guidance=guidance), 1)
    plain_heads = sum(count(head) for head, on in ((decoder.mask, mask), (decoder.edge, edge)) if not on)
    assert count(decoder) - plain_heads == expected
    assert decoder(torch.zeros(2, 32, 8, 8)).shape == (2, 2, 8, 8)


def test_paper_backbone_is_the_frame_field_unet():
    network = EADBFFN(ModelCard(PRESETS["paper"], 0.3)).eval()
    assert round((count(network.encoder) + count(network.upsampler)) / 1e6, 1) == 74.6
    with torch.no_grad():
        logits, frame = network(torch.zeros(1, 64, 128, 3, dtype=torch.uint8))
    assert (logits.shape, frame.shape) == ((1, 2, 64, 128), (1, 4, 64, 128))


def test_edge_branch_equals_sobel_and_laplacian_then_mixing():
    branch, features = EdgeBranch(5, 1), torch.randn(2, 5, 9, 9)
    sobel = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
    laplacian = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
    filtered = [
        functional.conv2d(features, k.expand(5, 1, 3, 3), padding=1, groups=5) for k in (sobel, sobel.T, laplacian)
    ]
    expected = branch.output(functional.elu(branch.mix(torch.cat(filtered, dim=1))))
    torch.testing.assert_close(branch(features), expected)


def test_mask_branch_follows_equations_1_to_3():
    branch, features = MaskBranch(5, 1), torch.randn(2, 5, 9, 9)
    wide, narrow = branch.wide(features), branch.narrow(features)
    attention = branch.attention(torch.cat([wide, narrow], dim=1)).softmax(dim=1)
    fused = attention[:, :1] * wide + attention[:, 1:] * narrow
    torch.testing.assert_close(branch(features), branch.output(fused * branch.gate(fused).sigmoid()))


@pytest.mark.parametrize("upsampler", ["additive", "unet"])
def test_fusing_for_inference_changes_no_output(upsampler):
    torch.manual_seed(0)
    network = EADBFFN(ModelCard(EADBFFNConfig("resnet18", upsampler), 0.3)).eval()
    pixels = torch.randint(255, (1, 64, 64, 3), dtype=torch.uint8)
    expected = network(pixels)
    fused = fuse_for_inference(network, torch.device("cpu"), torch.float32)
    assert fused.decoder.mask.wide.out_channels == 16
    torch.testing.assert_close(fused(pixels), expected, atol=1e-5, rtol=1e-4)


def test_the_field_does_not_train_the_segmentation():
    network = EADBFFN(ModelCard(EADBFFNConfig("resnet18"), 0.3))
    network(torch.randint(255, (2, 32, 32, 3), dtype=torch.uint8)).frame.sum().backward()
    assert all(parameter.grad is None for parameter in network.decoder.parameters())
    assert network.encoder.conv1.weight.grad.any()


def test_a_transformer_beside_the_encoder_takes_any_size_and_informs_the_result():
    network = EADBFFN(ModelCard(EADBFFNConfig("resnet18", context="dinov2-small"), 0.3))
    prediction, features = network.forward_with_features(torch.randint(255, (2, 48, 80, 3), dtype=torch.uint8))
    prediction.logits.square().sum().backward()
    assert (prediction.logits.shape, features.shape) == ((2, 2, 48, 80), (2, network.feature_width, 4, 7))
    assert network.context.transformer.patches.weight.grad.any()


def test_the_bundled_model_has_a_full_card():
    card = load_model("default")[1]
    assert (card.resolution, card.bands) == (0.3, ("red", "green", "blue"))
    assert any("OpenStreetMap" in credit.data for credit in card.credits)
    assert card.figures["world/val"]["iou"] > 0.6
    assert BUNDLED_MODEL.stat().st_size < 25e6


def test_a_model_file_keeps_its_card_and_weights(tmp_path):
    card = ModelCard(EADBFFNConfig("resnet18", guidance=False), 0.5, figures={"scene": {"iou": 0.5}})
    network = EADBFFN(card)
    save_model(tmp_path / "model.safetensors", network, card)
    loaded, loaded_card = load_model(tmp_path / "model.safetensors")
    assert loaded_card == card
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=1e-3, rtol=1e-3)


def test_other_files_are_refused_as_models(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickle.pt")
    save_file({"weight": torch.ones(1)}, tmp_path / "foreign")
    (tmp_path / "cut").write_bytes(BUNDLED_MODEL.read_bytes()[:100_000])
    write_tensors(tmp_path / "newer", {}, "model", 99, {})
    write_tensors(tmp_path / "hollow", {}, "model", 2, ModelCard(EADBFFNConfig(), 0.3))
    causes = {"pickle.pt": "not a footprint model", "foreign": "not a footprint model", "cut": "damaged"}
    for name, cause in (causes | {"newer": "Upgrade", "hollow": "do not fit", "absent": "does not exist"}).items():
        with pytest.raises(FootprintError, match=cause):
            load_model(tmp_path / name)
