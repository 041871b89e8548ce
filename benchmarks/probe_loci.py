"""The locus test of `probes`: power, negative controls, and the pair scan beside MatrixEQTL."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import methylens
from benchmarks.harness import (
    UnavailableError,
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    run_program,
)
from benchmarks.probes import read_cohort
from methylens.analyses.probes.config import ProbesConfig
from methylens.analyses.probes.inputs import link_probes, load_paired_cohort
from methylens.analyses.probes.loci import build_pair_table, scan_loci
from methylens.annotation.genes import GeneNames
from methylens.cohort.loading import Cohort
from methylens.models.association.adjustment import normalize_ranks
from methylens.runtime.errors import DataWarning
from methylens.runtime.parallel import Workers

MATRIX_EQTL = """
library(MatrixEQTL)
setwd(commandArgs(TRUE)[1])
read_matrix <- function(name, row_names) {
  values <- readBin(name, "double", file.size(name) / 4, size = 4)
  matrix(values, nrow = length(row_names), byrow = TRUE, dimnames = list(row_names, NULL))
}
probes <- read.delim("probes.tsv"); genes <- read.delim("genes.tsv")
betas <- read_matrix("betas.bin", probes[[1]]); expression <- read_matrix("scores.bin", genes[[1]])
covariates <- read_matrix("covariates.bin", readLines("covariates.txt"))
slice <- function(values) { data <- SlicedData$new(values); data$ResliceCombined(1000); data }
seconds <- system.time(suppressMessages(result <- Matrix_eQTL_main(
  slice(betas), slice(expression), slice(covariates), output_file_name = NULL,
  pvOutputThreshold = 0, output_file_name.cis = NULL, pvOutputThreshold.cis = 1,
  snpspos = probes, genepos = genes, cisDist = 500000, verbose = FALSE
)))[["elapsed"]]
pairs <- result$cis$eqtls
pairs$r <- pairs$statistic / sqrt(result$param$dfFull + pairs$statistic^2)
write.table(pairs[c("snps", "gene", "r")], "pairs.tsv", sep = "\\t", row.names = FALSE)
cat("\\n", seconds)
"""


def bench_swapped_probes(directory: Path) -> None:
    """Each gene with its own probes, and with another gene's."""
    for name in ("BRCA", "medulloblastoma"):
        betas, expression, links = read_cohort(name)
        result = methylens.select_probes(betas, expression, annotation=links)
        counts = []
        for seed in range(3):
            genes = np.random.default_rng(seed).permutation(links["gene"].unique())
            swap = dict(zip(genes, np.roll(genes, 1), strict=True))
            swapped = links.assign(gene=links["gene"].map(swap))
            run = methylens.select_probes(betas, expression, annotation=swapped)
            counts.append(len(run.sensitive))
        means = result.comparison.iloc[0]
        print(
            f"{name}: {len(result.sensitive)} of {len(result.tested)} genes at q < 0.05, and with "
            f"swapped probes {counts}; MCC {means['mcc']:.3f}, trans {means['mcc_trans']:.3f}",
            flush=True,
        )


def bench_rare_silencing(directory: Path) -> None:
    """40 of 600 genes silenced in 3% of 300 samples, under a subtype that shifts every row."""
    size = {"genes": 600, "samples": 300, "probes_per_gene": 5}
    counts = []
    for seed in range(40):
        study = methylens.simulate(sensitive=0, silenced=40, subtypes=2, seed=seed, **size)
        result = methylens.select_probes(
            study.methylation, study.expression, annotation=study.annotation
        )
        is_planted = result.sensitive["gene"].isin(study.truth["gene"])
        counts.append((is_planted.sum(), (~is_planted).sum()))
    true_counts, false_counts = np.transpose(counts)
    print(
        f"Rare silencing, 40 seeds: at least {true_counts.min()} of 40 genes detected, with a "
        f"false discovery rate of {np.mean(false_counts / (true_counts + false_counts)):.1%}"
    )


