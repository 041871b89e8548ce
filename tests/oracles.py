"""Outside programs that tests compare against. A test skips where its oracle is not installed."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

WEKA_JAR = Path("/usr/share/java/weka.jar")


def run_program(*arguments, cwd=None):
    if shutil.which(str(arguments[0])) is None:
        pytest.skip(f"{arguments[0]} is not installed")
    process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, cwd=cwd)
    assert process.returncode == 0, process.stderr
    return process.stdout


@functools.cache
def _has_r_package(package):
    return "TRUE" in run_program("Rscript", "-e", f"cat(requireNamespace('{package}'))")


def run_r(script, *, package, cwd=None):
    """Run R code with `package` attached, and return what it prints."""
    if not _has_r_package(package):
        pytest.skip(f"R's {package} is not installed")
    return run_program("Rscript", "-e", f"suppressMessages(library({package})); {script}", cwd=cwd)


def run_weka(*arguments, cwd=None):
    if not WEKA_JAR.exists():
        pytest.skip("Weka is not installed")
    return run_program("java", "-cp", WEKA_JAR, *arguments, cwd=cwd)
