"""Forward selection with naive Bayes: each feature's held-out log odds are computed once."""

from methylens.models.bayes.kernel_density import compute_log_odds_terms
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.selection.forward.search import (
    advance_search,
    create_search,
    get_candidates,
    get_selected,
    submit_candidate,
)


@kernel
def select_forward_bayes(x: FloatArray, y: IntArray, folds: IntArray) -> IntArray:
    """Return the selected features in order of entry."""
    terms = compute_log_odds_terms(x, y, folds)
    log_odds = terms[-1]
    search = create_search(len(x))
    while advance_search(search):
        for feature in get_selected(search)[-1:]:
            for sample in range(len(y)):
                log_odds[sample] += terms[feature, sample]
        for feature in get_candidates(search):
            error_count = 0
            for sample in range(len(y)):
                error_count += (log_odds[sample] + terms[feature, sample] > 0) != y[sample]
            submit_candidate(search, feature, error_count)
    return get_selected(search)
