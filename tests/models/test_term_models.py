import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, average_precision_score, roc_auc_score

from methylens.models.linear.batched_logistic import fit_batched_logistic
from methylens.models.neighbors.gba import score_across_folds, score_leave_one_out
from methylens.models.randomized_pca import project_on_components
from methylens.stats.profiles import normalize_rows
from methylens.stats.term_ranks import find_top_columns, rank_members
from methylens.stats.ward import compute_ward_merges, cut_tree

seeds = st.integers(0, 10**6)


def simulate_terms(seed, genes=80, samples=12, terms=6):
    rng = np.random.default_rng(seed)
    members = rng.random((terms, genes)) < 0.15
    members[:, :2], members[:, 2] = True, False
    values = rng.normal(size=(genes, samples)) + 0.4 * members.T @ rng.normal(size=(terms, samples))
    return values.astype(np.float32), members, sparse.csr_array(members.astype(np.float32))


@given(seeds)
def test_gba_is_the_mean_correlation_with_a_terms_other_genes(seed):
    values, members, packed = simulate_terms(seed)
    correlations, folds = np.corrcoef(values), np.arange(80) % 5
    for is_training, actual in (
        (~np.eye(80, dtype=bool), score_leave_one_out(packed, normalize_rows(values))),
        (folds != folds[:, None], score_across_folds(packed, normalize_rows(values), folds)),
    ):
        expected = (
            members @ (correlations * is_training) / (members @ is_training.astype(float)).clip(1)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@given(seeds, st.integers(0, 3))
def test_auc_and_average_precision_are_scikit_learns(seed, digits):
    _, members, packed = simulate_terms(seed)
    scores = (np.random.default_rng(seed).normal(size=members.shape) + members).round(digits)
    actual = rank_members(scores, packed)
    for metric, values in ((roc_auc_score, actual.auc), (average_precision_score, actual.auprc)):
        np.testing.assert_allclose(values, list(map(metric, members, scores, strict=True)))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :7]
    np.testing.assert_array_equal(find_top_columns(scores.astype(np.float32), 7), best)


@pytest.mark.parametrize(("seed", "gene_count"), [(0, 600), (1, 600), (2, 9_000)])
def test_logistic_weights_are_scikit_learns(seed, gene_count):
    values, members, packed = simulate_terms(seed, gene_count, 20)
    peer = LogisticRegression(class_weight="balanced", tol=1e-9)
    for y, weights in zip(members, fit_batched_logistic(values, packed), strict=True):
        peer.fit(values.astype(float), y)
        np.testing.assert_allclose(weights, [*peer.coef_[0], *peer.intercept_], atol=2e-3)


@pytest.mark.parametrize("samples", [12, 200])
def test_components_are_those_of_the_training_genes(samples):
    values, train = simulate_terms(0, 300, samples)[0], np.arange(300) % 5 > 0
    actual = project_on_components(values, train, 4, 5, np.random.default_rng(0))
    expected = PCA(4, svd_solver="full").fit(values[train]).transform(values)
    np.testing.assert_allclose(np.abs(actual), np.abs(expected), atol=0.05)


@given(seeds, st.integers(2, 9))
def test_clusters_are_scipys_ward_clusters(seed, count):
    values = simulate_terms(seed)[0]
    expected = fcluster(ward(values), count, "maxclust")
    assert adjusted_rand_score(cut_tree(compute_ward_merges(values), count), expected) == 1
