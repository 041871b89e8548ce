"""The locus test of each gene, its tables, and the data that locus figures need."""

import difflib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methylens.annotation.genes import GeneNames, match_genes
from methylens.cohort.loading import Cohort
from methylens.cohort.locus import LocusModel, build_locus_model
from methylens.models.association.scan import run_locus_test
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import capture_events
from methylens.stats.multiple_testing import benjamini_hochberg


@dataclass(frozen=True, eq=False)
class TestedLoci:
    """`genes` has p, q, lead_probe, partial_correlation and null, for each of the `rows`.

    `links` has the columns partial_correlation and p added. `cohort` is a reference, not a copy.
    """

    cohort: Cohort
    model: LocusModel
    rows: pd.DataFrame
    genes: pd.DataFrame
    links: pd.DataFrame


def scan_loci(
    cohort: Cohort,
    covariates: FloatArray,
    rows: pd.DataFrame,
    links: pd.DataFrame,
    workers: Workers,
) -> TestedLoci:
    assert cohort.expression is not None
    link_genes = rows["row"].to_numpy()[rows.index.get_indexer(links["gene"])]
    model = build_locus_model(cohort, covariates, link_genes, links["row"].to_numpy())
    statistics = run_locus_test(
        model.design, cohort.betas.values, cohort.expression.values, model.adjustment, workers
    )
    links = links.assign(partial_correlation=statistics.correlations.round(6), p=statistics.pair_p)
    lead_links = statistics.lead_links[rows["row"]]
    leads = links.iloc[lead_links[lead_links >= 0]].set_axis(rows.index[lead_links >= 0])
    p = statistics.gene_p[rows["row"]][lead_links >= 0]
    columns = {
        "p": p,
        "q": benjamini_hochberg(p),
        "lead_probe": leads["probe"].astype(str),
        "partial_correlation": leads["partial_correlation"],
        "null": model.null_name,
    }
    return TestedLoci(cohort, model, rows, pd.DataFrame(columns).reindex(rows.index), links)


def find_gene(
    rows: pd.DataFrame, links: pd.DataFrame, gene: str, names: GeneNames | None = None
) -> str:
    """Return the name that results use for `gene`, or refuse a gene that cannot be plotted."""
    with capture_events():
        indices = [match_genes([gene], keys, names)[0] for keys in (rows.index, rows["input_name"])]
    if (index := next((index for index in indices if index >= 0), None)) is None:
        closest = difflib.get_close_matches(gene, rows.index, n=1)
        hint = f" Did you mean {closest[0]!r}?" if closest else ""
        raise InputError(f"Cannot plot {gene!r}: the expression has no such gene.{hint}")
    if not (links["gene"] == rows.index[index]).any():
        raise InputError(f"Cannot plot {gene!r}: it has no probe that varies in these samples.")
    return rows.index[index]


def build_pair_table(links: pd.DataFrame) -> pd.DataFrame:
    """Return every probe-gene pair by ascending p, then by gene and probe."""
    # NumPy's stable sort is several times slower than these two vectorised ones.
    p = links["p"].fillna(2).to_numpy()
    order = np.argsort(p)
    order = np.sort(np.cumsum(np.diff(p[order], prepend=0) > 0) * len(p) + order) % len(p)
    columns = ["probe", "gene", "tss_distance", "partial_correlation", "p"]
    pairs = links[columns].take(order).rename(columns={"tss_distance": "distance"})
    for name in ("probe", "gene"):
        pairs[name] = pairs[name].cat.categories.astype(str).take(pairs[name].cat.codes)
    return pairs.assign(q=benjamini_hochberg(pairs["p"].to_numpy())).reset_index(drop=True)


def build_factor_table(cohort: Cohort, model: LocusModel) -> pd.DataFrame | None:
    """Return each sample's latent factors, which are equal within a patient, if there are any."""
    adjustment = model.adjustment
    columns = {
        f"{name}_factor_{number}": factor[adjustment.patient_indices].astype(np.float32)
        for name, factors in (
            ("methylation", adjustment.methylation_factors),
            ("expression", adjustment.expression_factors),
        )
        for number, factor in enumerate(factors, 1)
    }
    return pd.DataFrame({"sample": cohort.betas.sample_names, **columns}) if columns else None
