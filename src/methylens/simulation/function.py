"""A simulated compendium of several tissues, in which genes of one function move together."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from methylens.annotation.gene_regions import PROMOTER_LABELS
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng
from methylens.simulation.array import simulate_array
from methylens.simulation.study import Study

MODULE_GENES, TERMS_PER_MODULE = 24, 4
WITHHELD_FRACTION = 0.12
TISSUES = ("blood", "brain", "liver")
ROOTS = {"P": "biological_process", "F": "molecular_function", "C": "cellular_component"}


def simulate_function(
    *,
    genes: int = 400,
    samples: int = 150,
    probes: int | None = None,
    effect: float = 0.45,
    missing: float = 0.005,
    seed: int = 0,
) -> Study:
    """Genes fall into modules of about 24, and each module gives four overlapping terms.

    A module's probes share a signal of up to `effect` standard deviations (0: noise), half as much
    in promoters, and so does its expression, with an independent effect size. Some genes are
    withheld from every term, to be found as candidates. `truth` gives each gene's module and flag.
    """
    check_range(genes, "genes", 2 * MODULE_GENES)
    rng = create_rng(seed, "simulate function")
    array = simulate_array(genes, rng, probes=probes or 12 * genes)
    m_values = array.draw_m_values(samples, rng)
    module_count = genes // MODULE_GENES
    module = rng.permutation(genes) % module_count
    tissue = rng.permutation(samples) % len(TISSUES)
    by_tissue = rng.standard_normal((module_count, len(TISSUES)))[:, tissue]
    signals = (0.5 * by_tissue + 0.85 * rng.standard_normal((module_count, samples))).astype("f4")
    methylation_effects, expression_effects = effect * rng.uniform(0.15, 1, (2, module_count))

    probe_modules = module[array.genes.get_indexer(array.probes["gene"])]
    probe_scales = (
        np.where(array.probes["region"].isin(PROMOTER_LABELS), 0.5, 1)
        * array.probes["sd"].to_numpy()
    )
    for row, (module_index, scale) in enumerate(zip(probe_modules, probe_scales, strict=True)):
        m_values[row] += scale * methylation_effects[module_index] * signals[module_index]
    methylation = array.convert_to_betas(m_values, missing, rng)
    variation = (
        rng.standard_normal((genes, samples)) - (expression_effects[:, None] * signals)[module]
    )
    expression = (rng.uniform(5, 12, (genes, 1)) + variation).round(3).astype(np.float32)

    withheld = rng.random(genes) < WITHHELD_FRACTION
    gene_sets = _simulate_terms(array.genes[~withheld], module[~withheld], rng)
    sheet = {"tissue": np.array(TISSUES)[tissue], "age": rng.integers(2, 90, samples)}
    return Study(
        methylation=methylation,
        expression=pd.DataFrame(expression, array.genes, methylation.columns),
        samples=pd.DataFrame(sheet, methylation.columns),
        annotation=array.build_manifest(),
        gene_models=array.transcripts,
        gene_sets=gene_sets,
        truth=pd.DataFrame({"gene": array.genes, "module": module + 1, "withheld": withheld}),
        files={
            "go.gaf": partial(_write_gaf, gene_sets),
            "ontology.obo": partial(_write_obo, gene_sets),
        },
    )


def _simulate_terms(genes: pd.Index, module: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    # Some genes are far better studied than others, which is all that `naive` knows.
    popularity = rng.lognormal(0, 1, len(genes))
    inclusion_probability, rows = popularity / (popularity + 0.4), []
    for index in np.unique(module):
        for term in range(TERMS_PER_MODULE):
            core = genes[(module == index) & (rng.random(len(genes)) < inclusion_probability)]
            members = sorted({*core, *rng.choice(genes, 5, p=popularity / popularity.sum())})
            rows += [(f"simulated module {index + 1}, term {term + 1}", gene) for gene in members]
    return pd.DataFrame(rows, columns=["term", "gene"])


def _assign_term_ids(gene_sets: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Each term's identifier, beyond those that GO has assigned, and its aspect."""
    names, aspects = gene_sets["term"].unique(), list(ROOTS)
    return {name: (f"GO:99{index:05d}", aspects[index % 3]) for index, name in enumerate(names)}


def _write_gaf(gene_sets: pd.DataFrame, path: Path) -> None:
    term_ids, lines = _assign_term_ids(gene_sets), ["!gaf-version: 2.2", "!Simulated annotations"]
    for name, gene in gene_sets.itertuples(index=False):
        term, aspect = term_ids[name]
        fields = ["SIM", gene, gene, "involved_in", term, "SIM:1", "IDA", "", aspect, "", ""]
        lines.append("\t".join([*fields, "protein", "taxon:9606", "20000101", "SIM", "", ""]))
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _write_obo(gene_sets: pd.DataFrame, path: Path) -> None:
    stanzas = [
        f"[Term]\nid: {term}\nname: {name}\nnamespace: {ROOTS[aspect]}\n"
        for name, (term, aspect) in _assign_term_ids(gene_sets).items()
    ]
    text = "\n".join(["format-version: 1.2\nremark: A simulated ontology\n", *stanzas])
    path.write_text(text, encoding="utf-8")
