"""Config dataclasses: nested in code, flat as keywords, as flags and in `run.json`."""

import ast
import dataclasses
import functools
import inspect
import sys
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, dataclass
from inspect import Parameter, Signature
from typing import Any, Self, Unpack, get_args, get_origin

POSITIONAL = {"positional": True}
"""Field metadata: the option is a positional argument of the command."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """Base of every config. A field is an option, described by its docstring, or another config.

    Validate values in `__post_init__`, so that a bad option is refused before any input is read.
    Where the command line cannot parse a field's type, its metadata names another: `cli_type`.
    """

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the config from flat keywords. Absent options take their defaults."""
        values = {}
        for item in dataclasses.fields(cls):
            if (nested := _get_nested_class(item)) is not None:
                # A function may collect a nested config's options as `**name`.
                if isinstance(collected := keywords.get(item.name), dict):
                    values[item.name] = nested(**collected)
                else:
                    values[item.name] = nested.from_keywords(keywords)
            elif item.name in keywords:
                values[item.name] = keywords[item.name]
        return cls(**values)

    def to_keywords(self) -> dict[str, Any]:
        """Return every option by its flat name."""
        keywords: dict[str, Any] = {}
        for item in dataclasses.fields(self):
            value = getattr(self, item.name)
            keywords |= value.to_keywords() if isinstance(value, Config) else {item.name: value}
        return keywords

    def set_normalized(self, **values: Any) -> None:
        """Replace fields by their canonical values. For `__post_init__` only."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Option:
    """A field that is not a nested config, with its docstring and its annotation's source."""

    field: Field[Any]
    description: str
    annotation: str
    group: str | None


def iterate_options(config_class: type[Config]) -> Iterator[Option]:
    """Yield the options of a config and of those nested in it, in order of declaration."""
    for item in dataclasses.fields(config_class):
        if (nested := _get_nested_class(item)) is not None:
            yield from iterate_options(nested)
            continue
        declarations = (_parse_declarations(base.__module__) for base in config_class.__mro__)
        keys = ((base.__name__, item.name) for base in config_class.__mro__)
        annotation, description = next(
            table[key] for table, key in zip(declarations, keys, strict=True) if key in table
        )
        yield Option(item, description, annotation, getattr(config_class, "HELP_GROUP", None))


def document_parameters[F: Callable[..., Any]](*config_classes: type[Config]) -> Callable[[F], F]:
    """Add a numpydoc Parameters section to a function, from the docstrings of its options.

    The section precedes Returns. Parameters that the docstring already describes stay first.
    Options that the function collects as `**name: Unpack[..]` appear in its signature.
    """

    def add_parameters(function: F) -> F:
        summary, marker, rest = inspect.cleandoc(function.__doc__ or "").partition("\nReturns\n")
        options = {o.field.name: o for cls in config_classes for o in iterate_options(cls)}
        lines = [] if "\nParameters\n" in summary else ["", "Parameters", "----------"]
        vars(function)["__signature__"] = signature = _expand_signature(function, options)
        for name in signature.parameters:
            if name in options and f"\n{name} :" not in summary:
                lines.append(f"{name} : {options[name].annotation}")
                lines.append(textwrap.indent(options[name].description, "    "))
        function.__doc__ = "\n".join([summary.rstrip(), *lines, marker + rest])
        return function

    return add_parameters


def _expand_signature(function: Callable[..., Any], options: Mapping[str, Option]) -> Signature:
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    *parameters, last = signature.parameters.values()
    if get_origin(last.annotation) is not Unpack:
        return signature
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=options[name].field.default)
        for name in get_args(last.annotation)[0].__annotations__
    ]
    return signature.replace(parameters=parameters)


def _get_nested_class(item: Field[Any]) -> type[Config] | None:
    return item.type if isinstance(item.type, type) and issubclass(item.type, Config) else None


@functools.cache
def _parse_declarations(module_name: str) -> dict[tuple[str, str], tuple[str, str]]:
    """Map (class, field) to annotation and docstring, which Python does not keep for fields."""
    declarations = {}
    for node in ast.parse(inspect.getsource(sys.modules[module_name])).body:
        if not isinstance(node, ast.ClassDef):
            continue
        for statement, following in zip(node.body, node.body[1:], strict=False):
            match statement, following:
                case ast.AnnAssign(ast.Name(name), hint), ast.Expr(ast.Constant(str(text))):
                    declarations[node.name, name] = ast.unparse(hint), inspect.cleandoc(text)
    return declarations
