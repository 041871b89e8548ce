"""Two simulated groups whose genes go up or down, with a genome and tracks that tell which."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import SimulatedArray, simulate_array
from methylens.simulation.bigwig import write_bigwig
from methylens.simulation.study import Study

GROUPS = ("tumour", "normal")
PROMOTER_BASES = 600
SCORE_STEP = 50
LINE_BASES = 60


def simulate_regulation(
    *,
    genes: int = 400,
    samples: int = 24,
    changed: float = 0.7,
    effect: float = 1.0,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Tumours and normals, in the column `tissue`; a `changed` fraction of genes goes up or down.

    A gene that goes up loses promoter methylation, gains H3K4me3, loses H3K27me3, and has a
    promoter richer in G and C and exons more conserved. Each signal is noisy, and `effect` scales
    them all (0: noise). `save` also writes `genome`, `conservation`, and each mark for each group,
    such as `H3K4me3_tumour`. Expression is log2, and `truth` lists each gene that changes.
    """
    check_range(changed, "changed", 0, 1)
    check_range(samples, "samples", 4)
    rng = create_rng(seed, "simulate regulation")
    array = simulate_array(genes, rng, probes=10 * genes)
    direction = rng.choice([-1, 0, 1], genes, p=[changed / 2, 1 - changed, changed / 2])
    in_tumour = np.arange(samples) % 2 == 0

    def draw_signal(strength: float) -> FloatArray:
        return effect * strength * direction + rng.standard_normal(genes)

    gene = array.genes.get_indexer(array.probes["gene"])
    upstream = array.probes["region"].isin(PROMOTER_LABELS).to_numpy()
    shift = np.where(upstream, -draw_signal(0.7)[gene], 0.6 * draw_signal(0.4)[gene])
    m_values = array.draw_m_values(samples, rng)
    m_values[:, in_tumour] += (0.7 * shift + rng.normal(0, 0.3, len(gene)))[:, None]
    methylation = array.convert_to_betas(m_values, missing, rng)
    log_fc = direction * rng.uniform(1.6, 3.5, genes)
    expression = rng.uniform(5, 11, (genes, 1)) + rng.normal(0, 0.5, (genes, samples))
    expression += log_fc[:, None] * in_tumour

    files: dict[str, Callable[[Path], None]] = {
        "genome.fa": partial(
            _write_genome, array, 0.5 + 0.07 * draw_signal(0.45).clip(-4, 4), seed
        ),
        "conservation.bw": partial(_write_scores, array, 0.6 + 0.1 * draw_signal(0.4), seed),
    }
    for mark, strength in (("H3K4me3", 0.6), ("H3K27me3", -0.4)):
        level, change = rng.normal(3, 0.5, genes), 0.3 * draw_signal(strength)
        for group, signal in zip(GROUPS, (level + change, level - change), strict=True):
            files[f"{mark}_{group}.narrowPeak"] = partial(_write_peaks, array, np.exp2(signal))
    truth = pd.DataFrame({"gene": array.genes, "label": np.where(log_fc > 0, "up", "down")})
    return Study(
        methylation=methylation,
        expression=pd.DataFrame(expression.round(3), array.genes, methylation.columns),
        samples=pd.DataFrame({"tissue": np.where(in_tumour, *GROUPS)}, methylation.columns),
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        truth=truth[direction != 0].reset_index(drop=True),
        files=files,
    )


def _get_promoters(array: SimulatedArray) -> tuple[IntArray, IntArray]:
    table = array.transcripts
    start = np.where(table["strand"] == "+", table["start"], table["end"])
    return start - PROMOTER_BASES, start + PROMOTER_BASES


def _write_peaks(array: SimulatedArray, signal: FloatArray, path: Path) -> None:
    rows = zip(array.transcripts["chrom"], *_get_promoters(array), signal, strict=True)
    lines = (
        f"{chrom}\t{a}\t{b}\t.\t0\t.\t{value:.3f}\t-1\t-1\t-1\n" for chrom, a, b, value in rows
    )
    path.write_text("".join(lines), encoding="utf-8")


def _write_genome(array: SimulatedArray, promoter_gc: FloatArray, seed: int, path: Path) -> None:
    rng, (starts, ends) = create_rng(seed, "simulate genome"), _get_promoters(array)
    with path.open("wb") as file:
        for chrom, size in array.chrom_sizes.items():
            gc = np.full(size, 0.41, np.float32)
            for gene in np.flatnonzero(array.transcripts["chrom"] == chrom):
                gc[starts[gene] : ends[gene]] = promoter_gc[gene]
            strong = rng.random(size, np.float32) < gc
            bases = np.frombuffer(b"ATGC", np.uint8)[2 * strong + rng.integers(2, size=size)]
            lines = np.insert(bases, np.arange(LINE_BASES, size, LINE_BASES), ord("\n"))
            file.write(f">{chrom} simulated\n".encode() + lines.tobytes() + b"\n")


def _write_scores(array: SimulatedArray, exon_score: FloatArray, seed: int, path: Path) -> None:
    rng, steps = create_rng(seed, "simulate conservation"), {}
    for chrom, size in sorted(array.chrom_sizes.items()):
        score = np.full(size // SCORE_STEP, 0.15)
        for gene in array.transcripts[array.transcripts["chrom"] == chrom].itertuples():
            edges = (text.split(",")[:-1] for text in (gene.exon_starts, gene.exon_ends))
            for start, end in zip(*edges, strict=True):
                score[int(start) // SCORE_STEP : int(end) // SCORE_STEP] = exon_score[gene.Index]
        score = (score + rng.normal(0, 0.1, len(score))).clip(0, 1).round(3)
        starts = SCORE_STEP * np.arange(len(score))
        steps[chrom] = starts, starts + SCORE_STEP, score
    write_bigwig(path, array.chrom_sizes, steps)
