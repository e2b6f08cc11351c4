"""python -m footprint_cli.synthetic IMAGE LABELS"""

from pathlib import Path

import typer

from footprint_cli.synthetic import generate_town


def main(image: Path, labels: Path, seed: int = 0, size: int = 1024) -> None:
    """Write a generated town as a GeoTIFF of SIZE pixels a side, and its buildings as a vector layer."""
    town = generate_town(seed, (size, size))
    town.save(image, labels)
    print(f"Wrote {image} and {labels}: a generated town of {len(town.polygons):,} buildings.")


if __name__ == "__main__":
    typer.run(main)
