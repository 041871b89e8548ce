"""The searches that resample the data, as scikit-learn selectors."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags

from methylens.estimators.base import RandomState, RankedSelector, resolve_seed
from methylens.models.registry import MULTICLASS_CLASSIFIERS
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, ParameterError, check_range, parse_choice
from methylens.runtime.parallel import Workers
from methylens.selection.forward.registry import FORWARD_SELECTORS
from methylens.selection.mcfs.importance import compute_mcfs_importance, estimate_mcfs_cutoff
from methylens.selection.rankers import RANKERS
from methylens.validation.folds import create_stratified_folds
from methylens.validation.incremental import select_incrementally


class ForwardSelector(RankedSelector):
    """Add the best feature while the cross-validated error strictly falls.

    It takes two classes and no NaN, and does not scale the features.

    Parameters
    ----------
    classifier : str
        1nn, 3nn, 5nn, svm, tree or bayes.
    cv : int or array
        The number of stratified folds, or each sample's fold.
    {random_state}

    Attributes
    ----------
    {selected_}
    """

    def __init__(self, classifier: str = "1nn", cv: Any = 10, random_state: RandomState = 0):
        self.classifier = classifier
        self.cv = cv
        self.random_state = random_state

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        select = FORWARD_SELECTORS[parse_choice(self.classifier, FORWARD_SELECTORS, "classifier")]
        if y.max() > 1:
            raise InputError("Only binary classification is supported.")
        if np.isnan(values).any():
            raise InputError("X contains NaN. Put an imputer before this selector.")
        return select(np.array(values), y, self._create_folds(y))

    def _create_folds(self, y: IntArray) -> IntArray:
        if np.ndim(self.cv) == 0:
            check_range(self.cv, "cv", 2)
            return create_stratified_folds(y, self.cv, resolve_seed(self.random_state))
        names, folds = np.unique(self.cv, return_inverse=True)
        if folds.shape != y.shape or len(names) < 2:
            raise ParameterError("cv", f"must assign the {len(y)} samples to two or more folds.")
        return folds.astype(np.int64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class IncrementalSelector(RankedSelector):
    """Keep the prefix of a ranking that cross-validates best. Each fold has its own ranking.

    Parameters
    ----------
    ranker, classifier : str
        Named as in `find_signature`.
    max_features : int
        The largest prefix that is tried.
    step : int or None
        Increment between prefix sizes. Default: a geometric grid.
    folds : int
        Number of stratified folds.
    {random_state}
    {threads}

    Attributes
    ----------
    {selected_}
    sizes_, mcc_ : ndarray
        The prefix sizes, and the cross-validated MCC of each.
    """

    def __init__(
        self,
        ranker: str = "anova",
        classifier: str = "svm",
        *,
        max_features: int = 10_000,
        step: int | None = None,
        folds: int = 10,
        random_state: RandomState = 0,
        threads: int | None = 1,
    ):
        self.ranker = ranker
        self.classifier = classifier
        self.max_features = max_features
        self.step = step
        self.folds = folds
        self.random_state = random_state
        self.threads = threads

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        check_range(self.max_features, "max_features", 1)
        check_range(1 if self.step is None else self.step, "step", 1)
        check_range(self.folds, "folds", 2)
        selected, self.sizes_, self.mcc_ = select_incrementally(
            values,
            y,
            parse_choice(self.ranker, RANKERS, "ranker"),
            parse_choice(self.classifier, MULTICLASS_CLASSIFIERS, "classifier"),
            max_size=self.max_features,
            step=self.step,
            fold_count=self.folds,
            seed=resolve_seed(self.random_state),
            workers=Workers(self.threads),
        )
        return selected


class MCFSSelector(RankedSelector):
    """Keep the features of highest relative importance in Monte Carlo feature selection.

    Parameters
    ----------
    n_features : int or None
        Number of features to keep. None keeps all above `cutoff_`.
    paper : bool
        Use the paper's form: bootstrap samples, information gain and a plain sum.
    offers : int
        Number of random projections in which each feature occurs.
    shuffles : int
        Number of rankings with shuffled labels from which `cutoff_` is estimated.
    {random_state}
    {threads}

    Attributes
    ----------
    {selected_}
    scores_ : ndarray
        Each feature's relative importance.
    pairs_, pair_weights_ : ndarray
        The graph of features that split in sequence.
    """

    def __init__(
        self,
        n_features: int | None = 20,
        *,
        paper: bool = False,
        offers: int = 100,
        shuffles: int = 20,
        random_state: RandomState = 0,
        threads: int | None = 1,
    ):
        self.n_features = n_features
        self.paper = paper
        self.offers = offers
        self.shuffles = shuffles
        self.random_state = random_state
        self.threads = threads

    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        options: dict[str, Any] = {"paper": self.paper, "offers": self.offers}
        options |= {"seed": resolve_seed(self.random_state), "workers": Workers(self.threads)}
        if self.n_features is None:
            self.cutoff_ = estimate_mcfs_cutoff(values.T, y, shuffles=self.shuffles, **options)
        else:
            check_range(self.n_features, "n_features", 1)
        importance = compute_mcfs_importance(values.T, y, graph=True, **options)
        self.scores_, self.pairs_, self.pair_weights_ = importance
        count = self.n_features or np.count_nonzero(self.scores_ > self.cutoff_)
        return np.argsort(-self.scores_, kind="stable")[:count]
