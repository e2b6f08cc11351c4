"""Write reference.md from the real commands and functions: python docs/make_reference.py"""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import typer

import footprint_cli
from footprint_cli.cli import app
from footprint_cli.cli.command import CONSOLE_OPTIONS
from footprint_cli.commands.arguments import describe_kind

REFERENCE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Reference

Every command is a function of the same name in `footprint_cli`. `--min-area` on the command line is `min_area` in
Python, unless the table names another keyword. The Python column says what [the function](python.md) takes.
Functions with long runs also take `progress`, and some need no output.

`python docs/make_reference.py` generates this page from the code.
"""


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(*titles):
    return [row(*titles), "|" + "---|" * len(titles)]


def flags(parameter):
    if parameter.param_type_name == "argument":
        return f"`{parameter.name.upper()}`"
    return ", ".join(f"`{flag}`" for flag in (*parameter.opts, *parameter.secondary_opts))


def option_row(parameter, function):
    meaning, default = re.fullmatch(r"(.*?)(?: \[default: (.*)\])?", parameter.help).groups("")
    if parameter.required:
        default = "required"
    elif parameter.default is not None and parameter.default is not False:
        default = f"`{parameter.default}`"
    kind = describe_kind(function.__annotations__.get(parameter.name))
    is_usual = parameter.param_type_name == "argument" or f"--{parameter.name.replace('_', '-')}" in parameter.opts
    if kind and not is_usual:
        kind = f"`{parameter.name}`: {kind}"
    return row(flags(parameter), meaning, default, kind)


def command_part(command, function):
    description, _, example = command.help.partition("\b\nExample:")
    groups = defaultdict(list)
    for parameter in command.params:
        if parameter.name not in CONSOLE_OPTIONS:
            groups[parameter.rich_help_panel].append(option_row(parameter, function))
    lines = [description.strip(), "", "```sh", example.strip(), "```", ""]
    lines += table("Option", "Meaning", "Default", "Python")
    for heading, rows in groups.items():
        lines += [row(f"**{heading}**", "", "", ""), *rows] if heading else rows
    return [*lines, ""]


def function_part(name, function):
    parameters = inspect.signature(function).parameters.values()
    positional = [str(one.replace(annotation=one.empty)) for one in parameters if one.kind != one.KEYWORD_ONLY]
    if len(positional) < len(parameters):
        positional.append("**options")
    # A path's repr names the operating system.
    call = re.sub(r"\w*Path\((.*?)\)", r"\1", ", ".join(positional))
    description, _, example = inspect.getdoc(function).partition("\nArgs:")[0].partition("\nExample:")
    lines = [f"`footprint_cli.{name}({call})`: {description.strip()}", ""]
    return [*lines, "```pycon", inspect.cleandoc(example), "```", ""]


def reference():
    commands = typer.main.get_command(app).commands
    names = [*commands, "load_model"]
    lines = [INTRODUCTION, ", ".join(f"[{name}](#{name})" for name in names), "", "## Every command", ""]
    lines += table("Option", "Meaning")
    lines += [row(flags(one), one.help) for one in commands["infer"].params if one.name in CONSOLE_OPTIONS]
    lines.append("")
    for name in names:
        function = getattr(footprint_cli, name)
        lines += [f"## {name}", ""]
        if name in commands:
            lines += command_part(commands[name], function)
        lines += function_part(name, function)
    return "\n".join(lines)


if __name__ == "__main__":
    REFERENCE.write_text(reference(), "utf-8")
