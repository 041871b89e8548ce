"""The `methylens` command."""

import gc
import inspect
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter
from cyclopts.config import Toml

from methylens.cli.options import render_flags
from methylens.runtime.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130
GRACE_SECONDS = 1.2
STOPPED = "methylens: stopped. Earlier output is untouched."

# Each is `run_command` in the module of its name, which loads only when it is run.
COMMANDS = {
    "demo": "Run every analysis on simulated data, offline.",
    "idat": "Turn raw IDAT files into masked betas, and check every sample.",
    "qc": "Flag failed, duplicated and mislabelled samples, and find batch effects.",
    "probes": "Select the probes that predict each gene's expression.",
    "states": "Call hyper- and hypomethylated samples, and find silenced genes.",
    "signature": "Find the few probes that tell subtypes apart, and save a model.",
    "predict": "Apply a saved model to new samples.",
    "differential": "Test each probe for a difference between groups, or for a trend.",
    "regions": "Find differentially methylated regions.",
    "regulation": "Predict which genes go up or down from epigenomic features.",
    "function": "Predict gene function from co-methylation.",
    "enrich": "Test probes, genes or regions for enriched gene sets.",
    "deconvolve": "Estimate cell-type fractions from a reference panel.",
    "collapse": "Summarise probes as one methylation value for each gene.",
    "convert": "Read data in any supported layout, describe it, and save it.",
    "compendium": "Pool many studies into one checked, imputed and normalised store.",
    "rerun": "Repeat a recorded run, after checking its inputs' checksums.",
    "fetch": "Download data, annotation or gene sets into the cache.",
}


def build_app() -> App:
    import methylens

    app = App(
        name="methylens",
        help="From Illumina DNA methylation data to genes, with scores that hold on new samples.",
        help_format="plaintext",
        version=lambda: methylens.__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"methylens.cli.{name}:run_command", name=name, help=summary, sort_key=index)
    return app


def run_cli(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    app = build_app()
    try:
        if (config_path := _find_config_path(tokens)) is not None:
            app.config = Toml(config_path, must_exist=True, use_commands_as_keys=False)
        app(tokens, exit_on_error=False)
    except CycloptsError:
        return BAD_INPUT
    except (InputError, OSError) as error:
        message = render_flags(str(error), _list_flags(app, tokens))
        print(f"methylens: error: {message}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("methylens: error: Out of memory. Use less data or fewer threads.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr, flush=True)
        return INTERRUPTED
    return 0


def _find_config_path(tokens: list[str]) -> str | None:
    """Find `--config FILE`, which Cyclopts must know before it parses the other options."""
    for token, following in pairwise([*tokens, None]):
        flag, _, value = str(token).partition("=")
        if flag == "--config":
            return value or following
    return None


def _list_flags(app: App, tokens: list[str]) -> list[str]:
    command = app.parse_commands(tokens)[1][-1].default_command
    parameters = inspect.signature(command).parameters.values() if command else ()
    return [item.name for item in parameters if item.kind is item.KEYWORD_ONLY]


def main() -> None:
    _stop_promptly_on_signals()
    # Imports make many objects and no garbage; collecting them would cost a fifth of a short run.
    gc.set_threshold(100_000)
    status = run_cli()
    gc.freeze()
    if status == INTERRUPTED:
        # A normal exit would wait for kernels that are still running.
        os._exit(status)
    sys.exit(status)


def _stop_promptly_on_signals() -> None:
    """Let Ctrl-C unwind and clean up; if compiled code blocks that, exit regardless."""
    # A cluster's time limit sends SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    listener, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno())

    def watch_signals() -> None:
        with listener, alarm:
            while listener.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
                continue
            time.sleep(GRACE_SECONDS)
            print(STOPPED, file=sys.stderr, flush=True)
            os._exit(INTERRUPTED)

    threading.Thread(target=watch_signals, daemon=True).start()
