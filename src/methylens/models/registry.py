"""The classifiers that the analyses offer. To add one, write a `FittedModel` and list it here.

The keys of the tables are option values and are stored in saved models.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from methylens.models.bayes.gaussian import GaussianBayes, fit_gaussian_bayes
from methylens.models.linear.discriminant import fit_blend, score_blend_path
from methylens.models.linear.elastic_net import fit_elastic_net, score_elastic_net_path
from methylens.models.linear.logistic_regression import LogisticModel, fit_logistic_regression
from methylens.models.linear.model import LinearModel
from methylens.models.neighbors.voting import NeighborVoter, fit_neighbor_voter
from methylens.models.network import Network, fit_network
from methylens.models.protocol import FittedModel
from methylens.models.rules.ripper import fit_ripper
from methylens.models.svm.kernel_classifier import KERNELS, KernelSvm, fit_kernel_svm
from methylens.models.svm.linear import PairwiseLinearModel, fit_linear_svm, score_svm_path
from methylens.models.tree.boosting import BoostedTrees, fit_boosting
from methylens.models.tree.forest import fit_forest
from methylens.models.votes import BinaryForestModel, ForestModel, RuleModel
from methylens.runtime.arrays import Array, FloatArray, IntArray

type PathScorer = Callable[
    [FloatArray, IntArray, FloatArray, Sequence[int], int], Iterable[FloatArray]
]


@dataclass(frozen=True)
class Classifier:
    """How to fit and load one type of `FittedModel`."""

    description: str
    fit: Callable[[FloatArray, IntArray, int, int], FittedModel]
    """`fit(x, y, class_count, seed)`: `x` is samples x features with no NaN, `y` counts from 0."""
    load: Callable[[Mapping[str, Array]], FittedModel]
    path_scorer: PathScorer | None = None
    """A warm-started equivalent of one `fit` for each size in `score_path`."""
    selection_penalty: float = 1.5
    """Standard errors added to the validation loss, so that lower variance wins near-ties."""

    def score_path(
        self,
        x: FloatArray,
        y: IntArray,
        x_test: FloatArray,
        sizes: Sequence[int],
        class_count: int,
        seed: int,
    ) -> FloatArray:
        """Return sizes x test samples x classes: the scores of fits to the first `size` columns."""
        if self.path_scorer is not None:
            return np.array(list(self.path_scorer(x, y, x_test, sizes, class_count)), np.float32)
        scores = [
            self.fit(x[:, :size], y, class_count, seed).predict_scores(x_test[:, :size])
            for size in sizes
        ]
        return np.array(scores, np.float32)


MULTICLASS_CLASSIFIERS = {
    "elastic-net": Classifier(
        "elastic-net regression",
        lambda x, y, class_count, seed: fit_elastic_net(x, y, class_count),
        LinearModel.from_arrays,
        score_elastic_net_path,
        selection_penalty=0,
    ),
    "blend": Classifier(
        "elastic net with discriminant",
        lambda x, y, class_count, seed: fit_blend(x, y, class_count),
        LinearModel.from_arrays,
        score_blend_path,
        selection_penalty=0.5,
    ),
    "svm": Classifier(
        "linear SVM",
        lambda x, y, class_count, seed: fit_linear_svm(x, y, class_count),
        PairwiseLinearModel.from_arrays,
        score_svm_path,
        selection_penalty=1,
    ),
    "svm-rest": Classifier(
        "linear SVM, one-vs-rest",
        lambda x, y, class_count, seed: fit_linear_svm(x, y, class_count, against_rest=True),
        LinearModel.from_arrays,
        partial(score_svm_path, against_rest=True),
        selection_penalty=1,
    ),
    "forest": Classifier(
        "random forest",
        lambda x, y, class_count, seed: ForestModel(
            fit_forest(x, y, n_classes=class_count, seed=seed)
        ),
        ForestModel.from_arrays,
    ),
    "ripper": Classifier(
        "RIPPER",
        lambda x, y, class_count, seed: RuleModel(
            fit_ripper(x, y, n_classes=class_count, seed=seed)
        ),
        RuleModel.from_arrays,
    ),
}
"""The classifiers of `signature`, for beta values."""


def _build_kernel_svm(kernel: str) -> Classifier:
    return Classifier(
        f"SVM with a {kernel} kernel",
        lambda x, y, _, seed: fit_kernel_svm(x, y, seed, kernel),
        partial(KernelSvm.from_arrays, kernel=kernel),
    )


BINARY_CLASSIFIERS = {
    "logistic": Classifier(
        "logistic regression",
        # This penalty expects all features together to move the log-odds by about 1.
        lambda x, y, *_: fit_logistic_regression(x, y, x.shape[1]),
        LogisticModel.from_arrays,
    ),
    "forest": Classifier(
        "random forest",
        lambda x, y, _, seed: BinaryForestModel(fit_forest(x, y, seed=seed)),
        BinaryForestModel.from_arrays,
    ),
    "boosting": Classifier(
        "boosted trees", lambda x, y, _, seed: fit_boosting(x, y, seed), BoostedTrees.from_arrays
    ),
    **{f"svm-{kernel}": _build_kernel_svm(kernel) for kernel in KERNELS},
    "bayes": Classifier(
        "naive Bayes", lambda x, y, *_: fit_gaussian_bayes(x, y), GaussianBayes.from_arrays
    ),
    "knn": Classifier("kNN", lambda x, y, *_: fit_neighbor_voter(x, y), NeighborVoter.from_arrays),
    "network": Classifier(
        "neural network", lambda x, y, _, seed: fit_network(x, y, seed), Network.from_arrays
    ),
}
"""The classifiers of `regulation`, for standardised features and two classes."""
