"""The linear models as scikit-learn classifiers."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from methylens.estimators.base import SupervisedEstimator
from methylens.models.linear import elastic_net
from methylens.models.linear.model import LinearModel
from methylens.models.scaling import BETA_NOISE, compute_observed_means, impute_means
from methylens.models.svm import smo
from methylens.models.svm.linear import COST, fit_linear_svm
from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.errors import check_range


class LinearClassifier(ClassifierMixin, SupervisedEstimator, ABC):
    """A classifier with `coef_` and `intercept_` on the scale of the input features."""

    _dtype = np.float64
    _binary_scale = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X` (samples x features) and the class labels `y`. NaN is the training mean."""
        x, self.classes_, labels = self._validate_training_data(X, y)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class; a classifier requires at least two.")
        self.means_ = compute_observed_means(x)
        self._model = self._fit_model(impute_means(x, self.means_), labels)
        self.coef_, self.intercept_ = self._model.coefficients.T, self._model.intercepts
        return self

    def decision_function(self, X: Any) -> FloatArray:
        """Return each class's score; with two classes, one score, positive for the second."""
        scores = self._predict_scores(X)
        return scores if len(self.classes_) > 2 else np.diff(scores)[:, 0] * self._binary_scale

    def predict(self, X: Any) -> Array:
        """Return the class of highest score for each row of `X`."""
        class_indices = self._predict_scores(X).argmax(1)
        return self.classes_[class_indices]

    def _predict_scores(self, X: Any) -> FloatArray:
        x = self._validate_new_data(X)
        return self._model.predict_scores(impute_means(x, self.means_))

    @abstractmethod
    def _fit_model(self, x: FloatArray, y: IntArray) -> LinearModel: ...


class LinearSVM(LinearClassifier):
    """A linear SVM on min-max scaled features.

    Parameters
    ----------
    C : float
        Cost of a margin violation.
    against_rest : bool
        Fit one-vs-rest. By default it is one-vs-one, and a class's score is its worst decision
        value against another class.
    tol : float
        Stopping tolerance of the solver.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        For unscaled features. One-vs-one has a row for each pair, positive for the earlier class.
    """

    _binary_scale = 0.5  # The two scores are the decision value and its negation.

    def __init__(self, C: float = COST, *, against_rest: bool = False, tol: float = smo.TOLERANCE):
        self.C = C
        self.against_rest = against_rest
        self.tol = tol

    def _fit_model(self, x: FloatArray, y: IntArray) -> LinearModel:
        check_range(self.C, "C", 1e-12)
        check_range(self.tol, "tol", 1e-12)
        class_count = len(self.classes_)
        return fit_linear_svm(
            x, y, class_count, against_rest=self.against_rest, cost=self.C, tolerance=self.tol
        )


class ElasticNetClassifier(LinearClassifier):
    """Multinomial regression on standardised features, with an elastic-net penalty.

    Parameters
    ----------
    l1, l2 : float
        The objective is `sum of log losses + l1 |w|_1 + l2 |w|^2 / 2`.
    noise : float
        Added in quadrature to each feature's standard deviation. Use 0 unless features are betas.
    tol : float
        Stopping tolerance of the solver.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        For unscaled features, with a row for each class.
    """

    def __init__(
        self,
        *,
        l1: float = elastic_net.L1,
        l2: float = elastic_net.L2,
        noise: float = BETA_NOISE,
        tol: float = elastic_net.TOLERANCE,
    ):
        self.l1 = l1
        self.l2 = l2
        self.noise = noise
        self.tol = tol

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities of each row of `X`."""
        return softmax(self._predict_scores(X), 1)

    def _fit_model(self, x: FloatArray, y: IntArray) -> LinearModel:
        for name, value in self.get_params().items():
            check_range(value, name, 0)
        return elastic_net.fit_elastic_net(
            x, y, len(self.classes_), l1=self.l1, l2=self.l2, noise=self.noise, tolerance=self.tol
        )
