from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import methylens
from methylens.enrichment.overrepresentation import enrich_genes, enrich_probes
from methylens.enrichment.runs import count_runs_once, find_runs
from methylens.enrichment.universe import build_probe_universe

GENES = np.array([f"G{index:04d}" for index in range(3000)])


def create_annotation(spacing=50_000):
    """Three probes on each gene, along one chromosome."""
    index = np.arange(3 * len(GENES))
    positions = index // 3 * spacing + index % 3 * 100 + 1
    probes = [f"cg{number:08d}" for number in index]
    columns = {"probe": probes, "gene": GENES.repeat(3), "chrom": "chr1", "position": positions}
    return pd.DataFrame(columns)


@given(st.integers(0, 999))
def test_runs_equal_the_pairwise_definition(seed):
    rng = np.random.default_rng(seed)
    coordinates = np.where(rng.random(40) < 0.1, -1, rng.permutation(200)[:40] * 110_000)
    counts, probabilities = rng.random(40) * (rng.random(40) < 0.5), rng.random(40) * 0.3
    selected = np.flatnonzero(counts)
    runs = find_runs(coordinates, counts, probabilities)
    for (a, run_a), (b, run_b) in product(zip(selected, runs, strict=True), repeat=2):
        is_between = (coordinates > coordinates[a]) & (coordinates < coordinates[b])
        if coordinates[a] < 0:
            assert (run_a == run_b) == (a == b)
        elif coordinates[a] < coordinates[b] and not counts[is_between].any():
            is_near = coordinates[b] - coordinates[a] <= 1_000_000
            assert (run_a == run_b) == (is_near and probabilities[is_between].sum() <= 0.2)


def test_scattered_terms_keep_their_count_and_clustered_ones_count_once():
    rng, runs = np.random.default_rng(0), np.arange(4000) // 8
    scattered = rng.random((50, 4000)) < 0.2
    overlaps = sparse.csr_array(np.vstack([scattered, runs < 3]))
    counted = count_runs_once(overlaps, np.ones(4000), runs, np.r_[[0.2] * 50, 1e-6])
    assert 0.97 < (counted[:-1] / scattered.sum(axis=1)).mean() <= 1
    assert counted[-1] == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("column", ["probe", "gene"])
def test_one_gene_cluster_is_not_enriched_but_as_many_scattered_genes_are(column):
    sets = {"cluster": GENES[100:115], "scattered": GENES[500::170], "other": GENES[200:900]}
    annotation = create_annotation()
    items = annotation.loc[annotation["gene"].isin([*sets["cluster"], *sets["scattered"]]), column]
    terms = methylens.enrich(items, sets, annotation=annotation).terms.set_index("term")
    assert terms.loc["scattered", "q"] < 1e-20
    assert terms.loc["cluster", "counted"] < 1.1
    assert terms.loc["cluster", "overlap"] == 15
    plain = methylens.enrich(items, sets, annotation=annotation, test="hypergeometric").terms
    assert (plain["q"] < 1e-20).sum() == 2


def test_a_family_is_enriched_when_many_of_its_clusters_are_selected():
    family = GENES[np.arange(len(GENES)) % 300 < 10]
    others = np.random.default_rng(0).choice(GENES, 200)
    result = methylens.enrich(
        [*family, *others], {"family": family}, annotation=create_annotation()
    )
    assert result.terms["p"].item() < 1e-8


def test_gene_models_locate_the_genes_of_a_list_without_an_annotation(study):
    genes = study.gene_models.sort_values(["chrom", "start"])["gene"].tolist()
    sets = {"cluster": genes[:12], "other": genes[12:]}
    located = methylens.enrich(genes[:12] + genes[50::40], sets, gene_models=study.gene_models)
    assert located.terms.set_index("term").loc["cluster", "counted"] < 1.1
    unlocated = methylens.enrich(genes[:12] + genes[50::40], sets)
    assert any("neighbours count separately" in event.message for event in unlocated.run.notes)


@pytest.mark.slow
@pytest.mark.parametrize(("run_count", "length", "fraction"), [(50, 100, 1), (50, 200, 0.1)])
def test_random_runs_of_450k_probes_enrich_no_go_term(human, run_count, length, fraction):
    array, rng = human.array, np.random.default_rng(length)
    universe = build_probe_universe(None, human.go, array.links, array.get_gene_positions())
    probes = array.probes.dropna(subset="position").sort_values(["chrom", "position"]).index
    false_lists = np.zeros(2)
    for _ in range(10):
        rows = (rng.integers(0, len(probes) - length, (run_count, 1)) + np.arange(length)).ravel()
        mask = universe.get_probe_mask(probes[rows[rng.random(len(rows)) < fraction]])
        by_probes = enrich_probes(universe, mask)
        by_genes = enrich_genes(universe, universe.genes.isin(by_probes.genes["gene"]))
        false_lists += [not result.significant.empty for result in (by_probes, by_genes)]
    assert false_lists.max() <= 1
