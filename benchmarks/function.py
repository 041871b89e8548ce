"""Gene function: speed beside NumPy and scikit-learn, a whole run, accuracy and calibration."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import methylens
from benchmarks.harness import (
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_command,
)
from methylens.analyses.function.config import FunctionConfig
from methylens.analyses.function.dataset import FunctionDataset, build_dataset
from methylens.analyses.function.evaluation import evaluate_scorer
from methylens.analyses.function.scorers import SCORER_BUILDERS
from methylens.annotation.gene_sets import GeneSets, load_gene_sets
from methylens.annotation.genes import load_gene_names, match_genes
from methylens.io.loading import load_methylation
from methylens.runtime.parallel import Workers

COHORT = "cohorts/tcga_brca_gene_level"
ONE_THREAD = Workers(threads=1)


def _load_go() -> GeneSets:
    directory = get_real_data_directory() / "genesets"
    names = load_gene_names(directory / "Homo_sapiens.gene_info.gz")
    return load_gene_sets(
        directory / "human.gaf.gz", ontology=directory / "go-basic.obo.gz", names=names
    )


def _simulate_genome_wide(sets: GeneSets, samples: int) -> pd.DataFrame:
    """Simulated betas with 30 shared factors, for 20,000 of the genes that GO annotates."""
    rng = np.random.default_rng(0)
    genes = [*rng.permutation(sets.genes), *(f"SIM{index}" for index in range(20_000))][:20_000]
    loadings = rng.standard_normal((20_000, 30), np.float32) / np.arange(2, 32, dtype="f4") ** 0.5
    m_values = loadings @ rng.standard_normal((30, samples), np.float32)
    m_values += rng.standard_normal(m_values.shape, np.float32) + rng.normal(0, 2, (20_000, 1))
    betas = (1 / (1 + np.exp2(-m_values))).round(4)
    return pd.DataFrame(betas, pd.Index(genes, name="gene")).add_prefix("sim")


def _build_dataset(betas: object, sets: GeneSets) -> FunctionDataset:
    config = FunctionConfig.from_keywords({"methylation": betas, "sets": sets})
    return build_dataset(load_methylation(betas), sets, config)[0]


def _time_model(model: str, betas: object, sets: GeneSets) -> tuple[float, float]:
    """Seconds for the model's AUCs alone, and for the quick public call, which also clusters the
    genes, weighs the model against `naive` and lists candidates."""
    methylens.predict_function(betas.iloc[:500], sets, model=model, quick=True, threads=1)
    dataset = _build_dataset(betas, sets)

    def evaluate_only() -> None:
        evaluate_scorer(SCORER_BUILDERS[model](dataset, ONE_THREAD), dataset, ONE_THREAD)

    whole = partial(methylens.predict_function, betas, sets, model=model, quick=True, threads=1)
    return measure_seconds(evaluate_only, repeats=1, warm=False), measure_seconds(
        whole, repeats=1, warm=False
    )


def _compare_both(
    work: str, seconds: tuple[float, float], name: str, peer: float, target: int
) -> None:
    report_ratio(f"{work}, scores alone", seconds[0], name, peer, target)
    report_ratio(f"{work}, whole call with clusters and candidates", seconds[1], name, peer, target)


def bench_logistic(scratch: Path) -> None:
    """scikit-learn is timed on every hundredth term, from ready components, and scaled up."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import cross_val_predict

    sets, betas = (
        _load_go(),
        load_methylation(get_real_data_directory() / COHORT / "beta_gene.tsv.gz").to_frame(),
    )
    dataset = _build_dataset(betas, sets)
    x = PCA(20, random_state=0).fit_transform(dataset.betas[: dataset.annotated_count])
    subset, model = dataset.members[::100].toarray(), LogisticRegression(class_weight="balanced")
    with threadpool_limits(1):
        started = time.perf_counter()
        for y in subset:
            roc_auc_score(y, cross_val_predict(model, x, y, cv=5, method="decision_function"))
        peer = (time.perf_counter() - started) / len(subset) * len(dataset.terms)
    work = f"Logistic models, {len(dataset.terms):,} terms x {dataset.annotated_count:,} genes"
    _compare_both(work, _time_model("logistic", betas, sets), "scikit-learn", peer, 20)


def bench_gba(scratch: Path) -> None:
    """The peer's corrcoef is timed whole, and its loop on every tenth term and scaled up."""
    from sklearn.metrics import roc_auc_score

    sets = _load_go()
    betas = _simulate_genome_wide(sets, 769)
    dataset = _build_dataset(betas, sets)
    subset = dataset.members[::10].toarray() > 0
    with threadpool_limits(1):
        started = time.perf_counter()
        correlations = np.corrcoef(dataset.betas[: dataset.annotated_count])
        np.fill_diagonal(correlations, 0)
        peer, started = time.perf_counter() - started, time.perf_counter()
        for y in subset:
            roc_auc_score(y, correlations[y].sum(0) / (y.sum() - y))
        peer += (time.perf_counter() - started) / len(subset) * len(dataset.terms)
    del correlations
    work = f"Guilt by association, {len(dataset.terms):,} terms, 20,000 genes x 769 samples"
    _compare_both(work, _time_model("gba", betas, sets), "NumPy with scikit-learn", peer, 10)


