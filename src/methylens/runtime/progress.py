"""Progress of long work, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 1.0
LOG_SECONDS = 10.0

_DISPLAY_LOCK = threading.Lock()


@contextmanager
def show_progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show the progress of a step; call the yielded function with each amount done.

    Quick steps show nothing. A terminal or notebook gets a bar, and a log gets a line at
    intervals. Only the outermost step shows.
    """
    if not _DISPLAY_LOCK.acquire(blocking=False):
        yield lambda amount: None
        return
    columns = Progress.get_default_columns()[1:] if total else (Progress.get_default_columns()[1],)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        *columns,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = bar.add_task(label, total=total)
    finished = threading.Event()
    display = threading.Thread(target=_run_display, args=(bar, finished), daemon=True)
    try:
        display.start()
        yield lambda amount: bar.advance(task, amount)
    finally:
        finished.set()
        display.join()
        _DISPLAY_LOCK.release()


@contextmanager
def suppress_progress() -> Iterator[None]:
    """Show no progress within the block."""
    with _DISPLAY_LOCK:
        yield


def _run_display(bar: Progress, finished: threading.Event) -> None:
    started = time.monotonic()
    if bar.console.is_terminal or bar.console.is_jupyter:
        if not finished.wait(QUIET_SECONDS):
            with bar:
                finished.wait()
        return
    task = bar.tasks[0]
    while not finished.wait(LOG_SECONDS):
        percentage = f"{task.percentage:.0f}%, " if task.total else ""
        print(
            f"{task.description}: {percentage}{time.monotonic() - started:.0f} s", file=sys.stderr
        )
