"""From a function and its groups of options to a command, with its help."""

import functools
import inspect
import os
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperCommand

from footprint_cli.cli.console import Console
from footprint_cli.core.inputs import AnyPaths, AnyRasters, Names
from footprint_cli.core.options import Option, options_of, settings_class, without_none

Command = Callable[..., None]

CONSOLE_OPTIONS = {
    "as_json": typer.Option("--json", help="Print the result, or the failure, as JSON."),
    "quiet": typer.Option("--quiet", "-q", help="Show no progress or notes."),
    "verbose": typer.Option("--verbose", "-v", help="At the end, say where the time went."),
}


def add_command(app: typer.Typer, *groups: Any, example: str) -> Callable[[Command], Command]:
    """Make a function one of the app's commands, with the options of these groups, and --json, -q and -v.

    The function takes a `Console`, then its own arguments as typer declares them, and then the groups' options as
    `**options`, which are the keywords of the Python function of the same name.
    """

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(as_json: bool, quiet: bool, verbose: bool, **arguments: object) -> None:
            with Console(as_json, quiet, verbose, arguments.get("output")) as console:
                function(console, **arguments)

        _console, *parameters, _options = inspect.signature(function).parameters.values()
        parameters += [_keyword(name, Annotated[bool, about], False) for name, about in CONSOLE_OPTIONS.items()]
        for group in groups:
            heading = (settings_class(group) or group).heading
            parameters += [_parameter(option, heading) for option in options_of(group)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        # \b keeps a paragraph from being wrapped.
        run.__doc__ = f"{inspect.getdoc(function)}\n\n\b\nExample:\n  {example}"
        return app.command(cls=FootprintCommand)(run)

    return decorate


def source_of(context: typer.Context, keyword: str) -> str:
    """Where an option's value came from: COMMANDLINE, ENVIRONMENT or DEFAULT."""
    source = context.get_parameter_source(keyword)
    assert source
    return source.name


def ignoring_variables(context: typer.Context, options: dict[str, object], *groups: Any) -> dict[str, object]:
    """The options, without those that variables gave in groups that this run has no use for.

    Typed, such an option is a mistake to refuse. A variable is set for all of a script's runs.
    """
    keywords = [option.keyword for group in groups for option in options_of(group)]
    ignored = {keyword for keyword in keywords if source_of(context, keyword) == "ENVIRONMENT"}
    return {keyword: value for keyword, value in options.items() if keyword not in ignored}


def _keyword(name: str, annotation: Any, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parameter(option: Option, heading: str) -> inspect.Parameter:
    """The option as typer declares it. What Python takes in several forms is text here."""
    kind = without_none(option.annotation)
    typed, default, flag = option.annotation, option.default, option.flag
    if kind in (AnyPaths, AnyRasters, Names):
        typed, default = list[str] | None, None
    elif get_origin(kind) is Annotated:
        typed = str | None
    elif kind is bool and default is not False:
        flag = f"{flag}/--no-{flag.removeprefix('--')}"
    about = typer.Option(flag, help=option.help, metavar=option.metavar, rich_help_panel=heading)
    return _keyword(option.keyword, Annotated[typed, about], default)


def _lines_of_variable(option: Any, context: Any) -> list[str] | None:
    """The values of an option that may be repeated. typer would split them at spaces, which paths may hold."""
    text = option.resolve_envvar_value(context) or ""
    return list(filter(None, text.splitlines())) or None


class FootprintCommand(TyperCommand):
    """Each option can come from a variable. The help has the options under their groups' headings, in plain text.

    typer's own grouped help takes rich, which is slow to load.
    """

    def __init__(self, name: str, **arguments: Any) -> None:
        super().__init__(name, **arguments)
        options: list[Any] = [parameter for parameter in self.params if parameter.param_type_name == "option"]
        for option in options:
            word = option.opts[0].removeprefix("--").replace("-", "_")
            option.envvar = [f"FOOTPRINT_{name}_{word}".upper(), f"FOOTPRINT_{word}".upper()]
            option.show_envvar = False
            if option.multiple:
                option.value_from_envvar = functools.partial(_lines_of_variable, option)

    def variables_in_use(self) -> list[str]:
        return [name for parameter in self.params for name in parameter.envvar or () if os.environ.get(name)]

    def help_sections(self, context: Any) -> dict[str, list[tuple[str, str]]]:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Arguments=[], Options=[])
        for parameter in self.get_params(context):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(context):
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(record)
        return {heading: records for heading, records in sections.items() if records}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, records in self.help_sections(ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records)
