"""Options that `changes` declares for itself."""

from typing import Annotated

from typer import Option

Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Layer = Annotated[str | None, Option(help="The layer to read, if the file has several.")]
Encoding = Annotated[
    str | None, Option(help="The encoding of a Shapefile's text, such as cp1250. [default: as its files say]")
]
SourceCrs = Annotated[str | None, Option(help="The imagery's CRS, such as EPSG:25832, or a file that holds it.")]
