"""The public weights that training starts from."""

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from footprint_cli.errors import FootprintError


def download_weights(repository: str) -> dict[str, Tensor]:
    """The tensors of a Hugging Face repository's `model.safetensors`, by name."""
    from huggingface_hub import constants, hf_hub_download

    # The environment variable of this name is read only once, and the caller may have imported the library already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except (OSError, SafetensorError) as error:
        raise FootprintError(
            f"Cannot download the pretrained weights {repository} from huggingface.co. "
            "Check the connection, or pass --no-imagenet to start from random weights."
        ) from error
