"""Groups of options. A field of a settings class is a command's option and its function's keyword at once."""

from dataclasses import dataclass, field, fields
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, get_args, get_origin


@dataclass(frozen=True)
class Settings:
    """A group of options. `Annotated[SomeSettings, Only(...)]` or `Without(...)` is a part of a group."""

    heading: ClassVar[str]
    """Above the group in `--help`."""


class Only:
    def __init__(self, *names: str) -> None:
        self.names = names


class Without:
    def __init__(self, *names: str) -> None:
        self.names = names


def option(
    default: Any, help: str, *, keyword: str = "", flag: str = "", metavar: str | None = None, repr: bool = True
) -> Any:
    """Declare a field of a `Settings` class. By default `some_name` is the keyword, and `--some-name` the flag."""
    return field(
        default=default, repr=repr, metadata={"help": help, "keyword": keyword, "flag": flag, "metavar": metavar}
    )


@dataclass(frozen=True)
class Option:
    field: str
    keyword: str
    flag: str
    annotation: Any
    default: Any
    help: str
    metavar: str | None


def settings_class(annotation: Any) -> type[Settings] | None:
    """The class of a group or of a part of one, and None for any other annotation."""
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    return bare if isinstance(bare, type) and issubclass(bare, Settings) else None


def options_of(group: Any) -> list[Option]:
    """The options of a group, or of a part of one, in the order of their fields."""
    settings, *choices = get_args(group) or [group]
    chosen = list(fields(settings))
    for choice in choices:
        chosen = [one for one in chosen if (one.name in choice.names) == isinstance(choice, Only)]
    options = []
    for one in chosen:
        about = one.metadata
        keyword = about["keyword"] or one.name
        flag = about["flag"] or f"--{keyword.replace('_', '-')}"
        options.append(Option(one.name, keyword, flag, one.type, one.default, about["help"], about["metavar"]))
    return options


def without_none(annotation: Any) -> Any:
    """The annotation `X` for `X | None`, and any other annotation as it is."""
    parts = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    return parts[0] if parts[1:] == (NoneType,) else annotation
