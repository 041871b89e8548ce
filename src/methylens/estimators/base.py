"""What all estimators share: input validation, seeds, and the text of common parameters."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray

type RandomState = int | np.random.RandomState | None

_SHARED_DOCS = {
    "random_state": "random_state : int, RandomState or None\n"
    "    An integer gives the same fit every time. Each fit advances a RandomState, and None\n"
    "    uses NumPy's global one.",
    "threads": "threads : int or None\n    Number of threads. None means one for each core.",
    "n_features": "n_features : int\n    Number of features to keep.",
    "selected_": "selected_ : ndarray\n    Indices of the selected features, best first.",
}


def resolve_seed(random_state: RandomState) -> int:
    """Return the integer seed of one fit, following scikit-learn's convention."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


class SupervisedEstimator(BaseEstimator):
    """Samples are in rows, and NaN is allowed. In a docstring, `{name}` is a shared entry."""

    _dtype: type = np.float32

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("methylens."):
            cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").format(**_SHARED_DOCS)

    def _validate_training_data(self, X: Any, y: Any) -> tuple[FloatArray, Array, IntArray]:
        """Return the values, the classes, and each sample's class index."""
        x, y = validate_data(self, X, y, dtype=self._dtype, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        return x, classes, labels

    def _validate_new_data(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=self._dtype, ensure_all_finite="allow-nan", reset=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


class RankedSelector(SelectorMixin, SupervisedEstimator, ABC):
    """A selector whose `selected_` holds the indices of its features, best first."""

    def fit(self, X: Any, y: Any) -> Self:
        """Select features of `X` (samples x features) for the class labels `y`."""
        x, classes, labels = self._validate_training_data(X, y)
        if len(classes) < 2:
            raise ValueError("y holds one class; selection requires at least two.")
        self.selected_ = self._select_features(np.ascontiguousarray(x.T), labels.astype(np.int64))
        return self

    @abstractmethod
    def _select_features(self, values: FloatArray, y: IntArray) -> IntArray:
        """`values` is features x samples."""

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)
