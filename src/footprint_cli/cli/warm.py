import footprint_cli
from footprint_cli.cli.command import command
from footprint_cli.cli.console import Console
from footprint_cli.core import settings


@command(settings.WarmSettings, example="footprint warm --model tuned.safetensors")
def warm(console: Console, **options: object) -> None:
    """Fill every cache, so that no later run waits for one. It is for building containers."""
    footprint_cli.warm(**options)
    console.report({"model": options["model"]}, "The caches are ready.")