def bench_distal_pairs(directory: Path) -> None:
    """A 500 kb window on LUSC, with the true positions and with permuted ones."""
    data = get_real_data_directory()
    cohort = data / "cohorts/tcga_lusc_distal_paired"
    probes = pd.read_csv(cohort / "probes.tsv.gz", sep="\t")
    counts = []
    for seed in (None, 0, 1, 2):
        permuted = np.random.default_rng(seed).permutation(probes["position"])
        pairs = methylens.select_probes(
            cohort / "beta.tsv.gz",
            cohort / "expression_log2.tsv.gz",
            annotation=probes if seed is None else probes.assign(position=permuted),
            gene_models=data / "genome/hg19_refFlat.txt.gz",
            gene_info=data / "genesets/Homo_sapiens.gene_info.gz",
            window=500_000,
        ).pairs
        counts.append(int((pairs["q"] < 0.05).sum()))
    print(f"LUSC: {counts[0]} of {len(pairs):,} pairs at q < 0.05; permuted positions {counts[1:]}")


def bench_pair_scan(directory: Path) -> None:
    """100,000 probes, 4,000 genes, 200 samples and 20 covariates, on one thread."""
    rng = np.random.default_rng(0)
    sample_names = [f"s{index:03d}" for index in range(200)]
    probes = _draw_positions("probe", [f"cg9{index:07d}" for index in range(100_000)], rng)
    genes = _draw_positions("gene", [f"SIM{index:05d}" for index in range(4_000)], rng)
    betas = pd.DataFrame(rng.random((len(probes), 200), np.float32), probes["probe"], sample_names)
    values = np.float32(rng.normal(8, 1, (len(genes), 200)))
    expression = pd.DataFrame(values, genes["gene"], sample_names)
    sheet = pd.DataFrame(np.float32(rng.normal(size=(200, 20))), sample_names).add_prefix("c")
    start, end = genes["position"] - 1, genes["position"] + 999
    columns = [genes["gene"], "NM_" + genes["gene"], genes["chrom"], "+", start, end, start, end, 1]
    models = pd.DataFrame(dict(enumerate([*columns, start.astype(str), end.astype(str)])))
    options = {"annotation": probes, "gene_models": models, "window": 500_000, "threads": 1}
    options |= {"samples": sheet, "covariate": list(sheet)}
    inputs = {"methylation": betas, "expression": expression, **options}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=DataWarning):
        call_seconds = measure_seconds(partial(methylens.scan_pairs, **inputs))
        scan = partial(_scan_loaded, *load_paired_cohort(ProbesConfig.from_keywords(inputs)))
        scan_seconds, actual = measure_seconds(scan), scan()

    probes.to_csv(directory / "probes.tsv", sep="\t", index=False)
    genes.assign(end=genes["position"]).to_csv(directory / "genes.tsv", sep="\t", index=False)
    (directory / "covariates.txt").write_text("\n".join(sheet) + "\n")
    arrays = {"betas": betas, "scores": normalize_ranks(values), "covariates": sheet.T}
    for name, array in arrays.items():
        np.asarray(array, np.float32).tofile(directory / f"{name}.bin")
    (directory / "peer.R").write_text(MATRIX_EQTL)
    if "TRUE" not in run_program("Rscript", "-e", "requireNamespace('MatrixEQTL') |> print()"):
        raise UnavailableError("the R package MatrixEQTL is not installed")
    threads = ("OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1")
    output = run_program("env", *threads, "Rscript", directory / "peer.R", directory)
    expected = pd.read_csv(directory / "pairs.tsv", sep="\t").rename(columns={"snps": "probe"})
    joined = actual.merge(expected, on=["probe", "gene"])
    difference = (joined["partial_correlation"] - joined["r"]).abs().max()
    print(
        f"Pairs: {len(actual):,}, MatrixEQTL {len(expected):,}, shared {len(joined):,}; largest "
        f"difference in partial correlation {difference:.1e}"
    )
    peer_seconds = float(output.split()[-1])
    report_ratio("Pair scan of loaded inputs", scan_seconds, "MatrixEQTL", peer_seconds, 5)
    report_ratio("scan_pairs, with input checks", call_seconds, "MatrixEQTL", peer_seconds, 5)


def _scan_loaded(cohort: Cohort, covariates: np.ndarray) -> pd.DataFrame:
    """What MatrixEQTL is timed on: from matrices and positions in memory to the table of pairs."""
    rows, links = link_probes(cohort, GeneNames(), 500_000)
    return build_pair_table(scan_loci(cohort, covariates, rows, links, Workers(1)).links)


def _draw_positions(column: str, names: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """Uniform on 12 chromosomes of 50 Mb, which gives each gene about 166 probes in 1 Mb."""
    chromosomes = [f"chr{number}" for number in rng.integers(1, 13, len(names))]
    positions = rng.integers(1, 50_000_000, len(names))
    return pd.DataFrame({column: names, "chrom": chromosomes, "position": positions})
