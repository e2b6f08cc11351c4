"""Write the mean of models that were fine-tuned from one another: average.py OUTPUT MODEL [MODEL ...]

It has the last one's card, without the figures and the confidence, which were that model's alone.
"""

import argparse
from pathlib import Path

import torch
from msgspec.structs import replace

from footprint_cli.model.storage import load_model, save_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    networks, cards = zip(*map(load_model, arguments.models), strict=True)
    states = [network.state_dict() for network in networks]
    means = {name: torch.stack([state[name].double() for state in states]).mean(dim=0) for name in states[0]}
    networks[-1].load_state_dict(means)
    card = replace(cards[-1], figures={}, confidence=None, confidence_of_views=None)
    save_model(arguments.output, networks[-1], card)


if __name__ == "__main__":
    main()
