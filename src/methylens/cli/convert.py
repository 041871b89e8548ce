"""`methylens convert`."""

import contextlib
import sys
from typing import Any

from methylens.analyses.convert.config import ConvertConfig
from methylens.cli.options import declare_options, render_flags
from methylens.cli.runner import ConsoleConfig


@declare_options(ConvertConfig, ConsoleConfig)
def run_command(**keywords: Any) -> None:
    """Read data in any supported layout, describe it, and save it.

    Methylation is saved as betas, and other values, such as counts, unchanged.
    """
    from methylens.analyses.convert.api import convert_matrix
    from methylens.runtime.errors import format_examples
    from methylens.runtime.progress import suppress_progress

    config, quiet = ConvertConfig.from_keywords(keywords), keywords.get("quiet")
    with suppress_progress() if quiet else contextlib.nullcontext():
        result = convert_matrix(config)
    # A table has no run.json beside it, so every event is printed, with examples.
    for event in result.run.notes:
        if not quiet or event.action == "warning":
            message = render_flags(event.message, config.to_keywords())
            examples = f" ({format_examples(event.items, 5)})" if event.items else ""
            line = f"  {event.action:<9} {event.source}: {message}{examples}"
            print(line, file=sys.stderr if quiet else sys.stdout)
    if not quiet:
        print(*result.summary(), sep="\n")
