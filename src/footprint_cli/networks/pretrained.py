"""The public weights that training starts from."""

from safetensors.torch import load_file
from torch import Tensor

from footprint_cli.errors import FootprintError


def download_weights(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise FootprintError(
            f"Cannot download the pretrained weights {repository} from huggingface.co. "
            "Check the connection, or pass --no-imagenet to start from random weights."
        ) from error