def bench_whole_run(scratch: Path) -> None:
    """The command with its defaults, chromosomes held out, and the report."""
    data, sets = get_real_data_directory(), _load_go()
    _simulate_genome_wide(sets, 2000).to_parquet(scratch / "large.parquet")
    _simulate_genome_wide(sets, 20)[:1000].to_parquet(scratch / "small.parquet")
    options = (
        *("--sets", data / "genesets/human.gaf.gz"),
        *("--ontology", data / "genesets/go-basic.obo.gz"),
        *("--gene-models", data / "genome/hg19_refFlat.txt.gz"),
        *("--out", scratch / "out"),
    )
    run_command("function", scratch / "small.parquet", *options)
    usage = run_command("function", scratch / "large.parquet", *options)
    terms = len(pd.read_csv(scratch / "out/terms.tsv", sep="\t"))
    report_usage(f"function, 20,000 genes x 2,000 samples, {terms:,} terms", usage, "60 s")


def bench_accuracy(scratch: Path) -> None:
    """Means of three seeds on TCGA-BRCA, with the controls."""
    data, sets = get_real_data_directory(), _load_go()
    betas = load_methylation(data / COHORT / "beta_gene.tsv.gz")
    models = data / "genome/hg19_refFlat.txt.gz"
    results = [
        methylens.predict_function(betas, sets, gene_models=models, clusters=2, seed=seed)
        for seed in range(3)
    ]
    scores = sum(result.overall[["auc", "auprc", "auc_plus_naive"]] for result in results) / 3
    controls = sum(result.get_aucs("control") for result in results) / 3
    print(f"TCGA-BRCA, {len(results[0].terms):,} GO terms (target for kernel: AUC 0.68)")
    print(scores.round(3).to_string(), controls.round(3).to_string(), sep="\n")


def bench_candidate_precision(temporary_directory: Path) -> None:
    """Hide all terms of each fifth of the genes in turn, and check those genes' candidacies."""
    sets, data = _load_go(), get_real_data_directory()
    betas = load_methylation(data / COHORT / "beta_gene.tsv.gz")
    term, gene = sets.membership.nonzero()
    terms = "t" + sets.terms["term"].to_numpy()[term]  # Not GO identifiers, so not propagated.
    pairs = pd.DataFrame({"term": terms, "gene": sets.genes[gene]})
    gene_folds = np.random.default_rng(0).permutation(len(sets.genes)) % 5
    options = {"model": "kernel", "quick": True, "clusters": 2}
    for gene_models in (data / "genome/hg19_refFlat.txt.gz", None):
        tables = []
        for fold in range(5):
            visible = load_gene_sets(pairs[gene_folds[gene] != fold], names=sets.names)
            result = methylens.predict_function(betas, visible, gene_models=gene_models, **options)
            columns = match_genes(result.candidates["gene"], sets.genes, sets.names)
            is_hidden = (columns >= 0) & (gene_folds[columns] == fold)
            tables.append(result.candidates.assign(gene=sets.genes[columns])[is_hidden])
        candidates = pd.concat(tables, ignore_index=True)
        keys = pd.MultiIndex.from_frame(candidates[["term", "gene"]])
        candidates["is_true"] = keys.isin(pd.MultiIndex.from_frame(pairs))
        bins = pd.cut(candidates["precision"], [0, 0.02, 0.05, 0.1, 0.3, 1])
        print(f"Candidates, {'with' if gene_models else 'without'} gene positions:")
        for interval, rows in candidates.groupby(bins, observed=True):
            print(
                f"  estimated in {interval}: {len(rows):,} of {rows['gene'].nunique():,} genes, "
                f"mean estimate {rows['precision'].mean():.3f}, true {rows['is_true'].mean():.3f}"
            )


def bench_interval_coverage(temporary_directory: Path) -> None:
    """How often the macro-AUC's 95% interval covers 0.5, on simulated noise with neighbours."""
    tables = []
    for seed in range(40):
        noise = methylens.simulate(
            "function", genes=300, probes=900, samples=40, effect=0, seed=seed
        )
        options = {"annotation": noise.annotation, "quick": True, "clusters": 2, "seed": seed}
        tables.append(
            methylens.predict_function(noise.methylation, noise.gene_sets, **options).overall
        )
    table = pd.concat(tables).drop("naive")
    is_covered = (table["auc_low"] < 0.5) & (table["auc_high"] > 0.5)
    print(f"Intervals that cover 0.5, of 40 runs: {is_covered.groupby('model').sum().to_dict()}")
