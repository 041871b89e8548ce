"""Forward selection (Algorithm 1 of Baur and Bozdag 2016), for any classifier.

Numba cannot cache a kernel that is passed to another, so each classifier drives the search:

    search = create_search(feature_count)
    while advance_search(search):
        for feature in get_candidates(search):
            submit_candidate(search, feature, count_errors(get_selected(search), feature))
    return get_selected(search)

Each `select_forward_<name>(x, y, folds)` takes float32 features x samples with no NaN, and int64
`y` (0 or 1) and `folds` (from 0). It returns the selected features in order of entry.
"""

import numpy as np

from methylens.runtime.arrays import IntArray
from methylens.runtime.jit import kernel

# The state array: three header fields, the selected features, then the candidates, ascending.
_SELECTED_COUNT, _ERROR_COUNT, _BEST_CANDIDATE, _HEADER_SIZE = range(4)
_NO_CANDIDATE, _NOT_STARTED = -1, -2


@kernel
def create_search(feature_count: int) -> IntArray:
    search = np.arange(-_HEADER_SIZE, feature_count)
    search[_SELECTED_COUNT], search[_ERROR_COUNT], search[_BEST_CANDIDATE] = (
        0,
        1 << 62,
        _NOT_STARTED,
    )
    return search


@kernel
def advance_search(search: IntArray) -> bool:
    """Select the best candidate, and return whether another step could lower the errors."""
    best_candidate, search[_BEST_CANDIDATE] = search[_BEST_CANDIDATE], _NO_CANDIDATE
    if best_candidate == _NO_CANDIDATE:
        return False
    if best_candidate != _NOT_STARTED:
        displaced, index = best_candidate, _HEADER_SIZE + search[_SELECTED_COUNT]
        while search[index] != best_candidate:
            displaced, search[index] = search[index], displaced
            index += 1
        search[index] = displaced
        search[_SELECTED_COUNT] += 1
    return search[_ERROR_COUNT] > 0 and _HEADER_SIZE + search[_SELECTED_COUNT] < len(search)


@kernel
def submit_candidate(search: IntArray, feature: int, error_count: int) -> None:
    """Record the cross-validated `error_count` with `feature` added. Ties keep the first."""
    if error_count < search[_ERROR_COUNT]:
        search[_ERROR_COUNT], search[_BEST_CANDIDATE] = error_count, feature


@kernel
def get_best_error_count(search: IntArray) -> int:
    """Return the error count at which a candidate is rejected, so that counting may stop."""
    return search[_ERROR_COUNT]


@kernel
def get_selected(search: IntArray) -> IntArray:
    """Return the selected features, in order of entry."""
    return search[_HEADER_SIZE : _HEADER_SIZE + search[_SELECTED_COUNT]]


@kernel
def get_candidates(search: IntArray) -> IntArray:
    return search[_HEADER_SIZE + search[_SELECTED_COUNT] :]
