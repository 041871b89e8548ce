"""Forward selection with a linear SVM. The Gram matrix is updated incrementally."""

import numpy as np

from methylens.models.svm.cross_validation import count_svm_errors
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.selection.forward.search import (
    advance_search,
    create_search,
    get_best_error_count,
    get_candidates,
    get_selected,
    submit_candidate,
)


@kernel
def select_forward_svm(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the selected features in order of entry."""
    selected_gram, gram = np.zeros((len(y), len(y))), np.empty((len(y), len(y)))
    predicted = np.empty(len(y), np.int64)
    search = create_search(len(x))
    while advance_search(search):
        if len(get_selected(search)):
            _add_outer_product(selected_gram, x[get_selected(search)[-1]], selected_gram)
        for feature in get_candidates(search):
            _add_outer_product(selected_gram, x[feature], gram)
            error_count = count_svm_errors(
                gram, y, folds, False, get_best_error_count(search), predicted
            )
            submit_candidate(search, feature, error_count)
    return get_selected(search)


@kernel
def _add_outer_product(gram: FloatArray, values: FloatArray, total: FloatArray) -> None:
    for row in range(len(values)):
        row_value = np.float64(values[row])
        for column in range(len(values)):
            total[row, column] = gram[row, column] + row_value * values[column]
