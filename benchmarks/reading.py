"""Reading matrices, against Polars' own read of the same file."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

import methylens
from benchmarks.harness import measure_seconds, report_ratio, report_usage, run_python

PROBE_COUNT, SAMPLE_COUNT = 485_577, 100
INTERPRETER_GIGABYTES = 0.3


def _simulate_file(path: Path, row_count: int, column_count: int, decimals: int = 4) -> Path:
    """Write betas with 1% missing as tab-separated text, with the probes in random order."""
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    numbers, samples = rng.permutation(row_count), [f"S{index}" for index in range(column_count)]
    with path.open("wb") as file:
        for start in range(0, row_count, step := 5_000_000 // column_count):
            names = pl.Series(
                "probe", [f"cg{number:08}" for number in numbers[start : start + step]]
            )
            values = rng.random((len(names), column_count))
            values[rng.random(values.shape) < 0.01] = np.nan
            pl.DataFrame(values, samples, nan_to_null=True).insert_column(0, names).write_csv(
                file,
                separator="\t",
                null_value="NA",
                float_precision=decimals,
                include_header=not start,
            )
    return path


def _compare_with_polars(description: str, path: Path, max_slowdown: float) -> None:
    seconds = measure_seconds(lambda: methylens.read(path), repeats=3)
    peer = measure_seconds(lambda: pl.read_csv(path, separator="\t", null_values="NA"), repeats=3)
    report_ratio(f"Reading {description}", seconds, "Polars", peer, round(1 / max_slowdown, 2))


def bench_text(directory: Path) -> None:
    """`methylens.read`, with its checks and AnnData, against `polars.read_csv`."""
    path = _simulate_file(directory / "betas.tsv", PROBE_COUNT, SAMPLE_COUNT)
    _compare_with_polars(f"{PROBE_COUNT:,} x {SAMPLE_COUNT} text", path, 1.3)


def bench_memory(directory: Path) -> None:
    """Peak memory of a process that reads the matrix, and of one that converts it."""
    path = _simulate_file(directory / "betas.tsv", PROBE_COUNT, SAMPLE_COUNT)
    limit = f"{2 * 4 * PROBE_COUNT * SAMPLE_COUNT / 1e9 + INTERPRETER_GIGABYTES:.2f} GB"
    usage = run_python("-c", "import sys, methylens; methylens.read(sys.argv[1])", path)
    report_usage(f"methylens.read of {PROBE_COUNT:,} x {SAMPLE_COUNT} text", usage, limit)
    for extension in ("h5ad", "parquet", "tsv"):
        out = directory / f"converted.{extension}"
        usage = run_python("-m", "methylens", "convert", path, "--out", out, "--overwrite")
        report_usage(f"methylens convert of it to {extension}", usage, limit)
        out.unlink()


def bench_shapes(directory: Path) -> None:
    """Wide, narrow, long-decimal and compressed text."""
    for row_count, column_count, decimals in (
        (20_000, 1_000, 4),
        (100_000, 100, 15),
        (930_000, 16, 4),
    ):
        path = _simulate_file(directory / f"{row_count}.tsv", row_count, column_count, decimals)
        _compare_with_polars(f"{row_count:,} x {column_count:,} with {decimals} decimals", path, 2)
    compressed = directory / "compressed.tsv.gz"
    compressed.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
    _compare_with_polars(f"{row_count:,} x {column_count}, gzip", compressed, 2)
