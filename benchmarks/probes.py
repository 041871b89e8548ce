"""Probe selection: accuracy on real cohorts, calibration, and speed beside scikit-learn."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import methylens
from benchmarks.harness import (
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_command,
)
from methylens.analyses.probes.api import MAX_CONTROL_GENES
from methylens.selection.forward.registry import FORWARD_SELECTORS
from methylens.validation.folds import create_stratified_folds

COHORTS = {
    "BRCA": ("tcga_brca_450k_paired", 0.28),
    "medulloblastoma": ("gse85212_medulloblastoma_paired", 0.40),
    "COAD": ("tcga_coad_chr21_paired", 0.31),
    "LIHC": ("tcga_lihc_locus_paired", 0.31),
}
SELECTIONS_PER_GENE = 11
"""The nested protocol selects in each of 10 outer folds, and once on all samples."""


def read_cohort(name: str, min_probes: int = 1) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return betas, expression, and the probe-gene table of genes with at least `min_probes`."""
    directory = get_real_data_directory() / "cohorts" / COHORTS[name][0]
    betas, expression = (
        pd.read_csv(directory / f"{stem}.tsv.gz", sep="\t", index_col=0)
        for stem in ("beta", "expression_log2")
    )
    links = pd.read_csv(directory / "probe_gene.tsv", sep="\t")
    return betas, expression, links[links.groupby("gene")["probe"].transform("size") >= min_probes]


def filter_reported_genes(genes: pd.DataFrame) -> pd.DataFrame:
    """The genes that accuracy is quoted on: 3 probes, and 8 samples in each class."""
    return genes.query("n_probes >= 3 and n_up >= 8 and n_down >= 8")


def bench_accuracy(directory: Path) -> None:
    methods = ["linear", "anticorrelated", "sfs-1nn"]
    for name, (_, target) in COHORTS.items():
        betas, expression, links = read_cohort(name, 3)
        runs = []
        for seed in range(3):
            result = methylens.select_probes(
                betas, expression, annotation=links, method=methods, seed=seed
            )
            runs.append(
                result.scores[
                    result.scores["gene"].isin(filter_reported_genes(result.genes)["gene"])
                ]
            )
        scores = pd.concat(runs).groupby("method")
        mcc, probes = scores["mcc"].mean(), scores["n_selected"].median()["linear"]
        verdict = "met" if mcc["linear"] >= target and probes <= 3 else "MISSED"
        print(
            f"{name}, {len(filter_reported_genes(result.genes))} genes, held-out MCC over 3 seeds: "
            f"{', '.join(f'{method} {mcc[method]:.3f}' for method in methods)}; linear's median "
            f"probes {probes:g} (target {target}, {verdict})",
            flush=True,
        )


def bench_methods(directory: Path) -> None:
    """The table of docs/probe-methods.md: every method that these cohorts' annotation allows."""
    columns = {}
    for name in COHORTS:
        betas, expression, links = read_cohort(name, 3)
        result = methylens.select_probes(betas, expression, annotation=links, method="every")
        scores = result.scores[
            result.scores["gene"].isin(filter_reported_genes(result.genes)["gene"])
        ]
        columns[name] = scores.groupby("method", sort=False)["mcc"].mean()
        if name == "COAD":
            noise = result.comparison.set_index("method")["mcc_paper_shuffled"]
        print(f"{name}: {result.run.seconds:.0f} s", flush=True)
    print(pd.DataFrame({**columns, "COAD shuffled, paper": noise}).round(2).to_string())


def bench_calibration(directory: Path) -> None:
    """Simulated noise, with structure or without, and a real cohort with permuted samples."""
    betas, expression, links = read_cohort("COAD", 3)

    def run_noise(seed: int, structure: dict | None = None, **options: str) -> pd.DataFrame:
        size = {"genes": 300, "samples": 25, "probes_per_gene": 18, "sensitive": 0}
        study = methylens.simulate("probes", seed=seed, **size | (structure or {}))
        return methylens.select_probes(
            study.methylation, study.expression, annotation=study.annotation, seed=seed, **options
        ).genes

    def run_repeated(seed: int) -> pd.DataFrame:
        """The subtypes of the simulator serve as patients: they shift every row."""
        study = methylens.simulate(genes=300, samples=60, subtypes=25, sensitive=0, seed=seed)
        inputs = {"annotation": study.annotation, "samples": study.samples, "patient": "subtype"}
        return methylens.select_probes(study.methylation, study.expression, **inputs).genes

    def run_permuted(seed: int) -> pd.DataFrame:
        names = np.random.default_rng(seed).permutation(expression.columns)
        permuted = expression.set_axis(names, axis=1)
        return methylens.select_probes(betas, permuted, annotation=links, seed=seed).genes

    confounded = partial(run_noise, structure={"subtypes": 3, "purity": True})
    for description, run, count in (
        ("Noise, 25 samples x 18 probes, linear", run_noise, 40),
        ("The same, sfs-1nn", partial(run_noise, method="sfs-1nn"), 4),
        ("The same, sfs-1nn by the paper's protocol", partial(run_noise, protocol="paper"), 4),
        ("The same, linear, with subtypes and purity", confounded, 40),
        ("Noise, 60 samples of 25 patients", run_repeated, 40),
        ("COAD shuffled, linear", run_permuted, 40),
    ):
        runs = [run(seed) for seed in range(count)]
        genes, positive_count = pd.concat(runs), sum((genes["q"] < 0.05).any() for genes in runs)
        print(
            f"{description}: mean MCC {genes['mcc'].mean():.3f}, p < 0.05 in "
            f"{(genes['p'].dropna() < 0.05).mean():.1%} of genes, any q < 0.05 in "
            f"{positive_count} of {count} runs",
            flush=True,
        )


