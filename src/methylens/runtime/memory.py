"""Refusing a job that cannot fit in memory, before it starts."""

import contextlib
import os
from pathlib import Path

import psutil

from methylens.runtime.errors import InputError

GIGABYTE = 1e9


def check_available_memory(required_bytes: float, job: str, hint: str) -> None:
    """Refuse `job` if it needs more bytes, on top of those in use, than this process can get."""
    free = get_available_memory()
    if required_bytes > free:
        raise InputError(
            f"{job} needs about {required_bytes / GIGABYTE:,.1f} GB of memory, and "
            f"{free / GIGABYTE:,.1f} GB is free. {hint}"
        )


def get_available_memory() -> float:
    """Return the available bytes, within the limit of a container, a cluster job or the user."""
    used = psutil.Process().memory_info().rss
    capacities = [float(limit - used) for limit in (*_read_cgroup_limits(), *_read_user_limit())]
    return max(0.0, min([psutil.virtual_memory().available, *capacities]))


def _read_user_limit() -> list[float]:
    setting = os.environ.get("METHYLENS_MEMORY_GB")
    try:
        return [float(setting) * GIGABYTE] if setting else []
    except ValueError:
        raise InputError(f"METHYLENS_MEMORY_GB is {setting!r}; set it to a number.") from None


def _read_cgroup_limits() -> list[float]:
    """Limits of this process's control groups and their parents, which SLURM and Docker set."""
    limits = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (Path(group), *Path(group).parents):
                with contextlib.suppress(OSError, ValueError):
                    file = Path("/sys/fs/cgroup", controllers, *level.parts[1:], name)
                    limits.append(float(file.read_text()))
    return limits
