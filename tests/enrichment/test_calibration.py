import numpy as np
import pandas as pd
import pytest

import methylens
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.probes import load_annotation
from methylens.enrichment.bias import fit_selection_probability
from methylens.enrichment.overrepresentation import (
    EnrichmentTestConfig,
    enrich_genes,
    enrich_probes,
)
from methylens.enrichment.universe import build_probe_universe

PLAIN = EnrichmentTestConfig("hypergeometric")


def iterate_random_masks(array, universe, size, runs):
    rng, probes = np.random.default_rng(size), array.probes.index
    for _ in range(runs):
        yield universe.get_probe_mask(probes[rng.choice(len(probes), size, replace=False)])


@pytest.fixture(scope="module")
def whole_array(human):
    return build_probe_universe(None, human.go, human.array.links, human.array.get_gene_positions())


def test_the_fitted_probability_follows_random_probes_even_in_the_largest_genes():
    rng = np.random.default_rng(0)
    probes = np.ceil(rng.lognormal(2.5, 1, 20_000))
    truth = 1 - 0.99**probes
    fitted = fit_selection_probability(probes, (rng.random(len(probes)) < truth).astype(float))
    assert probes.max() > 500
    assert np.abs(fitted - truth).max() < 0.05


def test_random_simulated_probes_fool_only_the_plain_test(study):
    array = load_annotation(study.annotation)
    universe = build_probe_universe(
        None, load_gene_sets(study.gene_sets), array.links, array.get_gene_positions()
    )
    lists = list(iterate_random_masks(array, universe, 600, 40))
    corrected = np.array(
        [enrich_probes(universe, probe_mask).terms[["p", "q"]] for probe_mask in lists]
    )
    assert (corrected[..., 1].min(axis=1) < 0.05).sum() <= 5
    assert 0.01 < (corrected[..., 0] < 0.05).mean() < 0.06
    assert all(
        len(enrich_probes(universe, probe_mask, PLAIN).significant) for probe_mask in lists[:5]
    )


def test_one_probe_on_many_genes_is_one_piece_of_evidence():
    family, others = [f"PCDH{n}" for n in range(20)], [f"GENE{n}" for n in range(300)]
    pairs = [(f"cg1{n:07d}", gene) for n in range(20) for gene in family]
    pairs += [(f"cg2{n:07d}", gene) for n, gene in enumerate(others)]
    links, sets = pd.DataFrame(pairs, columns=["probe", "gene"]), {"family": family}
    probes = ["cg10000000", *(f"cg2{n:07d}" for n in range(15))]
    for items in (probes, family + others[:15]):
        term = methylens.enrich(items, sets, annotation=links).terms.iloc[0]
        assert (term["overlap"], term["counted"]) == (20, pytest.approx(1))
        assert term["p"] > 0.3
        plain = methylens.enrich(items, sets, annotation=links, test="hypergeometric")
        assert plain.terms["p"][0] < 1e-15


@pytest.mark.parametrize("size", [750, 5000])
def test_random_450k_probes_and_their_genes_find_nothing_in_go(human, whole_array, size):
    by_probes = by_genes = 0
    for probe_mask in iterate_random_masks(human.array, whole_array, size, 40):
        enrichment = enrich_probes(whole_array, probe_mask)
        genes = whole_array.genes.isin(enrichment.genes["gene"])
        by_probes += len(enrichment.significant) > 0
        by_genes += len(enrich_genes(whole_array, genes).significant) > 0
        assert (enrichment.terms["p"] < 0.05).mean() < 0.07
    assert by_probes <= 5
    assert by_genes <= 5


def test_random_450k_probes_fool_the_plain_test(human, whole_array):
    (probe_mask,) = iterate_random_masks(human.array, whole_array, 5000, 1)
    assert len(enrich_probes(whole_array, probe_mask, PLAIN).significant) > 100


@pytest.mark.parametrize("name", ["DNA repair", "keratinization", "axon guidance", "ribosome"])
def test_a_term_planted_among_random_450k_probes_is_in_the_first_theme(human, whole_array, name):
    genes = whole_array.membership[(human.go.terms["name"] == name).to_numpy()].indices
    on_term = np.flatnonzero(whole_array.link_weights[:, genes].sum(axis=1))
    (probe_mask,) = iterate_random_masks(human.array, whole_array, 700, 1)
    planted = np.random.default_rng(0).choice(on_term, 50, replace=False)
    enrichment = enrich_probes(
        whole_array, probe_mask | np.isin(np.arange(len(probe_mask)), planted)
    )
    assert name in enrichment.terms["name"][:5].tolist()
    assert enrichment.terms.loc[enrichment.terms["name"] == name, "theme"].item() == 1
