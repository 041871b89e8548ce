"""The moderated t beside limma, its negative controls, and the three filter selectors."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    WEKA_JAR,
    UnavailableError,
    measure_seconds,
    report_ratio,
    run_program,
)

LIMMA = """
suppressMessages(library(limma))
b <- matrix(readBin('betas', 'double', {size}, size=4), ncol=100, byrow=TRUE)
b <- pmin(pmax(b, 0.001), 0.999); m <- log2(b / (1 - b))
rownames(m) <- paste0('cg', seq_len(nrow(m)))
design <- model.matrix(~ subtype, read.csv('samples.csv'))
cat(system.time(topTable(eBayes(lmFit(m, design)), 2, Inf))[['elapsed']])
"""


def bench_moderated_t(directory: Path) -> None:
    """The complete Python call from betas, against limma's three steps from ready M-values."""
    for missing, target in ((0.0, 5), (0.005, 20)):
        study = methylens.simulate(
            "signature", probes=485_577, samples=(50, 50), new_samples=0, missing=missing
        )
        study.methylation.to_numpy().tofile(directory / "betas")
        study.samples.to_csv(directory / "samples.csv")
        script = LIMMA.format(size=study.methylation.size)
        peer = float(run_program("Rscript", "-e", script.replace("\n", ";")[1:], cwd=directory))
        function = partial(
            methylens.differential,
            study.methylation,
            samples=study.samples,
            group="subtype",
            contrast=("subtype 1", "subtype 2"),
            threads=1,
        )
        description = f"Moderated t, 485,577 x 100, {missing:.1%} missing"
        report_ratio(description, measure_seconds(function), "limma", peer, target)


def bench_negative_controls(directory: Path) -> None:
    """Noise with the structure of real studies. No probe has a true effect."""
    rng = np.random.default_rng(0)

    def report_findings(description: str, betas: pd.DataFrame, sheet: pd.DataFrame, **options):
        result = methylens.differential(
            betas, samples=sheet, group="status", contrast=("a", "b"), **options
        )
        fraction = (result.probes["p"] < 0.05).mean()
        print(f"{description}: p < 0.05 in {fraction:.1%}, {sum(result.n_changed)} at q < 0.05")

    def simulate_noise(effect_ids: np.ndarray, scales: np.ndarray | float, names=None):
        effects = scales * rng.normal(size=(3000, effect_ids.max() + 1))
        m_values = effects[:, effect_ids] + 0.4 * rng.normal(size=(3000, len(effect_ids)))
        names = names or [f"s{index}" for index in range(len(effect_ids))]
        return pd.DataFrame(1 / (1 + 2**-m_values), columns=names).rename(index="cg9{:07d}".format)

    donors = np.arange(40) // 2
    barcodes = [f"TCGA-AA-{index // 2:04d}-01{'AB'[index % 2]}" for index in range(40)]
    betas = simulate_noise(donors, rng.choice([0, 2], (3000, 1)), barcodes)
    sheet = pd.DataFrame({"status": np.where(donors % 2, "a", "b")}, barcodes)
    report_findings("Two samples a TCGA patient, half the probes donor-specific", betas, sheet)

    plates = np.arange(48) // 8
    betas = simulate_noise(plates, 0.6)
    is_case = np.arange(48) % 8 < np.array([7, 1, 1, 7, 6, 2])[plates]
    sheet = pd.DataFrame(
        {"status": np.where(is_case, "a", "b"), "plate": plates + 1}, betas.columns
    )
    report_findings("Plates coded 1 to 6 as a covariate", betas, sheet, covariate="plate")
    corrected = methylens.remove_batch(betas, samples=sheet, batch="plate", keep="status")
    report_findings("After batch removal that keeps unbalanced groups", corrected, sheet)
    factor = np.outer(rng.normal(size=3000), 0.3 * (rng.normal(size=48) + is_case))
    odds = 2 ** (factor + 0.4 * rng.normal(size=factor.shape))
    confounded = pd.DataFrame(odds / (1 + odds), betas.index, betas.columns)
    report_findings("Unmeasured confounder, with surrogates", confounded, sheet, surrogates="auto")

    depths = rng.poisson(10, (3000, 6)) + 1
    reads = rng.binomial(depths, rng.choice([0.02, 0.1, 0.5, 0.9, 0.97], (3000, 1)))
    sites = pd.DataFrame(reads / depths, range(1, 3001)).add_prefix("s").add_prefix("chr1:", axis=0)
    sheet = pd.DataFrame({"status": ["a", "b"] * 3}, sites.columns)
    report_findings("Sequenced sites at depth 11, 3 against 3", sites, sheet)


def _simulate_table() -> tuple[np.ndarray, np.ndarray]:
    """3,000 x 1,500: a tenth of the features carry signal, and a tenth correlate with those."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 3000)
    x = rng.normal(size=(3000, 1500))
    x[:, :150] += y[:, None] * rng.uniform(0, 0.8, 150)
    x[:, 150:300] += x[:, :150]
    return x.round(4).astype(np.float32), y


def bench_relieff(directory: Path) -> None:
    import numba
    from fast_select import ReliefF

    from methylens.selection.filters.relieff import compute_relieff

    x, y = _simulate_table()
    numba.set_num_threads(1)
    peer = measure_seconds(lambda: ReliefF(n_neighbors=10, backend="cpu", n_jobs=1).fit(x, y))
    report_ratio(
        "ReliefF, 3,000 x 1,500",
        measure_seconds(lambda: compute_relieff(x, y)),
        "fast-select",
        peer,
        2,
    )


def bench_cfs_and_gain_ratio(directory: Path) -> None:
    """Weka's time includes its start and its reading of the table."""
    from methylens.selection.filters.cfs import select_cfs
    from methylens.selection.filters.gain_ratio import compute_gain_ratio

    if not WEKA_JAR.exists():
        raise UnavailableError("Weka is not installed")
    x, y = _simulate_table()
    attributes = "".join(f"@attribute f{index} numeric\n" for index in range(x.shape[1]))
    header = f"@relation t\n{attributes}@attribute class {{0,1}}\n@data"
    np.savetxt(directory / "t.arff", np.column_stack([x, y]), "%g", ",", header=header, comments="")
    for name, function, evaluator, search in (
        ("CFS", select_cfs, "CfsSubsetEval", "BestFirst"),
        ("Gain ratio", compute_gain_ratio, "GainRatioAttributeEval", "Ranker"),
    ):
        package = "weka.attributeSelection."
        call = (
            "java",
            "-cp",
            WEKA_JAR,
            package + evaluator,
            "-s",
            package + search,
            "-i",
            "t.arff",
        )
        peer = measure_seconds(partial(run_program, *call, cwd=directory), repeats=2, warm=False)
        report_ratio(
            f"{name}, 3,000 x 1,500", measure_seconds(partial(function, x, y)), "Weka", peer, 2
        )
