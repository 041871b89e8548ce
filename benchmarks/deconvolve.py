"""Deconvolution: speed beside EpiDISH's solver, agreement with EpiDISH, and a whole array."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_command,
    run_program,
)

RLM = (
    "library(MASS); x <- as.matrix(read.csv('reference.csv', row.names=1));"
    "y <- as.matrix(read.csv('betas.csv', row.names=1));"
    "cat(system.time(apply(y, 2, function(b) coef(rlm(b ~ x, maxit=50))))[['elapsed']])"
)


def bench_speed(temporary_directory: Path) -> None:
    """EpiDISH's RPC is a loop over MASS::rlm, which is timed without reading the files."""
    study = methylens.simulate("deconvolve", probes=600, samples=1_000, cell_types=12)
    files = study.save(temporary_directory / "inputs")
    reference = pd.read_table(files["reference"], index_col=0)
    reference.to_csv(temporary_directory / "reference.csv")
    study.methylation.loc[reference.index].to_csv(temporary_directory / "betas.csv")
    peer = float(run_program("Rscript", "-e", RLM, cwd=temporary_directory))
    estimate = partial(methylens.estimate_cell_fractions, study.methylation, reference, threads=1)
    description = "600 probes x 12 cell types, 1,000 samples"
    report_ratio(f"rpc, {description}", measure_seconds(estimate), "MASS::rlm", peer, 2)
    print(f"cp, {description}: {measure_seconds(partial(estimate, method='cp')):.3g} s")


def bench_accuracy(temporary_directory: Path) -> None:
    """Differences from EpiDISH's fractions, and a negative control with the probes permuted."""
    directory = get_real_data_directory() / "reference/deconvolution"
    betas = pd.read_table(directory / "gse42861_blood_betas.tsv.gz", index_col=0)
    panel = directory / "epidish_centDHSbloodDMC.tsv.gz"
    permuted = np.random.default_rng(0).permuted(betas, axis=0)
    combined = betas.join(pd.DataFrame(permuted, betas.index).add_prefix("permuted"))
    for method in ("rpc", "cp"):
        fractions = methylens.estimate_cell_fractions(combined, panel, method=method).fractions
        expected = pd.read_table(directory / f"gse42861_expected_{method}.tsv.gz", index_col=0)
        difference = (fractions - expected).abs().max().max()
        print(
            f"{method}: largest difference from EpiDISH {difference:.1e}; "
            f"permuted samples with fractions: {len(fractions.drop(expected.index).dropna())} of 50"
        )


def bench_whole_array(temporary_directory: Path) -> None:
    """The command with its report, from Parquet."""
    study = methylens.simulate("deconvolve", probes=485_577, samples=100)
    betas, reference = temporary_directory / "betas.parquet", temporary_directory / "reference.tsv"
    study.methylation.to_parquet(betas)
    study.files["reference.tsv"](reference)
    arguments = (
        "deconvolve",
        betas,
        "--reference",
        reference,
        "--out",
        temporary_directory / "out",
    )
    run_command(*arguments)
    report_usage("deconvolve, 485,577 x 100", run_command(*arguments))
