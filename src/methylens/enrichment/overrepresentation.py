"""Over-representation of gene sets in a list of probes or genes, for use inside any analysis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from methylens.config.enrichment import TESTS, EnrichmentTestConfig
from methylens.enrichment.bias import build_bias_curve, compute_term_odds, fit_selection_probability
from methylens.enrichment.clusters import build_cluster_table
from methylens.enrichment.runs import count_runs_once, find_runs
from methylens.enrichment.themes import build_theme_table, find_leading_terms
from methylens.enrichment.universe import Universe
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.stats.multiple_testing import SIGNIFICANT_Q, benjamini_hochberg
from methylens.stats.wallenius import exp_log_p, log_wallenius_tail

DEFAULT_TEST_CONFIG = EnrichmentTestConfig()


@dataclass(frozen=True, repr=False, eq=False)
class Enrichment:
    """One list against the gene sets.

    `terms` holds every tested term, best first, and `genes` the listed genes; `overlaps` is their
    incidence matrix. `test` is the test that was used, and `bias` its curve, if probes are known.
    """

    terms: pd.DataFrame
    genes: pd.DataFrame
    overlaps: sparse.csr_array
    bias: pd.DataFrame | None
    test: str
    background_size: int
    counts_runs_once: bool

    @property
    def significant(self) -> pd.DataFrame:
        return self.terms[self.terms["q"] < SIGNIFICANT_Q]

    @property
    def test_name(self) -> str:
        runs = ", counting each run of neighbouring genes once" if self.counts_runs_once else ""
        return TESTS[self.test] + runs

    @cached_property
    def themes(self) -> pd.DataFrame:
        return build_theme_table(self.terms)

    @cached_property
    def clusters(self) -> pd.DataFrame:
        return build_cluster_table(self.terms, self.overlaps, pd.Index(self.genes["gene"]))

    def get_tables(self, prefix: str = "") -> dict[str, pd.DataFrame]:
        """The tables to save: `well` gives `well_terms`, and `well/` gives `well/terms`."""
        stem = f"{prefix}_" if prefix[-1:].isalnum() else prefix
        return {stem + name: getattr(self, name) for name in ("terms", "themes", "clusters")}

    def summary(self) -> str:
        significant_count = len(self.significant)
        text = f"{significant_count:,} of {len(self.terms):,} terms at q < {SIGNIFICANT_Q}"
        return f"{text}; the best is {self.terms['name'].iloc[0]}" if significant_count else text


def enrich_probes(
    universe: Universe, probe_mask: BoolArray, config: EnrichmentTestConfig = DEFAULT_TEST_CONFIG
) -> Enrichment:
    """Test the selected probes. A gene counts the sum of its probes' link weights, at most 1."""
    if universe.link_weights is None:
        raise ValueError("This universe has no probes.")
    weights = universe.link_weights[probe_mask]
    result = _test_terms(universe, np.minimum(weights.sum(axis=0), 1.0), config)
    by_gene = weights.T.tocsr()
    names = universe.get_probe_names(probe_mask)
    result.genes["probes"] = _join_names(by_gene[np.diff(by_gene.indptr) > 0], names)
    return result


def enrich_genes(
    universe: Universe, gene_mask: BoolArray, config: EnrichmentTestConfig = DEFAULT_TEST_CONFIG
) -> Enrichment:
    """Test the selected genes."""
    return _test_terms(universe, universe.compute_gene_counts(gene_mask), config)


def _test_terms(universe: Universe, hits: FloatArray, config: EnrichmentTestConfig) -> Enrichment:
    is_selected, gene_count = hits > 0, len(universe.genes)
    sizes = np.diff(universe.membership.indptr)
    is_tested = (sizes >= config.min_size) & (sizes <= (config.max_size or gene_count))
    members, sizes = universe.membership[is_tested], sizes[is_tested]
    overlaps = members[:, is_selected].sorted_indices()
    genes = pd.DataFrame({"gene": universe.genes[is_selected]})
    bias, test = None, "hypergeometric"
    probability: FloatArray = np.full(gene_count, is_selected.mean())
    if (weights := universe.get_probe_weights()) is not None:
        probability, test = fit_selection_probability(weights, hits), config.test
        bias = build_bias_curve(weights, hits, probability)
        genes = genes.assign(probe_weight=weights[is_selected], chance=probability[is_selected])
    if test == "wallenius":
        expected = members @ probability
        outside = (probability.sum() - expected) / np.maximum(gene_count - sizes, 1)
        odds = compute_term_odds(expected / sizes, outside)
    else:
        hits = is_selected.astype(np.float64)
        expected, odds = sizes * hits.mean(), np.ones(len(sizes))
    total = counted = overlaps @ hits[is_selected]
    coordinates = universe.coordinates if config.test == "wallenius" else None
    if coordinates is not None and is_selected.any():
        runs = find_runs(coordinates, hits, probability)
        counted = count_runs_once(overlaps, hits[is_selected], runs, expected / probability.sum())
    # The genes that runs discount leave the term, the list and the background alike.
    removed = np.floor(total - counted + 1e-9).astype(np.int64)
    expected = expected * ((sizes - removed) / sizes)
    log_p = _interpolate_log_tail(
        counted, sizes - removed, gene_count - removed, hits.sum() - removed, odds
    )
    terms = universe.sets.terms[is_tested].assign(
        size=sizes,
        overlap=np.diff(overlaps.indptr),
        counted=counted,
        expected=expected,
        fold=counted / np.where(expected > 0, expected, np.nan),
        odds=odds,
        p=exp_log_p(log_p),
        log10_p=log_p / np.log(10),
        q=benjamini_hochberg(exp_log_p(log_p)),
    )
    order = np.argsort(log_p, kind="stable")
    terms, overlaps = terms.iloc[order].reset_index(drop=True), overlaps[order]
    leaders = find_leading_terms(overlaps[: (terms["q"] < SIGNIFICANT_Q).sum()])
    terms["theme"] = pd.Series(np.unique(leaders, return_inverse=True)[1] + 1, dtype="Int64")
    terms["genes"] = _join_names(overlaps, list(genes["gene"]))
    genes["counted"] = hits[is_selected]
    return Enrichment(terms, genes, overlaps, bias, test, gene_count, coordinates is not None)


def _interpolate_log_tail(
    counted: FloatArray, sizes: IntArray, totals: IntArray, drawn: FloatArray, odds: FloatArray
) -> FloatArray:
    """Return ln p, interpolated between integers where a term's count is fractional."""
    # Rounding makes 3 x 1/3 an integer.
    fractions, integers = np.modf(counted.round(6))
    parameters, is_fractional = (sizes, totals, np.ceil(drawn.round(6)), odds), fractions > 0
    log_p = log_wallenius_tail(integers, *parameters)
    next_log_p = log_wallenius_tail(
        integers[is_fractional] + 1, *(values[is_fractional] for values in parameters)
    )
    log_p[is_fractional] += fractions[is_fractional] * (next_log_p - log_p[is_fractional])
    return log_p


def _join_names(matrix: sparse.csr_array, names: list[str]) -> pd.api.extensions.ExtensionArray:
    """Return the names of each row's columns, joined by `;`."""
    string_type = pa.large_string()
    rows = pa.LargeListArray.from_arrays(
        matrix.indptr, pa.array(names, string_type).take(matrix.indices)
    )
    return pd.array(pc.binary_join(rows, pa.scalar(";", string_type)), "string[pyarrow]")
