"""The forward search and the cross-validated prediction of each two-class classifier, by name."""

from collections.abc import Callable

from methylens.models.bayes.kernel_density import cross_predict_bayes
from methylens.models.neighbors.knn import cross_predict_knn
from methylens.models.svm.cross_validation import cross_predict_gaussian_svm, cross_predict_svm
from methylens.models.tree.cross_validation import cross_predict_tree
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.selection.forward.bayes import select_forward_bayes
from methylens.selection.forward.knn import select_forward_knn
from methylens.selection.forward.nearest import select_forward_1nn
from methylens.selection.forward.svm import select_forward_svm
from methylens.selection.forward.tree import select_forward_tree

type CrossValidatedFunction = Callable[[FloatArray, IntArray, IntArray], IntArray]
"""Takes float32 features x samples, and each sample's class and fold."""

NEIGHBOR_COUNTS = (1, 3, 5)


def _bind_neighbor_counts(
    function: Callable[[FloatArray, IntArray, IntArray, int], IntArray],
) -> dict[str, CrossValidatedFunction]:
    def bind_k(k: int) -> CrossValidatedFunction:
        return lambda x, y, folds: function(x, y, folds, k)

    return {f"{k}nn": bind_k(k) for k in NEIGHBOR_COUNTS}


def _select_forward_1nn(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Both searches give the same result; pruning pays from about 100 samples."""
    return select_forward_1nn(x, y, folds) if len(y) >= 100 else select_forward_knn(x, y, folds, 1)


FORWARD_SELECTORS: dict[str, CrossValidatedFunction] = {
    **_bind_neighbor_counts(select_forward_knn),
    "1nn": _select_forward_1nn,
    "svm": select_forward_svm,
    "tree": select_forward_tree,
    "bayes": select_forward_bayes,
}
CROSS_PREDICTORS: dict[str, CrossValidatedFunction] = {
    **_bind_neighbor_counts(cross_predict_knn),
    "svm": cross_predict_svm,
    "gaussian-svm": cross_predict_gaussian_svm,
    "tree": cross_predict_tree,
    "bayes": cross_predict_bayes,
}
