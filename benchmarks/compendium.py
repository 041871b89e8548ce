"""Quantile normalisation beside limma, imputation error, and whole-array compendia."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl

import methylens
from benchmarks.harness import (
    UnavailableError,
    Usage,
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_command,
    run_program,
)
from methylens.preprocess.quantile import match_quantiles, sum_quantiles, transpose_in_blocks
from methylens.simulation.array import SimulatedArray, simulate_array

PROBES, STUDY_SAMPLES, PAPER_SAMPLES = 485_577, 100, 24_000
LIMMA = (
    "suppressMessages(library(limma));"
    "b <- matrix(readBin('betas', 'double', {size}, size=4), ncol=100, byrow=TRUE);"
    "cat(system.time(normalizeQuantiles(b))[['elapsed']])"
)


def _simulate_whole_array() -> tuple[SimulatedArray, pd.DataFrame]:
    rng = np.random.default_rng(0)
    array = simulate_array(20_000, rng, probes=PROBES)
    return array, array.convert_to_betas(array.draw_m_values(STUDY_SAMPLES, rng), 0.005, rng)


def _normalize_quantiles(betas: np.ndarray) -> np.ndarray:
    samples = transpose_in_blocks(betas)
    return match_quantiles(samples, sum_quantiles(samples) / len(samples)).T


def bench_quantiles(scratch: Path) -> None:
    """One thread each; the betas have four decimals, so ties are frequent."""
    betas = _simulate_whole_array()[1].to_numpy()
    betas.tofile(scratch / "betas")
    peer = float(run_program("Rscript", "-e", LIMMA.format(size=betas.size), cwd=scratch))
    seconds = measure_seconds(lambda: _normalize_quantiles(betas))
    report_ratio("Quantile normalisation, 485,577 x 100, 0.5% missing", seconds, "limma", peer, 10)


def bench_imputation(scratch: Path) -> None:
    """Hide 2% of the BRCA betas, and compare the imputed values with the true ones."""
    from sklearn.impute import KNNImputer

    file = get_real_data_directory() / "cohorts/tcga_brca_450k_paired/beta.tsv.gz"
    truth = pd.read_csv(file, sep="\t", index_col=0).sort_index().sort_index(axis=1)
    hidden = np.random.default_rng(0).random(truth.shape) < 0.02
    masked, out = truth.mask(hidden), scratch / "brca.zarr"
    methylens.build_compendium(masked, out=out, keep_distributions=True)
    imputed = {
        "methylens": anndata.read_zarr(out).X.T,
        "scikit-learn's KNNImputer": KNNImputer(weights="distance").fit_transform(masked.T).T,
        "probe means": masked.mean(axis=1).to_numpy()[:, None],
    }
    for name, values in imputed.items():
        error = np.sqrt(np.mean((truth.to_numpy() - values)[hidden] ** 2))
        print(f"Imputation error (RMSE of betas), {name}: {error:.4f}", flush=True)


def bench_whole_array(scratch: Path) -> None:
    """Text studies of 100 simulated samples. Each has the same values in another order of rows."""
    if shutil.disk_usage(scratch).free < 20e9:
        raise UnavailableError("under 20 GB of disk is free")
    array, betas = _simulate_whole_array()
    array.build_manifest().to_csv(scratch / "manifest.csv", index=False)
    studies = _write_studies(betas, 20, scratch)
    run_command("compendium", studies[0], "--out", scratch / "warm.zarr")
    usages: dict[str, list[Usage]] = {"compendium": [], "collapse": []}
    for count in (200, 2000):
        store = scratch / f"{count}.zarr"
        genes = ("--annotation", scratch / "manifest.csv", "--out", scratch / f"genes{count}")
        for name, arguments in (
            ("compendium", [*studies[: count // STUDY_SAMPLES], "--out", store]),
            ("collapse", [store, *genes]),
        ):
            usages[name].append(run_command(name, *arguments))
            report_usage(f"{name}, 485,577 x {count:,}", usages[name][-1], "4 GB")
    for name, (small, large) in usages.items():
        seconds_per_sample = (large.seconds - small.seconds) / 1800
        minutes = (large.seconds + seconds_per_sample * (PAPER_SAMPLES - 2000)) / 60
        print(f"{name}: {1000 * seconds_per_sample:.0f} ms a sample, {minutes:.0f} min for 24,000")


def _write_studies(betas: pd.DataFrame, count: int, directory: Path) -> list[Path]:
    """Rows move by one from study to study, or the samples would be dropped as repeats."""
    values = pl.DataFrame(betas.to_numpy(), nan_to_null=True).write_csv(include_header=False)
    rows = pl.Series(values.splitlines())
    paths = [directory / f"study{number:02d}.csv" for number in range(count)]
    for number, path in enumerate(paths):
        header = ",".join(f"s{number}-{name}" for name in betas.columns)
        table = {
            "probe": pl.Series(list(betas.index)),
            header: pl.concat([rows[number:], rows[:number]]),
        }
        pl.DataFrame(table).write_csv(path, quote_style="never")
    return paths
