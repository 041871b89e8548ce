"""Agreement with MethylMix and EpiMix, calibration, power and speed of `states`."""

import time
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
)
from methylens.io.writers import write_table

MANIFEST = "annotation/hm450_manifest.csv.gz"
BRCA = "tcga_brca_450k_paired"
NORMAL_REFERENCE = {"group": "tissue", "reference": "normal"}


def _read_table(cohort: str, name: str) -> pd.DataFrame:
    path = get_real_data_directory() / "cohorts" / cohort / f"{name}.tsv.gz"
    return pd.read_csv(path, sep="\t", index_col=0)


def bench_methylmix(temporary_directory: Path) -> None:
    """The calls for MethylMix's nine driver genes in 251 glioblastomas."""
    tumours, normals, expected = (
        _read_table("tcga_gbm_methylmix", name)
        for name in ("beta_tumour", "beta_normal", "methylmix_states")
    )
    betas = tumours.join(normals)
    tissue = np.where(betas.columns.isin(normals), "normal", "tumour")
    sheet = pd.DataFrame({"tissue": tissue}, betas.columns)
    states = methylens.call_methylation_states(betas, samples=sheet, **NORMAL_REFERENCE).states
    agreement = (states.loc[expected.index, expected.columns] == np.sign(expected)).mean(axis=1)
    print(f"Calls equal to MethylMix's: {agreement.mean():.1%}; lowest gene {agreement.min():.1%}")


def bench_epimix(temporary_directory: Path) -> None:
    """EpiMix's published probe-gene pairs in lung adenocarcinoma, where the matrices have them."""
    cohort = "tcga_luad_epimix_paired"
    betas, expression = _read_table(cohort, "beta"), _read_table(cohort, "expression_log2")
    tables = [_read_table(cohort, f"epimix_pairs_{name}") for name in ("regular", "enhancer")]
    names = ["gene", "probe", "peer_state", "peer_hypo", "peer_hyper", "peer_fold"]
    pairs = pd.concat(table.reset_index().iloc[:, :6].set_axis(names, axis=1) for table in tables)
    pairs = pairs[pairs["probe"].isin(betas.index) & pairs["gene"].isin(expression.index)]
    options = {"annotation": pairs[["probe", "gene"]], "samples": _read_table(cohort, "samples")}
    result = methylens.call_methylation_states(betas, expression, **options, **NORMAL_REFERENCE)
    table = pairs.merge(result.features.rename(columns={"feature": "probe"}), on=["probe", "gene"])
    is_hyper = table["peer_state"] == "Hyper"
    table["peer_percent"] = table["peer_hyper"].where(is_hyper, table["peer_hypo"])
    table["percent"] = 100 * table["hyper_prevalence"].where(is_hyper, table["hypo_prevalence"])
    shown = ["gene", "probe", "peer_state", "state", "peer_percent", "percent", "peer_fold"]
    print(table[[*shown, "expression_log_fc", "q"]].to_string(index=False, float_format="%.3g"))
    same_state = (table["state"] == table["peer_state"].str.lower()).sum()
    same_sign = ((table["expression_log_fc"] > 0) == (table["peer_fold"] > 1)).sum()
    print(
        f"Of {len(table)} pairs: same state {same_state}, same sign of effect {same_sign}, "
        f"q < 0.05 {(table['q'] < 0.05).sum()}; median difference in prevalence "
        f"{(table['percent'] - table['peer_percent']).abs().median():.1f} points"
    )


def bench_swapped_probes(temporary_directory: Path) -> None:
    """Genes at q < 0.05 with their own probes, and with another gene's."""
    data = get_real_data_directory()
    annotation = methylens.load_annotation(data / MANIFEST)
    for cohort in (BRCA, "gse85212_medulloblastoma_paired"):
        betas, expression = _read_table(cohort, "beta"), _read_table(cohort, "expression_log2")
        shuffles = [np.random.default_rng(seed).permutation(expression.index) for seed in range(5)]
        counts = []
        for genes in (expression.index, *shuffles):
            result = methylens.call_methylation_states(
                betas, expression.set_axis(genes), annotation=annotation
            )
            counts.append(int((result.genes["q"] < 0.05).sum()))
        print(f"{cohort}: {counts[0]} genes with their own probes; swapped: {counts[1:]}")


def bench_rare_silencing(temporary_directory: Path) -> None:
    """40 of 600 simulated genes are silenced in 3% of 300 samples, under two subtypes."""
    true_counts, false_counts = [], []
    for seed in range(10):
        study = methylens.simulate(
            "probes",
            genes=600,
            samples=300,
            probes_per_gene=5,
            sensitive=0,
            silenced=40,
            subtypes=2,
            seed=seed,
        )
        genes = methylens.call_methylation_states(
            study.methylation, study.expression, annotation=study.annotation
        ).genes
        is_planted = genes["gene"][genes["q"] < 0.05].isin(study.truth["gene"])
        true_counts.append(int(is_planted.sum()))
        false_counts.append(int((~is_planted).sum()))
    rate = sum(false_counts) / sum(true_counts + false_counts)
    print(f"Detected: {true_counts}; false: {false_counts}; false discovery rate {rate:.1%}")


def bench_mixtures(temporary_directory: Path) -> None:
    """5,000 real probes x 100 tumours on one thread. The peer's time is scaled from 100 probes."""
    from sklearn.mixture import GaussianMixture
    from threadpoolctl import threadpool_limits

    betas = _read_table(BRCA, "beta").iloc[:, :100]
    seconds = measure_seconds(lambda: methylens.call_methylation_states(betas, threads=1))
    with threadpool_limits(1):
        started = time.perf_counter()
        for _, row in betas[::50].iterrows():
            angles = np.arcsin(np.sqrt(row.dropna().to_numpy()))[:, None]
            models = [GaussianMixture(count, random_state=0).fit(angles) for count in (1, 2, 3)]
            np.argmin([model.bic(angles) for model in models])
    report_ratio("States", seconds, "scikit-learn", 50 * (time.perf_counter() - started), 2)


def write_whole_array(directory: Path, sample_count: int = 100) -> list[object]:
    """Write every 450K probe as text, each a noisy copy of a real BRCA probe, and expression."""
    manifest, rng = get_real_data_directory() / MANIFEST, np.random.default_rng(0)
    annotation = methylens.load_annotation(manifest)
    indices = {
        "beta": annotation.probes.index,
        "expression_log2": annotation.links["gene"].unique(),
    }
    for name, index in indices.items():
        source = _read_table(BRCA, name).iloc[:, :sample_count].to_numpy(np.float32)
        values = source[rng.integers(len(source), size=len(index))]
        values *= 1 - 0.03 * rng.random(values.shape, np.float32)
        table = pd.DataFrame(values.round(4), pd.Index(index, name="id")).add_prefix("sample")
        write_table(table, directory / f"{name}.tsv")
    expression = ("--expression", directory / "expression_log2.tsv")
    return [directory / "beta.tsv", *expression, "--annotation", manifest]


def bench_whole_array(temporary_directory: Path) -> None:
    """The whole command, with expression and the report."""
    inputs = write_whole_array(temporary_directory)
    usage = run_command("states", *inputs, "--out", temporary_directory / "out")
    report_usage("states, 485,577 x 100", usage)
