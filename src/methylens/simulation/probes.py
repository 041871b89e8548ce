"""Simulated methylation and expression, with planted probes that govern some genes."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.parallel import split_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import (
    INTERGENIC_LENGTH,
    SimulatedArray,
    create_sample_names,
    simulate_array,
)
from methylens.simulation.gene_sets import simulate_gene_sets
from methylens.simulation.study import Study

UNMETHYLATED_BETA, SILENCED_BETA = 0.06, 0.6
SILENCED_GENE_SD, SILENCING_LOG_FC = 0.7, -3.0
MIN_PURITY = 0.4


@dataclass
class _Cohort:
    """The study under construction. `truth` has rows of gene, probe, sign and mechanism."""

    array: SimulatedArray
    m_values: FloatArray
    expression: FloatArray
    samples: pd.DataFrame
    truth: list[tuple[str, str, str, str]] = field(default_factory=list)


def simulate_probes(
    *,
    genes: int = 400,
    samples: int = 80,
    probes: int | None = None,
    probes_per_gene: int | None = None,
    sensitive: float = 0.3,
    effect: float = 1.5,
    silenced: int = 0,
    silenced_fraction: float = 0.03,
    enhancers: int = 0,
    subtypes: int = 1,
    subtype_effect: float = 1.0,
    purity: bool = False,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Simulate a paired cohort with log2 expression.

    Parameters
    ----------
    genes, samples
        The size of the cohort.
    probes, probes_per_gene
        The probe count, spread unevenly over the genes, or a fixed count per gene.
    sensitive
        The fraction of genes that one or two of their own probes govern. 0 gives noise.
    effect
        The ratio of a governed gene's signal to its noise, in standard deviations.
    silenced, silenced_fraction
        The number of other genes that are silenced, each in its own fraction of the samples: two
        probes rise from beta 0.06 to 0.6, and expression (SD 0.7) falls by 3.
    enhancers
        The number of other genes that an intergenic probe a few genes away governs. If positive,
        the array gets an intergenic probe after every gene.
    subtypes, subtype_effect
        The number of subtypes, and the SD of their shift of every M-value and log2 expression.
    purity
        Whether each sample is mixed with up to 60% of one normal profile.
    missing
        The fraction of missing betas.
    seed
        The same seed gives the same study.

    Returns
    -------
    Study
        `truth` has each planted gene, probe and sign, and with silencing or enhancers the
        mechanism. `samples` has the subtype and purity, if they were simulated.
    """
    check_range(sensitive, "sensitive", 0, 1)
    check_range(silenced_fraction, "silenced_fraction", 0, 1)
    check_range(subtypes, "subtypes", 1, samples)
    rng = create_rng(seed, "simulate probes")
    probe_count = genes * probes_per_gene if probes_per_gene else probes
    array = simulate_array(genes, rng, probes=probe_count, even=probes_per_gene is not None)
    m_values, sheet = (
        array.draw_m_values(samples, rng),
        pd.DataFrame([], create_sample_names(samples)),
    )
    cohort = _Cohort(array, m_values, np.zeros((genes, samples)), sheet)
    governed, others = np.split(rng.permutation(genes), [round(sensitive * genes)])
    check_range(silenced, "silenced", 0, len(others))
    check_range(enhancers, "enhancers", 0, len(others) - silenced)
    _simulate_expression(cohort, np.sort(governed), effect, rng)

    structure_rng = create_rng(seed, "simulate probes", "structure")
    _simulate_silencing(cohort, np.sort(others[:silenced]), silenced_fraction, structure_rng)
    if enhancers:
        _simulate_enhancers(cohort, np.sort(others[silenced:][:enhancers]), effect, structure_rng)
    if subtypes > 1:
        _simulate_subtypes(cohort, subtypes, subtype_effect, structure_rng)
    if purity:
        _simulate_purity(cohort, structure_rng)

    methylation = cohort.array.convert_to_betas(cohort.m_values, missing, rng)
    expression = cohort.expression.round(3).astype(np.float32)
    truth = pd.DataFrame(cohort.truth, columns=["gene", "probe", "sign", "mechanism"])
    return Study(
        methylation=methylation,
        expression=pd.DataFrame(expression, array.genes, methylation.columns),
        samples=cohort.samples if cohort.samples.shape[1] else None,
        annotation=cohort.array.build_manifest(),
        gene_models=array.transcripts,
        gene_sets=simulate_gene_sets(array.genes, array.genes[np.sort(governed)], rng),
        truth=truth if silenced or enhancers else truth.drop(columns="mechanism"),
    )


def _get_gene_starts(array: SimulatedArray) -> IntArray:
    gene_indices = array.genes.get_indexer(array.probes["gene"])
    return np.searchsorted(gene_indices, np.arange(len(array.genes) + 1))


def _standardize_values(values: FloatArray) -> FloatArray:
    return (values - values.mean()) / (values.std() or 1)


