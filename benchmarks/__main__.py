"""Run the functions named `bench_*` in this package, or those whose name starts as named."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import UnavailableError


def main(prefixes: list[str]) -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name == "__main__":
            continue
        names = dict(vars(importlib.import_module(f"benchmarks.{module.name}")))
        for name, benchmark in names.items():
            title = f"{module.name}.{name.removeprefix('bench_')}"
            if not name.startswith("bench_") or not title.startswith(tuple(prefixes or [""])):
                continue
            print(f"== {title}", flush=True)
            with tempfile.TemporaryDirectory() as directory:
                try:
                    benchmark(Path(directory))
                except (UnavailableError, ModuleNotFoundError) as reason:
                    print(f"skipped: {reason}")


main(sys.argv[1:])
