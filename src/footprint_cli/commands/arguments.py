"""What every function of the Python API does with its arguments: check them, and gather options into settings."""

import difflib
import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from footprint_cli.core import inputs
from footprint_cli.core.database import DatabaseTable
from footprint_cli.core.inputs import LoadedModel, MemoryLayer
from footprint_cli.core.options import options_of, settings_class, without_none
from footprint_cli.errors import SettingError, require
from footprint_cli.raster.name_lists import with_lists_read
from footprint_cli.util.progress import Reporter, silent

Result = TypeVar("Result")

PLAIN_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text", Path: "a path"}


def takes_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Make a function of the Python API from one whose parameters include settings classes.

    Callers give each option of those groups as a keyword, and the function gets the settings objects. Every argument
    is checked against its annotation. The options are added to the signature, and to the end of the docstring.
    """
    own = inspect.signature(function).parameters
    groups = {name: one.annotation for name, one in own.items() if settings_class(one.annotation)}
    options = [option for group in groups.values() for option in options_of(group)]
    parameters = [one for name, one in own.items() if name not in groups] + [
        inspect.Parameter(one.keyword, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.annotation)
        for one in options
    ]
    signature = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
    annotations = {one.name: one.annotation for one in parameters}

    @functools.wraps(function)
    def call(*args: object, **keywords: object) -> Result:
        given = _bound(function.__name__, signature, args, keywords)
        with _Converter() as converter:
            values = {name: converter.convert(name, value, annotations[name]) for name, value in given.items()}
            settings = {name: _gathered(group, values) for name, group in groups.items()}
            return function(**{name: value for name, value in values.items() if name in own} | settings)

    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = annotations
    call.__doc__ = "\n    ".join(
        [inspect.cleandoc(function.__doc__ or ""), *(f"{o.keyword}: {o.help}" for o in options)]
    )
    return call


def _bound(name: str, signature: inspect.Signature, args: tuple, keywords: dict[str, object]) -> dict[str, object]:
    if unknown := [keyword for keyword in keywords if keyword not in signature.parameters]:
        keyword = unknown[0]
        alike = difflib.get_close_matches(keyword, signature.parameters, 1)
        remedy = f"Did you mean '{alike[0]}'?" if alike else f"See help(footprint_cli.{name})."
        if keyword in ("transform", "crs"):
            remedy = "Give an array as (array, transform, crs), and a file's CRS as src_crs."
        raise SettingError(f"{name}() has no option '{keyword}'. {remedy}")
    try:
        return signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise SettingError(f"{name}(): {error}.") from None


def _gathered(group: Any, values: dict[str, object]) -> object:
    given = {option.field: values[option.keyword] for option in options_of(group) if option.keyword in values}
    return (settings_class(group) or group)(**given)


def describe_kind(annotation: Any) -> str:
    """What an argument with this annotation may be, in words."""
    kind = without_none(annotation)
    if get_origin(kind) is Annotated:
        return get_args(kind)[1]
    if get_origin(kind) is Literal:
        return f"one of: {', '.join(get_args(kind))}"
    if get_origin(kind) is tuple:
        return f"{len(get_args(kind))} {'whole numbers' if int in get_args(kind) else 'numbers'}"
    return "a function" if kind == Reporter else PLAIN_KINDS.get(kind, "")


class _Converter(ExitStack):
    """Brings arguments to the forms of `core/inputs.py`. Rasters that it puts in memory last until it closes."""

    def convert(self, name: str, value: Any, annotation: Any) -> object:
        kind = without_none(annotation)
        if value is None and kind is not annotation:
            return None
        try:
            return self._as_kind(name, value, kind)
        except (TypeError, msgspec.ValidationError):
            shown = repr(value) if isinstance(value, str | int | float | None) else f"this {type(value).__name__}"
            raise SettingError(f"'{name}' must be {describe_kind(kind)}, not {shown}.") from None

    def _as_kind(self, name: str, value: Any, kind: Any) -> object:
        match kind:
            case inputs.AnyPath:
                return _path(value)
            case inputs.AnyPaths:
                return tuple(map(_path, _listed(value)))
            case inputs.AnyRaster:
                return self._rasters(name, [value])[0]
            case inputs.AnyRasters:
                # --terrain 0 says that the heights are already above the ground.
                rasters = _listed("0" if isinstance(value, int) and value == 0 else value)
                return with_lists_read(self._rasters(name, rasters))
            case inputs.AnyOutput:
                return DatabaseTable.parse(_path(value)) or Path(_path(value))
            case inputs.AnyLayer:
                return _layer(name, value)
            case inputs.AnyLayers:
                return tuple(_layer(f"{name} {number}", one) for number, one in enumerate(_listed(value), 1))
            case inputs.Names:
                return msgspec.convert(_listed(value), tuple[str, ...])
            case inputs.AnyCrs:
                return _crs(value)
            case inputs.AnyModel:
                return value if isinstance(value, LoadedModel) else _path(value)
            case inputs.AnyEntries:
                return tuple(
                    entry if isinstance(entry, LoadedModel) else _layer(f"entry {number}", entry)
                    for number, entry in enumerate(_listed(value), 1)
                )
            case inputs.BandNumbers:
                numbers = _split(value)
                require(all(str(one).isdecimal() for one in numbers), "Give --bands as numbers, such as 3,2,1.")
                return tuple(map(int, numbers)) or None
            case inputs.Words:
                return msgspec.convert(_split(value), tuple[str, ...])
        if kind is Path:
            return Path(_path(value))
        if kind == Reporter:
            if not callable(value or silent):
                raise TypeError
            return value or silent
        # A parameter that is annotated `Any` is checked by its function.
        return value if kind is Any else msgspec.convert(_plain(value), kind)

    def _rasters(self, name: str, values: list[Any]) -> tuple[str, ...]:
        if all(isinstance(value, str | os.PathLike) for value in values):
            return tuple(map(_path, values))
        from footprint_cli.raster.memory import raster_names

        return self.enter_context(raster_names(name, values))


def _path(value: Any) -> str:
    path = os.fsdecode(value)
    require("\0" not in path, "A file's name cannot hold a null character.")
    return path


def _plain(value: Any) -> object:
    """The value with Python's own numbers and lists in the place of NumPy's."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _listed(value: Any) -> list[Any]:
    """Several inputs as a list, from a list, a generator such as `Path.glob`'s, a single input or None."""
    is_placed_array = isinstance(value, tuple) and len(value) == 3 and hasattr(value[1], "to_gdal")
    if isinstance(value, list | tuple | set | Iterator) and not is_placed_array:
        return list(value)
    return [] if value is None else [value]


def _split(value: Any) -> list[Any]:
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else _listed(_plain(value))


def _layer(name: str, value: Any) -> inputs.GivenLayer:
    if hasattr(value, "geom_type"):
        return MemoryLayer(f"<{name}>", value)
    return DatabaseTable.parse(_path(value)) or _path(value)


def _crs(value: Any) -> str:
    if hasattr(value, "to_wkt"):
        return value.to_wkt(version="WKT2_2019")
    return f"EPSG:{value}" if isinstance(value, int) else _path(value)
