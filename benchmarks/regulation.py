"""Accuracy, calibration, read counting and the feature table of `regulation`."""

from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import methylens
from benchmarks.harness import (
    UnavailableError,
    get_real_data_directory,
    measure_seconds,
    report_ratio,
    report_usage,
    run_program,
    run_python,
)
from methylens.annotation.builds import CHROM_SIZES
from methylens.annotation.gene_models import load_gene_models
from methylens.features.build_checks import BuildChecker
from methylens.features.layout import build_row_segments
from methylens.features.tracks import measure_track, open_tracks
from methylens.io.loading import load_methylation
from methylens.runtime.parallel import Workers
from methylens.simulation.bigwig import write_bigwig
from methylens.stats.metrics import compute_auc

SEEDS = (0, 1, 2)
MANIFEST, REFSEQ = "annotation/hm450_manifest.csv.gz", "genome/hg19_refFlat.txt.gz"
BRCA, MEDULLOBLASTOMA = "tcga_brca_450k_paired", "gse85212_medulloblastoma_paired"
HG19 = CHROM_SIZES["hg19"]


def _load_study(cohort: str, contrast: tuple[str, str]) -> dict:
    directory = get_real_data_directory() / "cohorts" / cohort
    return {
        "methylation": load_methylation(directory / "beta.tsv.gz"),
        "expression": directory / "expression_log2.tsv.gz",
        "samples": directory / "samples.tsv",
        "group": "pam50" if cohort == BRCA else "subgroup",
        "contrast": contrast,
        "annotation": get_real_data_directory() / MANIFEST,
    }


def _report_accuracy(name: str, study: dict) -> None:
    runs = [methylens.predict_regulation(**study, seed=seed) for seed in SEEDS]
    actual, baseline = np.mean([(run.auc, run.baseline_auc) for run in runs], axis=0)
    print(
        f"{name}, {len(runs[0].predictions):,} genes: held-out AUC {actual:.3f}, "
        f"methylation change alone {baseline:.3f}",
        flush=True,
    )


def bench_accuracy(temporary_directory: Path) -> None:
    """Defaults, as the mean of three seeds."""
    study = _load_study(BRCA, ("Basal", "LumA"))
    models = {
        "gene_models": get_real_data_directory() / REFSEQ,
        "gene_info": next((get_real_data_directory() / "genesets").glob("*gene_info*")),
    }
    for name, inputs in {
        "a table of probes and genes": {"annotation": study["samples"].with_name("probe_gene.tsv")},
        "the manifest": {},
        "the manifest and gene models": models,
    }.items():
        _report_accuracy(f"BRCA Basal against LumA, with {name}", study | inputs)
    _report_accuracy("BRCA Her2 against LumA", study | {"contrast": ("Her2", "LumA")})
    _report_accuracy(
        "Medulloblastoma SHH against Group4", _load_study(MEDULLOBLASTOMA, ("SHH", "Group4"))
    )


def bench_transfer(temporary_directory: Path) -> None:
    """A model of Basal against LumA, applied to genes that it has not seen in other contrasts."""
    trained = methylens.predict_regulation(**_load_study(BRCA, ("Basal", "LumA")))
    for cohort, contrast in ((BRCA, ("Her2", "LumB")), (MEDULLOBLASTOMA, ("SHH", "Group4"))):
        study = _load_study(cohort, contrast)
        truth = methylens.predict_regulation(**study, min_log_fc=0.5).predictions
        del study["expression"]
        probabilities = trained.model.predict(**study).predictions.set_index("gene")["probability"]
        new = truth[~truth["gene"].isin(trained.predictions["gene"])]
        up = new["label"] == "up"
        print(
            f"Saved model on {contrast[0]} against {contrast[1]}, {len(new):,} new genes: AUC "
            f"{compute_auc(up, probabilities[new['gene']]):.3f}, methylation change alone "
            f"{compute_auc(up, new['baseline']):.3f}",
            flush=True,
        )


