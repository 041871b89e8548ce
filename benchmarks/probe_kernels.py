"""Probe selection with a tree, SVMs and a genetic algorithm, on simulated genes and one thread."""

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import measure_seconds, report_ratio
from methylens.selection.forward.svm import select_forward_svm
from methylens.selection.forward.tree import select_forward_tree
from methylens.selection.genetic import select_genetic_knn
from methylens.selection.rfe import rank_by_svm_rfe
from methylens.validation.folds import create_stratified_folds


def bench_forward_tree(directory):
    peer = DecisionTreeClassifier(criterion="entropy", min_samples_split=10, random_state=0)
    _compare_with_scikit_learn("a tree", select_forward_tree, peer, 100)


def bench_forward_svm(directory):
    _compare_with_scikit_learn("a linear SVM", select_forward_svm, SVC(kernel="linear"), 20)


def bench_each_call(directory):
    methods = {
        "sfs-tree": select_forward_tree,
        "sfs-svm": select_forward_svm,
        "svm-rfe": lambda x, y, folds: rank_by_svm_rfe(x, y),
        "ga-3nn": lambda x, y, folds: select_genetic_knn(x, y, np.arange(len(y)), 3, 0),
    }
    for samples, probes, count in ((18, 20, 100), (18, 1_000, 3), (450, 10, 3)):
        genes = _simulate_genes(count, samples, probes)
        times = [
            f"{name} {1e3 * _time_per_gene(method, genes):.3g} ms"
            for name, method in methods.items()
        ]
        print(f"One training set of {samples} samples x {probes:,} probes: {', '.join(times)}")


def _compare_with_scikit_learn(name, forward, peer, target):
    def run_peer(x, y, folds):
        SequentialFeatureSelector(peer, tol=1e-9, cv=PredefinedSplit(folds)).fit(x.T, y)

    genes = _simulate_genes(6, 99, 18)
    peer_seconds = _time_per_gene(run_peer, genes, repeats=1, warm=False)
    description = f"Forward selection with {name}, 99 samples x 18 probes, a gene"
    report_ratio(description, _time_per_gene(forward, genes), "scikit-learn", peer_seconds, target)


def _time_per_gene(method, genes, **timing):
    return measure_seconds(lambda: [method(*gene) for gene in genes], **timing) / len(genes)


def _simulate_genes(count, samples, probes):
    """Betas that share a gene-wide level, and classes that two of the probes partly explain."""
    rng, genes = np.random.default_rng(0), []
    for seed in range(count):
        m = rng.normal(size=(probes, samples)) + rng.normal(size=samples)
        expression = m[0] - m[1] + rng.normal(scale=1.5, size=samples)
        y = (expression < np.median(expression)).astype(np.int64)
        x = 1 / (1 + np.exp(rng.normal(size=(probes, 1)) - m))
        genes.append((x.astype(np.float32), y, create_stratified_folds(y, 10, seed)))
    return genes
