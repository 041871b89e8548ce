"""The errors that users see, and the checks of options that raise them.

A message names a parameter by its Python keyword in backticks. The command prints its flag.
"""

import difflib
import importlib
import math
from collections.abc import Collection, Iterable
from types import ModuleType


class InputError(ValueError):
    """An error that the user can fix. The message names the location, the cause and the fix.

    The command prints it without a traceback and exits with status 2.
    """


class ParameterError(InputError):
    """An invalid value of one parameter: `ParameterError("folds", "must be >= 2, got 1.")`."""

    def __init__(self, parameter: str, problem: str) -> None:
        super().__init__(parameter, problem)
        self.parameter = parameter
        self.problem = problem

    def __str__(self) -> str:
        return f"`{self.parameter}` {self.problem}"


class DataWarning(UserWarning):
    """Data were dropped or look wrong, and no run is active to record it."""


def format_examples(items: Iterable[object], limit: int = 3) -> str:
    """Quote the first `limit` items for a message: `'a', 'b', 'c' and 4 more`."""
    texts = [str(item) for item in items]
    quoted = ", ".join(repr(text[:80]) for text in texts[:limit])
    return f"{quoted} and {len(texts) - limit:,} more" if len(texts) > limit else quoted or "none"


def parse_choice(value: str, choices: Collection[str], description: str) -> str:
    """Return the choice that `value` names, in any letter case, or raise an error with them all."""
    if value in choices:
        return value
    matches = [choice for choice in choices if choice.casefold() == str(value).strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    closest = difflib.get_close_matches(str(value), list(choices), n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    raise InputError(
        f"There is no {description} {value!r}.{hint} Choose from {format_examples(choices, 40)}."
    )


def parse_choices(
    values: str | Iterable[str] | None, choices: Collection[str], description: str
) -> list[str]:
    """Return the distinct choices named in a list or between commas, in order."""
    names = ",".join([values] if isinstance(values, str) else values or []).split(",")
    parsed = (parse_choice(name, choices, description) for name in names if name.strip())
    return list(dict.fromkeys(parsed))


def check_range(value: float, parameter: str, minimum: float, maximum: float = math.inf) -> None:
    """Raise a ParameterError unless `minimum <= value <= maximum`."""
    if not minimum <= value <= maximum:
        bounds = f">= {minimum:g}" if maximum == math.inf else f"from {minimum:g} to {maximum:g}"
        raise ParameterError(parameter, f"must be {bounds}, got {value}.")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra. In the methylens directory, run: "
            f"pip install '.[{extra}]'"
        ) from error
