"""The one parallel map: a task over blocks, on threads or on a Dask cluster."""

import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from threadpoolctl import ThreadpoolController

from methylens.runtime.errors import check_range
from methylens.runtime.progress import show_progress
from methylens.runtime.provenance import Event, capture_events, replay_events

THREAD_LIMIT: ContextVar[int | None] = ContextVar("thread_limit", default=None)
"""The active run's `threads`, for readers, which get no `Workers`. It is 1 within a task."""


@dataclass(frozen=True)
class Workers:
    """Where blocks run: on `threads` threads (default: every core), or on a Dask `scheduler`.

    `scheduler` is an address or a `distributed.Client`.
    """

    threads: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.threads is not None:
            check_range(self.threads, "threads", 1, 4096)
        if self.scheduler is not None:
            from methylens.runtime.cluster import check_scheduler

            check_scheduler(self.scheduler)

    @property
    def thread_count(self) -> int:
        return self.threads or os.process_cpu_count() or 1

    def map[Output](
        self,
        task: Callable[..., Output],
        blocks: Sequence[Any],
        *,
        label: str,
        shared: Mapping[str, Any] | None = None,
    ) -> list[Output]:
        """Return `[task(block, **shared) for block in blocks]`, showing progress as `label`.

        `task` is a module-level function of its arguments alone. It does not write to `shared`
        or map again on anything but `SERIAL`. The events that it logs are recorded in block order.
        """
        # Every output is kept anyway, so the others can run far ahead of one slow block.
        return list(self.stream(task, blocks, label=label, shared=shared, lookahead=100))

    def stream[Output](
        self,
        task: Callable[..., Output],
        blocks: Sequence[Any],
        *,
        label: str,
        shared: Mapping[str, Any] | None = None,
        lookahead: int = 1,
    ) -> Iterator[Output]:
        """As `map`, but yield outputs in order, with `lookahead` windows of blocks in flight."""
        shared = shared or {}
        if self is SERIAL:
            yield from (task(block, **shared) for block in blocks)
            return
        with (
            self._open_pool(functools.partial(_run_with_events, task), shared) as (submit, window),
            show_progress(label, len(blocks)) as advance,
        ):
            pending: deque[Future[tuple[Output, list[Event]]]] = deque()
            submitted = 0
            try:
                while pending or submitted < len(blocks):
                    while submitted < len(blocks) and len(pending) < lookahead * window:
                        pending.append(submit(blocks[submitted]))
                        submitted += 1
                    output, events = pending[0].result()
                    pending.popleft()
                    replay_events(events)
                    advance(1)
                    yield output
            finally:
                for future in pending:
                    future.cancel()

    def start[Output](self, function: Callable[..., Output], *arguments: Any) -> Future[Output]:
        """Run a serial kernel beside the caller, or to completion first if there is one thread.

        It runs on this machine, and must not log events or show progress.
        """
        pool = ThreadPoolExecutor(1, thread_name_prefix="methylens")
        future = pool.submit(function, *arguments)
        pool.shutdown(wait=self.thread_count == 1)
        return future

    def _open_pool(self, task: Callable[..., Any], shared: Mapping[str, Any]) -> Any:
        if self.scheduler is None:
            return _open_thread_pool(self.thread_count, task, shared)
        from methylens.runtime.cluster import open_cluster_pool

        return open_cluster_pool(self.scheduler, task, shared)


SERIAL = Workers(threads=1)
"""For code that already runs inside a task: a plain loop, with no pool and no progress."""


def split_range(count: int, size: int) -> list[slice]:
    """Split `range(count)` into blocks of `size`, which must not depend on the worker count."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _run_with_events[Output](
    task: Callable[..., Output], block: Any, /, **shared: Any
) -> tuple[Output, list[Event]]:
    with capture_events() as events, THREAD_LIMIT.set(1):
        return task(block, **shared), events


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Run BLAS on one thread: its threads multiply with a pool's, and change rounding."""
    return _get_thread_controller(len(sys.modules)).limit(limits=1)


@functools.lru_cache(maxsize=1)
def _get_thread_controller(module_count: int) -> ThreadpoolController:
    """Scanning for BLAS libraries takes milliseconds, and only an import can load another."""
    return ThreadpoolController()


@contextmanager
def _open_thread_pool(
    threads: int, task: Callable[..., Any], shared: Mapping[str, Any]
) -> Iterator[tuple[Callable[[Any], Future[Any]], int]]:
    pool = ThreadPoolExecutor(threads, thread_name_prefix="methylens")
    try:
        with limit_blas_threads():
            yield (lambda block: pool.submit(task, block, **shared)), 4 * threads
    finally:
        # Not waiting lets Ctrl-C through while a kernel finishes its block.
        pool.shutdown(wait=False, cancel_futures=True)
