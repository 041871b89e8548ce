"""A Dask scheduler and worker processes on loopback, started as the manual says."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from distributed import Client

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass
class Cluster:
    address: str
    client: Client
    scheduler: subprocess.Popen
    workers: list


@contextmanager
def _start_dask(directory, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def _wait_for_address(scheduler, scheduler_file):
    while scheduler.poll() is None:
        try:
            return json.loads(scheduler_file.read_text())["address"]
        except FileNotFoundError, json.JSONDecodeError:
            time.sleep(0.1)
    raise RuntimeError("The scheduler did not start")


@contextmanager
def start_cluster(directory, worker_count=2):
    """Each worker has one thread, and nothing restarts it."""
    scheduler_file = directory / "scheduler.json"
    scheduler_file.unlink(missing_ok=True)
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            _start_dask(directory, "scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        )
        address = _wait_for_address(scheduler, scheduler_file)
        worker = (
            "worker",
            address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--local-directory",
            directory,
        )
        workers = [
            stack.enter_context(_start_dask(directory, *worker)) for _ in range(worker_count)
        ]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(worker_count, timeout=300)
        yield Cluster(address, client, scheduler, workers)