def bench_contrasts(temporary_directory: Path) -> None:
    """A model of Basal against LumA on reversed contrasts, and on random halves of one subtype."""
    study = _load_study(BRCA, ("Basal", "LumA"))
    model = methylens.predict_regulation(**study).model
    del study["expression"]
    sheet = pd.read_csv(study["samples"], sep="\t", index_col=0)
    for contrast in combinations(("Basal", "Her2", "LumB", "LumA"), 2):
        forward, reverse = (
            model.predict(**study | {"contrast": order}).predictions
            for order in (contrast, contrast[::-1])
        )
        asymmetry = (forward["probability"] + reverse["probability"] - 1).abs().max()
        called = (forward["call"] != "no call").mean()
        print(f"{' against '.join(contrast)}: {called:.0%} called; asymmetry {asymmetry:.1g}")
    fractions = []
    for seed in range(20):
        rows = sheet[sheet["pam50"] == ("LumA", "Basal")[seed % 2]]
        labels = np.random.default_rng(seed).permutation(np.resize(study["contrast"], len(rows)))
        calls = model.predict(**study | {"samples": rows.assign(pam50=labels)}).predictions["call"]
        fractions.append((calls != "no call").mean())
    print(f"Random halves, 20 runs: {np.mean(fractions):.2%} called, at most {max(fractions):.2%}")


def bench_repeated_donors(temporary_directory: Path) -> None:
    """Random halves of 24 LumA tumours, each present 4 times with noise of its own."""
    study, rng = _load_study(BRCA, ("Basal", "LumA")), np.random.default_rng(0)
    model = methylens.predict_regulation(**study).model
    sheet = pd.read_csv(study["samples"], sep="\t", index_col=0)
    betas, fractions = study["methylation"].to_frame(), []
    for _ in range(10):
        donors = rng.choice(sheet.index[sheet["pam50"] == "LumA"], 24, replace=False).repeat(4)
        repeated = betas[donors].set_axis([f"s{index}" for index in range(96)], axis=1)
        repeated = (repeated + rng.normal(0, 0.05, repeated.shape)).clip(0, 1)
        samples = pd.DataFrame(
            {"donor": donors, "pam50": np.repeat(study["contrast"], 48)}, repeated.columns
        )
        options = {name: study[name] for name in ("group", "contrast", "annotation")}
        calls = model.predict(repeated, samples=samples, patient="donor", **options).predictions[
            "call"
        ]
        fractions.append((calls != "no call").mean())
    print(
        f"Repeated donors, 10 runs: {np.mean(fractions):.2%} called, at most {max(fractions):.2%}"
    )


def bench_shuffled_labels(temporary_directory: Path) -> None:
    """Real features, with the labels shuffled among the genes."""
    study = _load_study(BRCA, ("Basal", "LumA")) | {
        "gene_models": load_gene_models(get_real_data_directory() / REFSEQ)
    }
    labels = methylens.predict_regulation(**study).predictions[["gene", "log_fc", "q"]]
    for level, repeats in (("gene", 6), ("transcript", 12)):
        runs = []
        for seed in range(repeats):
            shuffled = labels.assign(gene=np.random.default_rng(seed).permutation(labels["gene"]))
            runs.append(
                methylens.predict_regulation(
                    **study | {"expression": shuffled}, level=level, seed=seed
                )
            )
        scores = [run.auc for run in runs]
        print(
            f"Shuffled labels, {len(runs[0].predictions):,} {level}s: mean AUC "
            f"{np.mean(scores):.3f} over {repeats} runs ({min(scores):.2f} to {max(scores):.2f})",
            flush=True,
        )


def bench_read_counts(temporary_directory: Path) -> None:
    """Every segment of the RefSeq transcripts in reach of the reads, on one thread."""
    models = load_gene_models(get_real_data_directory() / REFSEQ)
    table = models.transcripts
    real = table[(table["chrom"] == "chr1") & table["start"].between(22_500_000, 25_000_000)]
    simulated = _write_bam(temporary_directory / "reads.bam", {"chr21": HG19["chr21"]}, 500_000)
    for name, bam, rows in (
        ("K562 H3K36me3, 2.5 Mb", get_real_data_directory() / "genome/K562_H3K36me3.bam", real),
        ("500,000 simulated reads, chr21", simulated, table[table["chrom"] == "chr21"]),
    ):
        segments = build_row_segments(rows, models)
        intervals = segments.intervals[["chrom", "start", "end"]].sort_values(["chrom", "start"])
        intervals.to_csv(temporary_directory / "intervals.bed", sep="\t", header=False, index=False)
        track = open_tracks({"mark": [[bam]]}, BuildChecker(models))["mark"][0][0]
        actual = measure_seconds(partial(measure_track, segments, track, Workers(1)))
        call = ("bedtools", "multicov", "-bams", bam, "-bed", temporary_directory / "intervals.bed")
        peer = measure_seconds(partial(run_program, *call), repeats=1, warm=False)
        report_ratio(
            f"Read counts, {name}, {len(intervals):,} intervals", actual, "multicov", peer, 2
        )


