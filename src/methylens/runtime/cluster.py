"""The Dask side of the parallel map. Large arrays travel as a Zarr path, not over the wire."""

import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from methylens.runtime.arrays import Array, SharedRows
from methylens.runtime.errors import InputError, import_extra
from methylens.runtime.progress import show_progress

CONNECT_TIMEOUT_SECONDS = 5
WORKER_TIMEOUT_SECONDS = 600
LARGE_BYTES = 16_000_000
CHUNK_BYTES = 1_000_000


def check_scheduler(scheduler: Any) -> None:
    """Refuse an unreachable scheduler before any input is read."""
    with _connect_client(scheduler):
        pass


@contextmanager
def _connect_client(scheduler: Any) -> Iterator[Any]:
    """A client for an address, closed afterwards, or the caller's own client."""
    distributed = import_extra("distributed", "cluster", "Running on a Dask scheduler")
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(
            scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler responds at {scheduler}. Start one with `dask scheduler` and give "
            "the address that it prints, or omit `scheduler` to run on this computer."
        ) from error
    with client:
        yield client


@contextmanager
def open_cluster_pool(
    scheduler: Any, task: Callable[..., Any], shared: Mapping[str, Any]
) -> Iterator[tuple[Callable[[Any], Any], int]]:
    """Yield a function that submits one block, and how many blocks to keep in flight."""
    with _connect_client(scheduler) as client, ExitStack() as stack:
        from distributed import KilledWorker

        _wait_for_worker(client)
        payload = _Payload(
            task, {name: _pack_input(value, stack) for name, value in shared.items()}
        )
        # A submitted value, unlike a scattered one, can be made again when its worker dies.
        bound_task = client.submit(_BoundTask, payload, key=f"inputs-{uuid.uuid4().hex}")
        window = max(64, 4 * sum(client.nthreads().values()))
        try:
            yield (
                (lambda block: client.submit(_run_task, bound_task, _Payload(block), pure=False)),
                window,
            )
        except KilledWorker as error:
            raise InputError(
                "Dask workers died repeatedly on the same block, most likely for lack of "
                "memory. Give each worker more memory, or fewer threads."
            ) from error
        except CancelledError as error:
            raise InputError(
                "The Dask scheduler disconnected, or cancelled the work. Restart it, and rerun."
            ) from error
        finally:
            bound_task.release()


def _wait_for_worker(client: Any) -> None:
    if client.nthreads():
        return
    try:
        with show_progress("Waiting for a Dask worker"):
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise InputError(
            f"The Dask scheduler has had no worker for {WORKER_TIMEOUT_SECONDS // 60} minutes. "
            f"Start one with `dask worker {client.scheduler.address}`."
        ) from error


class _Payload:
    """Hides its contents from Dask, which would search tuples and dicts for tasks to run."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


@dataclass(frozen=True)
class _StoredArray:
    path: str
    by_rows: bool

    def open_array(self) -> Any:
        import zarr

        if not Path(self.path).exists():
            raise InputError(
                f"A Dask worker cannot see {self.path}. Set METHYLENS_SCRATCH to a directory that "
                "this computer and every worker share."
            )
        stored = zarr.open_array(self.path, mode="r")
        return SharedRows(stored) if self.by_rows else stored[...]


def _pack_input(value: Any, stack: ExitStack) -> Any:
    array = value.matrix if isinstance(value, SharedRows) else value
    if not isinstance(array, np.ndarray) or array.nbytes < LARGE_BYTES or array.dtype.hasobject:
        return value
    parent_directory = os.environ.get("METHYLENS_SCRATCH") or Path.cwd()
    directory = stack.enter_context(
        tempfile.TemporaryDirectory(prefix=".methylens-", dir=parent_directory)
    )
    return _StoredArray(
        _store_array(array, Path(directory).resolve()), isinstance(value, SharedRows)
    )


def _store_array(array: Array, directory: Path) -> str:
    import zarr

    rows = max(1, CHUNK_BYTES * len(array) // array.nbytes)
    path = str(directory / "shared.zarr")
    zarr.create_array(path, data=array, chunks=(rows, *array.shape[1:]), compressors=None)
    return path


class _BoundTask:
    """A task with its shared inputs, which each worker opens once."""

    _lock = threading.Lock()

    def __init__(self, payload: _Payload) -> None:
        self._payload = payload
        self._inputs: dict[str, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _BoundTask, (self._payload,)

    def __call__(self, block: Any) -> Any:
        task, packed = self._payload.contents
        with self._lock:
            if self._inputs is None:
                # Permanent: a scoped limit would be lifted by whichever task ended first.
                threadpool_limits(1)
                self._inputs = {name: _open_input(value) for name, value in packed.items()}
        return task(block, **self._inputs)


def _open_input(value: Any) -> Any:
    return value.open_array() if isinstance(value, _StoredArray) else value


def _run_task(bound_task: _BoundTask, block: _Payload) -> Any:
    return bound_task(*block.contents)
