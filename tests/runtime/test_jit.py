"""The kernel cache, across processes."""

import os
import shutil
import subprocess
import sys

import pytest

CALLEE = """
import numpy as np
from methylens.runtime.jit import vector_kernel
SCALE = {scale}
@vector_kernel
def sum_squares(values):
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index]
    return total * SCALE
"""
CALLER = """
import numpy as np
from callee import sum_squares
from methylens.runtime.jit import kernel
@kernel
def sum_prefixes(values):
    return [sum_squares(values[:length]) for length in range(1, len(values))]
"""
SCRIPT = """
import numpy as np
from caller import sum_prefixes
print(sum_prefixes(np.random.default_rng(0).random(200, np.float32)))
print(len(sum_prefixes.stats.cache_hits))
"""


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "source"
    directory.mkdir()
    (directory / "callee.py").write_text(CALLEE.format(scale=1))
    (directory / "caller.py").write_text(CALLER)
    return directory


def run_kernel(source_directory, cache_name="cache"):
    """The kernel's output in a new process, and whether the kernel came from the cache."""
    environment = os.environ | {"METHYLENS_CACHE": str(source_directory.parent / cache_name)}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", SCRIPT], cwd=source_directory, env=environment, text=True
    )
    values, hit_count = output.splitlines()
    return values, hit_count == "1"


@pytest.mark.slow
def test_cached_relocated_and_recompiled_kernels_give_equal_bits(source_directory, tmp_path):
    expected, is_cached = run_kernel(source_directory)
    assert not is_cached
    assert run_kernel(shutil.copytree(source_directory, tmp_path / "copy")) == (expected, True)

    (entry,) = (tmp_path / "cache").rglob("sum_prefixes-*")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 0xFF
    for damaged_content in (b"", content):
        entry.write_bytes(damaged_content)
        assert run_kernel(source_directory) == (expected, False)
    assert run_kernel(source_directory) == (expected, True)


@pytest.mark.slow
def test_a_changed_constant_in_a_callee_invalidates_the_caller(source_directory):
    original_values, _ = run_kernel(source_directory)
    (source_directory / "callee.py").write_text(CALLEE.format(scale=2))
    values, is_cached = run_kernel(source_directory)
    assert values != original_values
    assert not is_cached


def test_kernels_run_without_a_writable_cache(source_directory, tmp_path):
    (tmp_path / "file").touch()
    assert not run_kernel(source_directory, "file")[1]