def _simulate_expression(
    cohort: _Cohort, governed: IntArray, effect: float, rng: np.random.Generator
) -> None:
    array, m_values, signal = cohort.array, cohort.m_values, cohort.expression
    starts, gene_names = _get_gene_starts(array), array.genes
    is_upstream = array.probes["region"].isin(PROMOTER_LABELS).to_numpy()
    for gene in governed:
        rows = rng.permutation(np.arange(starts[gene], starts[gene + 1]))
        for row in np.sort(rows[: rng.choice([1, 2], p=[0.7, 0.3])]):
            m_values[row] = rng.normal(0, 0.5) + 1.5 * _standardize_values(m_values[row])
            is_positive = not is_upstream[row] and rng.random() < 0.6
            signal[gene] += (1 if is_positive else -1) * _standardize_values(m_values[row])
            sign = "positive" if is_positive else "negative"
            cohort.truth.append((gene_names[gene], array.probes.index[row], sign, "graded"))
        signal[gene] = effect * _standardize_values(signal[gene])
    variation = signal + rng.standard_normal(signal.shape)
    variation[governed] /= np.hypot(1, effect)
    means, sds = rng.uniform(5, 12, (len(signal), 1)), rng.uniform(0.6, 1.4, (len(signal), 1))
    cohort.expression = means + sds * variation


def _simulate_silencing(
    cohort: _Cohort, genes: IntArray, fraction: float, rng: np.random.Generator
) -> None:
    array, sample_count = cohort.array, len(cohort.samples)
    starts = _get_gene_starts(array)
    low, high = (np.log2(beta / (1 - beta)) for beta in (UNMETHYLATED_BETA, SILENCED_BETA))
    for gene in genes:
        is_silenced = rng.permutation(sample_count) < round(fraction * sample_count)
        rows = np.arange(starts[gene], starts[gene + 1])
        for row in rows[:2] if array.transcripts["strand"][gene] == "+" else rows[-2:]:
            noise = 0.5 * _standardize_values(cohort.m_values[row])
            cohort.m_values[row] = np.where(is_silenced, high, low) + noise
            cohort.truth.append(
                (array.genes[gene], array.probes.index[row], "negative", "silencing")
            )
        levels = rng.normal(cohort.expression[gene].mean(), SILENCED_GENE_SD, sample_count)
        cohort.expression[gene] = levels + SILENCING_LOG_FC * is_silenced


def _simulate_enhancers(
    cohort: _Cohort, genes: IntArray, effect: float, rng: np.random.Generator
) -> None:
    array, transcripts = cohort.array, cohort.array.transcripts
    names = [f"cg9{len(array.probes) + index:07d}" for index in range(len(transcripts))]
    columns = {
        "chrom": transcripts["chrom"].to_numpy(),
        "position": transcripts["end"].to_numpy() + INTERGENIC_LENGTH // 2,
    }
    intergenic = pd.DataFrame(columns, pd.Index(names, name="probe"))
    m_values = rng.normal(0, 1.3, (len(names), len(cohort.samples))).astype(np.float32)
    for gene in genes:
        neighbors = np.flatnonzero(columns["chrom"] == columns["chrom"][gene])
        row = rng.choice(neighbors[np.argsort(np.abs(neighbors - gene), kind="stable")][:7])
        levels = cohort.expression[gene]
        signal = _standardize_values(levels) - effect * _standardize_values(m_values[row])
        cohort.expression[gene] = levels.mean() + levels.std() * signal / np.hypot(1, effect)
        cohort.truth.append((array.genes[gene], names[row], "negative", "enhancer"))
    probes = pd.concat([array.probes, intergenic.assign(island="", mean=0.0, sd=1.3)])
    order = np.lexsort([probes["position"], pd.factorize(probes["chrom"])[0]])
    cohort.array = replace(array, probes=probes.iloc[order])
    cohort.m_values = np.vstack([cohort.m_values, m_values])[order]


def _simulate_subtypes(
    cohort: _Cohort, count: int, effect: float, rng: np.random.Generator
) -> None:
    labels = rng.permutation(len(cohort.samples)) % count
    cohort.samples["subtype"] = [f"subtype {label + 1}" for label in labels]
    for values in (cohort.m_values, cohort.expression):
        shifts = rng.normal(0, effect, (len(values), count))
        shifts -= shifts.mean(axis=1, keepdims=True)
        for rows in split_range(len(values), 20_000):
            values[rows] += shifts[rows][:, labels]


def _simulate_purity(cohort: _Cohort, rng: np.random.Generator) -> None:
    """Cells mix linearly in betas and in transcript abundance, not in their logarithms."""
    purity = rng.uniform(MIN_PURITY, 1, len(cohort.samples)).round(3)
    cohort.samples["purity"] = purity
    for rows in split_range(len(cohort.m_values), 20_000):
        tumor = cohort.m_values[rows]
        normal = tumor.mean(axis=1, keepdims=True) + rng.normal(0, 1.5, (len(tumor), 1))
        betas = purity / (1 + np.exp2(-tumor)) + (1 - purity) / (1 + np.exp2(-normal))
        cohort.m_values[rows] = np.log2(betas / (1 - betas))
    tumor = cohort.expression
    normal = tumor.mean(axis=1, keepdims=True) + rng.normal(-1, 1.5, (len(tumor), 1))
    cohort.expression = np.log2(purity * np.exp2(tumor) + (1 - purity) * np.exp2(normal))
