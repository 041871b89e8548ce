import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from methylens.stats.metrics import compute_confusion_matrix, compute_mcc, compute_ranking_metrics
from methylens.stats.multiple_testing import benjamini_hochberg

SEEDS = st.integers(0, 10**6)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(SEEDS, st.integers(2, 5), st.integers(1, 30))
def test_scores_equal_scikit_learns(seed, class_count, level_count):
    rng = np.random.default_rng(seed)
    truth, scores = np.arange(40) % class_count, rng.integers(0, level_count, 40)
    predicted = scores % class_count
    expected = metrics.matthews_corrcoef(truth, predicted)
    assert compute_mcc(compute_confusion_matrix(truth, predicted, class_count)) == pytest.approx(
        expected
    )
    positive = truth == 0
    assert compute_ranking_metrics(positive, scores.astype(float)) == pytest.approx(
        (metrics.roc_auc_score(positive, scores), metrics.average_precision_score(positive, scores))
    )


@given(st.lists(st.floats(0, 1), min_size=1))
def test_q_values_equal_scipys_and_skip_missing(p):
    q = benjamini_hochberg([np.nan, *p])
    assert np.isnan(q[0])
    np.testing.assert_allclose(q[1:], stats.false_discovery_control(p))
