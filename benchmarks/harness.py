"""Timing and reporting shared by the benchmarks."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

WEKA_JAR = Path("/usr/share/java/weka.jar")


class UnavailableError(Exception):
    """A peer or a data set that this benchmark needs is not installed."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    gigabytes: float


def measure_seconds(
    function: Callable[[], object], *, repeats: int = 3, warm: bool = True
) -> float:
    """The quickest of a few runs, after one that compiles."""
    if warm:
        function()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def report_ratio(
    description: str, seconds: float, peer_name: str, peer: float, target: float
) -> None:
    """Print both times, their ratio, and whether it meets the target ratio."""
    verdict = "met" if peer / seconds >= target else "MISSED"
    print(
        f"{description}: methylens {seconds:.3g} s, {peer_name} {peer:.3g} s, "
        f"ratio {peer / seconds:,.2f} (target {target:,g}, {verdict})",
        flush=True,
    )


def run_program(*arguments: object, cwd: Path | None = None) -> str:
    """Run a peer and return what it prints."""
    if shutil.which(str(arguments[0])) is None:
        raise UnavailableError(f"{arguments[0]} is not installed")
    command = list(map(str, arguments))
    return subprocess.run(command, check=True, capture_output=True, text=True, cwd=cwd).stdout


def run_command(*arguments: object) -> Usage:
    """Run `methylens ...` as a user would; returns wall time and peak memory."""
    return run_python("-m", "methylens", *arguments)


def run_python(*arguments: object) -> Usage:
    started = time.perf_counter()
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    # The kernel's own high-water mark: `getrusage` would count this process's memory too.
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while process.poll() is None:
        marks = [line for line in status.read_text().splitlines() if line.startswith("VmHWM")]
        peak = int(marks[0].split()[1]) * 1024 if marks else peak
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - started, peak / 1e9)


def report_usage(description: str, usage: Usage, target: str = "") -> None:
    suffix = f" (target {target})" if target else ""
    print(f"{description}: {usage.seconds:.1f} s, {usage.gigabytes:.2f} GB{suffix}", flush=True)


def get_real_data_directory() -> Path:
    directory = os.environ.get("METHYLENS_REAL_DATA")
    if not directory:
        raise UnavailableError("METHYLENS_REAL_DATA is not set")
    return Path(directory).resolve()
