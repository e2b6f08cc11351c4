"""The command line. Commands import their libraries when they run, so that --help is instant."""

import gc
import os
import sys
import traceback
from typing import Annotated

import typer

from footprint_cli import __version__
from footprint_cli.cli import (
    apply,
    calibrate,
    changes,
    compare,
    evaluate,
    export,
    heights,
    infer,
    info,
    polygonize,
    preview,
    roofs,
    train,
)
from footprint_cli.cli.command import GroupedHelp
from footprint_cli.cli.signals import end_soon_after_signals
from footprint_cli.errors import FootprintError, SettingError, without_secrets
from footprint_cli.util.http_settings import HTTP_SETTINGS

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    infer.infer,
    info.info,
    polygonize.polygonize,
    preview.preview,
    heights.heights,
    roofs.roofs,
    evaluate.evaluate,
    compare.compare,
    changes.changes,
    apply.apply,
    train.train,
    calibrate.calibrate,
    export.export,
):
    app.command(cls=GroupedHelp)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"footprint {__version__}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Building polygons from aerial and satellite images."""


def main() -> None:
    # The libraries hold half a million objects. Searching them for cycles, at exit too, takes a third of a short run.
    gc.set_threshold(50_000)
    end_soon_after_signals()
    # The vector libraries each bring a GDAL of their own, and all read the environment.
    for name, value in HTTP_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        app(prog_name="footprint")
    except (FootprintError, OSError) as error:
        typer.echo(f"Error: {without_secrets(error)}", err=True)
        sys.exit(2 if isinstance(error, SettingError) else 1)
    except Exception:
        typer.echo(without_secrets(traceback.format_exc()), err=True, nl=False)
        sys.exit(1)
    finally:
        gc.freeze()
