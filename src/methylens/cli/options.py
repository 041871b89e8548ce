"""Command-line options from config dataclasses. Imports stay light, so that `--help` is quick."""

import inspect
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import MISSING
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Union, get_args, get_origin

from cyclopts import Parameter

from methylens.config import types
from methylens.config.base import Config, Option, iterate_options

type Command = Callable[..., None]

_CLI_TYPES: dict[Any, Any] = {
    types.Source: Path,
    types.Sources: list[Path],
    types.Names: list[str],
    types.Contrast: tuple[str, str],
    types.Scheduler: str,
}


def declare_options(*config_classes: type[Config]) -> Callable[[Command], Command]:
    """Make a command of a function that takes the options of these configs as `**keywords`.

    Only the options that the user set are passed.
    """
    options: dict[str, Option] = {}
    for config_class in config_classes:
        for option in iterate_options(config_class):
            options.setdefault(option.field.name, option)
    parameters = [_build_parameter(option, options) for option in options.values()]
    signature = inspect.Signature(sorted(parameters, key=operator.attrgetter("kind")))

    def wrap_function(function: Command) -> Command:
        def call_with_keywords(*arguments: Any, **keywords: Any) -> None:
            values = signature.bind(*arguments, **keywords).arguments
            for name, value in values.items():
                if _is_repeated(options[name]) and len(value) == 1:
                    values[name] = value[0]
            function(**values)

        vars(call_with_keywords)["__signature__"] = signature
        call_with_keywords.__annotations__ = {p.name: p.annotation for p in parameters}
        call_with_keywords.__doc__ = function.__doc__
        return call_with_keywords

    return wrap_function


def render_flags(text: str, names: Collection[str]) -> str:
    """Replace each of the parameter `names` that stands in backticks by its flag."""

    def render_match(match: re.Match[str]) -> str:
        return "--" + match[1].replace("_", "-") if match[1] in names else match[0]

    return re.sub(r"`(\w+)`", render_match, text)


def _build_parameter(option: Option, options: dict[str, Option]) -> inspect.Parameter:
    field = option.field
    cli_type = field.metadata.get("cli_type") or _convert_type(field.type)
    flags = [name for name, other in options.items() if not other.field.metadata.get("positional")]
    is_positional = field.metadata.get("positional")
    settings = Parameter(
        help=render_flags(" ".join(option.description.split()), flags),
        group=option.group or ("Arguments" if is_positional else "Parameters"),
        consume_multiple=get_origin(cli_type) is list and not _is_repeated(option),
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.default is MISSING else field.default,
        annotation=Annotated[cli_type | None if field.default is None else cli_type, settings],
    )


def _is_repeated(option: Option) -> bool:
    return types.Sources in (option.field.type, *get_args(option.field.type))


def _convert_type(hint: Any) -> Any:
    members = get_args(hint) if get_origin(hint) is Union else (hint,)
    return reduce(operator.or_, (_CLI_TYPES.get(m, m) for m in members if m is not type(None)))
