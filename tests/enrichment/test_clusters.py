from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import cohen_kappa_score

import methylens
from methylens.enrichment import clusters
from methylens.enrichment.themes import find_leading_terms


def simulate_families(rng, noise):
    """30 genes in three families, each with ten terms of its own."""
    is_family_term = np.arange(30)[:, None] // 10 == np.arange(60) // 10
    return np.where(
        is_family_term,
        rng.random(is_family_term.shape) > noise,
        rng.random(is_family_term.shape) < noise / 8,
    )


def find_reference_seeds(profiles):
    genes = range(len(profiles))
    related = {
        (a, b)
        for a, b in combinations(genes, 2)
        if (profiles[a] & profiles[b]).sum() >= 4
        and cohen_kappa_score(profiles[a], profiles[b]) >= 0.35
    }
    groups = [[b for b in genes if a == b or {(a, b), (b, a)} & related] for a in genes]
    return [
        set(group)
        for group in groups
        if len(group) >= 4 and np.mean([pair in related for pair in combinations(group, 2)]) > 0.5
    ]


@pytest.mark.parametrize("noise", [0.1, 0.3, 0.4, 0.45])
def test_clusters_are_the_merged_seeds_of_the_definition(noise):
    profiles = simulate_families(np.random.default_rng(1), noise)
    seeds = find_reference_seeds(profiles)
    actual = [set(members) for members in clusters.cluster_genes(sparse.csr_array(profiles))]
    assert seeds
    assert all(any(seed <= cluster for cluster in actual) for seed in seeds)
    assert all(set().union(*(s for s in seeds if s <= cluster)) == cluster for cluster in actual)
    assert all(len(a & b) < min(len(a), len(b)) / 2 for a, b in combinations(actual, 2))


@pytest.mark.parametrize(("genes", "terms", "cluster_count"), [(4, 4, 1), (3, 4, 0), (4, 3, 0)])
def test_a_cluster_needs_four_genes_that_share_four_terms(genes, terms, cluster_count):
    profiles = np.zeros((6, 20), bool)
    profiles[:genes, :terms] = True
    assert len(clusters.cluster_genes(sparse.csr_array(profiles))) == cluster_count


@pytest.fixture
def two_families():
    """Family A is listed whole, and B by a fifth."""
    a, b, rest = (
        [f"{name}{n}" for n in range(size)] for name, size in [("A", 6), ("B", 30), ("C", 99)]
    )
    sets = {f"{name} {n}": genes for name, genes in [("a", a), ("b", b)] for n in range(5)}
    return lambda: methylens.enrich(a + b[:6], sets, background=a + b + rest)


def test_a_cluster_is_scored_by_the_mean_of_its_terms(two_families):
    result = two_families()
    assert result.clusters["genes"].tolist() == ["A0;A1;A2;A3;A4;A5", "B0;B1;B2;B3;B4;B5"]
    by_family = -np.log10(result.terms["p"]).groupby(result.terms["term"].str[0]).mean()
    np.testing.assert_allclose(result.clusters["score"], by_family)


def test_of_a_long_list_the_genes_with_the_best_terms_are_clustered(two_families, monkeypatch):
    monkeypatch.setattr(clusters, "MAX_CLUSTERED_GENES", 7)
    assert two_families().clusters["genes"].tolist() == ["A0;A1;A2;A3;A4;A5"]


def test_themes_do_not_chain():
    windows = pd.DataFrame(
        [[start <= gene < start + 4 for gene in range(10)] for start in (0, 2, 4, 6)]
    )
    assert find_leading_terms(sparse.csr_array(windows.to_numpy())).tolist() == [0, 0, 2, 2]
