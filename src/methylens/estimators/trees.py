"""The random forest and RIPPER as scikit-learn classifiers."""

from abc import ABC, abstractmethod
from typing import Any, Self

from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from methylens.estimators.base import RandomState, SupervisedEstimator, resolve_seed
from methylens.models.rules.ripper import (
    RuleDescription,
    describe_rules,
    fit_ripper,
    predict_rule_probabilities,
)
from methylens.models.tree.forest import fit_forest, predict_forest_probabilities
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.parallel import Workers


class ThresholdClassifier(ClassifierMixin, SupervisedEstimator, ABC):
    """A classifier that compares float32 features with thresholds."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X` (samples x features) and the class labels `y`. NaN is the training median."""
        x, self.classes_, labels = self._validate_training_data(X, y)
        self._fit_model(x, labels, resolve_seed(self.random_state))
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities of each row of `X`."""
        return self._predict_probabilities(self._validate_new_data(X))

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row of `X`."""
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    @abstractmethod
    def _fit_model(self, x: FloatArray, y: IntArray, seed: int) -> None: ...

    @abstractmethod
    def _predict_probabilities(self, x: FloatArray) -> FloatArray: ...


class RandomForest(ThresholdClassifier):
    """Unpruned information-gain trees on bootstrap samples, with Weka's defaults.

    Parameters
    ----------
    n_estimators : int
        Number of trees.
    max_features : int or None
        Number of features tried at each node. Default: log2(d) + 1.
    {random_state}
    {threads}

    Attributes
    ----------
    feature_importances_ : ndarray
        Each feature's fraction of the total information gain.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: int | None = None,
        random_state: RandomState = 0,
        threads: int | None = 1,
    ):
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.random_state = random_state
        self.threads = threads

    def _fit_model(self, x: FloatArray, y: IntArray, seed: int) -> None:
        workers, max_features = Workers(self.threads), self.max_features
        self.forest_ = fit_forest(
            x, y, n_trees=self.n_estimators, max_features=max_features, seed=seed, workers=workers
        )
        self.feature_importances_ = self.forest_.importance

    def _predict_probabilities(self, x: FloatArray) -> FloatArray:
        return predict_forest_probabilities(self.forest_, x)


class Ripper(ThresholdClassifier):
    """An ordered list of rules, rarest class first, with the defaults of Weka's JRip.

    Parameters
    ----------
    folds : int
        Number of partitions of the samples, one of which prunes each rule.
    optimisations : int
        Number of optimisation passes over the rule set.
    {random_state}
    """

    def __init__(self, *, folds: int = 3, optimisations: int = 2, random_state: RandomState = 0):
        self.folds = folds
        self.optimisations = optimisations
        self.random_state = random_state

    def describe(self) -> list[RuleDescription]:
        """Return the rules in order, with the column names if `X` was a DataFrame."""
        check_is_fitted(self)
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", default_names)
        return describe_rules(self.rules_, names, list(self.classes_))

    def _fit_model(self, x: FloatArray, y: IntArray, seed: int) -> None:
        self.rules_ = fit_ripper(
            x, y, folds=self.folds, optimisations=self.optimisations, seed=seed
        )

    def _predict_probabilities(self, x: FloatArray) -> FloatArray:
        return predict_rule_probabilities(self.rules_, x)
