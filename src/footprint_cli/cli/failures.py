"""A failure as a message on stderr, an exit status and, with --json, an object for a script."""

import errno
import io
import json
import sys
import traceback
from dataclasses import dataclass
from typing import Any

import typer

from footprint_cli.cli.console import note, results_stream
from footprint_cli.errors import FootprintError, SettingError, WriteError, without_secrets

UsageError: Any = typer.BadParameter.__base__
"""typer does not export the class of all its parser's errors."""
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Failure:
    kind: str
    error: str
    text: str
    """What is shown to a person."""

    @property
    def status(self) -> int:
        return 2 if self.kind == SettingError.kind else 1


def failure_of(error: Exception) -> Failure:
    if isinstance(error, UsageError):
        usage = io.StringIO()
        error.show(usage)
        return Failure(SettingError.kind, error.format_message(), usage.getvalue().rstrip())
    if isinstance(error, FootprintError):
        return Failure(error.kind, str(error), f"Error: {error}")
    if isinstance(error, OSError):
        return Failure(WriteError.kind if error.errno in NO_SPACE else "system", str(error), f"Error: {error}")
    return Failure("internal", f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)).rstrip())


def report_failure(app: typer.Typer, failure: Failure) -> None:
    """Print a failure. The command line is parsed again, as far as it can be, because that may be what failed."""
    group: Any = typer.main.get_command(app)
    name, *arguments = sys.argv[1:] or [""]
    options = {}
    if failure.text:
        note(failure.text)
    if command := group.commands.get(name):
        options = command.make_context(name, arguments, resilient_parsing=True, ignore_unknown_options=True).params
        if failure.kind == SettingError.kind and (variables := command.variables_in_use()):
            note(f"Options also come from {', '.join(variables)}.")
    if options.get("as_json") or "--json" in sys.argv:
        record = {"error": without_secrets(failure.error), "kind": failure.kind}
        print(json.dumps(record), file=results_stream(options.get("output")), flush=True)
