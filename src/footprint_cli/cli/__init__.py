"""The command line. Commands import their libraries when they run, so that --help is instant."""

import gc
import os
import signal
import sys
from functools import cache
from typing import Annotated

import typer

from footprint_cli import __version__
from footprint_cli.cli.failures import Failure, failure_of, report_failure
from footprint_cli.cli.signals import end_soon_after_signals
from footprint_cli.cli.subcommands import app
from footprint_cli.util.http_settings import HTTP_SETTINGS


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
    """Building polygons from aerial and satellite images.

    Any option can come from a variable: --min-area from FOOTPRINT_MIN_AREA, or for one command from
    FOOTPRINT_INFER_MIN_AREA.
    """


@cache
def _report_interruption() -> None:
    report_failure(app, Failure("interrupted", "The command was stopped by a signal.", text=""))


def main() -> None:
    # The libraries hold half a million objects. Searching them for cycles, at exit too, takes a third of a short run.
    gc.set_threshold(50_000)
    end_soon_after_signals(_report_interruption)
    # The vector libraries each bring a GDAL of their own, and all read the environment.
    for name, value in HTTP_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        status = app(prog_name="footprint", standalone_mode=False)
    except SystemExit as ending:
        status = ending.code
    except Exception as error:
        failure = failure_of(error)
        report_failure(app, failure)
        status = failure.status
    finally:
        gc.freeze()
    if status in (128 + signal.SIGINT, 128 + signal.SIGTERM):
        _report_interruption()
    sys.exit(status)