def bench_forward_1nn(directory: Path) -> None:
    """One selection against one; then the whole call, with its controls and tables, against 11."""
    peer = KNeighborsClassifier(1)
    for samples, count, target in ((25, 2_000, 5_000), (99, 2_000, 5_000), (500, 1_000, 1_500)):
        study, genes = _simulate_labeled_genes(samples, count)
        peer_seconds = _time_scikit_learn(peer, genes[:30])
        description = f"Forward selection with 1NN, {samples} samples x 18 probes"
        report_ratio(
            f"{description}, one selection",
            _time_methylens("1nn", genes),
            "scikit-learn",
            peer_seconds,
            target,
        )
        call = partial(
            methylens.select_probes,
            study.methylation,
            study.expression,
            annotation=study.annotation,
            method="sfs-1nn",
            fold_change=1,
            threads=1,
        )
        seconds, peer_seconds = (
            measure_seconds(call, repeats=1) / count,
            SELECTIONS_PER_GENE * peer_seconds,
        )
        report_ratio(
            f"{description}, select_probes a gene",
            seconds,
            "scikit-learn x 11",
            peer_seconds,
            target,
        )


def bench_forward_bayes(directory: Path) -> None:
    """Scikit-learn has no kernel-density naive Bayes, so the peer fits the cheaper Gaussian one."""
    genes = _simulate_labeled_genes(99, 100)[1]
    description = "Forward selection with naive Bayes, 99 samples x 18 probes, one selection"
    report_ratio(
        description,
        _time_methylens("bayes", genes),
        "scikit-learn",
        _time_scikit_learn(GaussianNB(), genes[:5]),
        100,
    )


def bench_whole_array(directory: Path) -> None:
    """With METHYLENS_BENCH_FULL=1, also 1,000 samples."""
    sizes = {100: "10 s, 2 GB", 1_000: "40 s"}
    for samples in list(sizes)[: 2 if os.environ.get("METHYLENS_BENCH_FULL") else 1]:
        description = f"probes, 485,577 probes x {samples:,} samples, gzipped text to the report"
        usage = _measure_command(directory, "linear", genes=21_000, probes=485_577, samples=samples)
        report_usage(description, usage, sizes[samples])


def bench_every_method(directory: Path) -> None:
    """On 1,000 genes, scaled up; with METHYLENS_BENCH_FULL=1, on all 20,000."""
    genes = 20_000 if os.environ.get("METHYLENS_BENCH_FULL") else 1_000
    usage = _measure_command(directory, "every", genes=genes, probes=18 * genes, samples=25)
    report_usage(f"Every method, {genes:,} genes x 25 samples", usage)
    scale = (20_000 + MAX_CONTROL_GENES) / (genes + MAX_CONTROL_GENES)
    measurement_type = "projected" if scale > 1 else "measured"
    print(f"20,000 genes, {measurement_type}: {usage.seconds * scale / 60:.1f} minutes (target 15)")


def _measure_command(directory: Path, method: str, **size: int):
    """The command on a simulated study, after a small one that compiles its kernels."""
    for name, options in (("small", {"genes": 5, "samples": 25}), ("large", size)):
        files = methylens.simulate("probes", **options).save(directory / name)
        models = ("--gene-models", files["genes"]) if method == "every" else ()
        usage = run_command(
            *("probes", files["methylation"], files["expression"], "--method", method),
            *("--annotation", files["manifest"], *models, "--out", directory / f"{name}-results"),
        )
    return usage


def _simulate_labeled_genes(samples: int, count: int):
    """A simulated study, and each gene's betas, labels about the median, and folds."""
    study = methylens.simulate(
        "probes", genes=count, samples=samples, probes_per_gene=18, missing=0
    )
    betas, genes = study.methylation.to_numpy().reshape(count, 18, samples), []
    for seed, levels in enumerate(study.expression.to_numpy()):
        y = (levels < np.median(levels)).astype(np.int64)
        genes.append((np.array(betas[seed]), y, create_stratified_folds(y, 10, seed)))
    return study, genes


def _time_methylens(classifier: str, genes: list) -> float:
    return measure_seconds(lambda: [FORWARD_SELECTORS[classifier](*gene) for gene in genes]) / len(
        genes
    )


def _time_scikit_learn(estimator: object, genes: list) -> float:
    def select_all() -> None:
        for x, y, folds in genes:
            SequentialFeatureSelector(estimator, tol=1e-9, cv=PredefinedSplit(folds)).fit(x.T, y)

    return measure_seconds(select_all, repeats=1, warm=False) / len(genes)
