"""Options that several commands share."""

from typing import Annotated

from typer import Option

Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps. auto tries CUDA, then MPS, then the CPU.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes.")]