FEATURES = """
import sys, methylens
table = methylens.regulation_features(
    "{0}/betas.parquet", samples="{0}/samples.csv", group="group", contrast=("A", "B"),
    annotation=sys.argv[1], gene_models=sys.argv[2], genome="{0}/genome.fa", level="transcript",
    histone=sys.argv[3:], conservation="{0}/conservation.bw",
)
open("{0}/shape", "w").write(f"{{len(table):,}} transcripts x {{table.shape[1] - 2:,}} features")
"""


def bench_features(temporary_directory: Path) -> None:
    """All four families for all of RefSeq, from files, in a new process.

    The 450K betas (20 samples), the genome of hg19's size, the conservation in steps of 1,000
    bases and a BAM of 2 million reads are simulated; three marks are real peaks.
    """
    data, rng = get_real_data_directory(), np.random.default_rng(0)
    probes = pd.read_csv(data / "cohorts/whole_450k_average_profiles/beta.tsv.gz", sep="\t")
    names = pd.Index([f"sample{index}" for index in range(20)], name="sample")
    betas = rng.random((len(probes), len(names)), np.float32)
    pd.DataFrame(betas, probes.iloc[:, 0], names).to_parquet(temporary_directory / "betas.parquet")
    pd.DataFrame({"group": ["A", "B"] * 10}, names).to_csv(temporary_directory / "samples.csv")
    _write_genome(temporary_directory / "genome.fa", rng)
    starts = {chrom: np.arange(0, size - 1_000, 1_000) for chrom, size in HG19.items()}
    steps = {chrom: (start, start + 1_000, start % 7 / 7) for chrom, start in starts.items()}
    write_bigwig(temporary_directory / "conservation.bw", HG19, steps)
    marks = [
        *data.glob("genome/*.narrowPeak.gz"),
        _write_bam(temporary_directory / "reads.bam", HG19, 2_000_000),
    ]
    usage = run_python(
        "-c", FEATURES.format(temporary_directory), data / MANIFEST, data / REFSEQ, *marks
    )
    (temporary_directory / "genome.fa").unlink()
    report_usage(f"Features, {(temporary_directory / 'shape').read_text()}", usage, "120 s, 4 GB")


def _write_genome(path: Path, rng: np.random.Generator) -> None:
    lines = np.frombuffer(b"ACGTacgt", np.uint8)[rng.integers(8, size=(100_000, 51))]
    lines[:, -1] = ord("\n")
    block = lines.tobytes()
    with path.open("wb") as file:
        for chrom, size in HG19.items():
            block_count, rest = divmod(size + size // 50, len(block))
            file.writelines([f">{chrom}\n".encode(), *[block] * block_count, block[:rest], b"\n"])


def _write_bam(path: Path, sizes: dict[str, int], reads: int) -> Path:
    """Reads of 50 bases, spread evenly."""
    try:
        import pysam
    except ImportError:
        raise UnavailableError("pysam is not installed") from None
    rng, total = np.random.default_rng(0), sum(sizes.values())
    texts = [
        "".join(rng.choice(list("ACGT"), 50)) + "\t" + "".join(rng.choice(list("8<?FI"), 50))
        for _ in range(5_000)
    ]
    sam = path.with_suffix(".sam")
    with sam.open("w") as file:
        file.writelines(f"@SQ\tSN:{chrom}\tLN:{size}\n" for chrom, size in sizes.items())
        for chrom, size in sizes.items():
            starts = np.sort(rng.integers(1, size - 50, reads * size // total)).tolist()
            file.writelines(
                f"r{index}\t0\t{chrom}\t{start}\t60\t50M\t*\t0\t0\t{texts[index % len(texts)]}\n"
                for index, start in enumerate(starts)
            )
    pysam.view("-1", "-o", str(path), str(sam), catch_stdout=False)
    pysam.index(str(path))
    sam.unlink()
    return path
