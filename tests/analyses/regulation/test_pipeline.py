"""Every configuration of the grid, and the isolation of the search's folds."""

import numpy as np
import pandas as pd
import pytest
from binary_classes import simulate_binary_classes
from sklearn.metrics import roc_curve

from methylens.analyses.regulation.grid import BLEND, Configuration, build_grid
from methylens.analyses.regulation.pipeline import Pipeline, fit_pipeline
from methylens.analyses.regulation.search import create_outer_folds, run_search
from methylens.analyses.regulation.tables import compute_roc_curve
from methylens.features.table import ContrastReversal, FeatureBlock, FeatureTable
from methylens.models.registry import BINARY_CLASSIFIERS
from methylens.results.model_store import read_model, save_model
from methylens.runtime.parallel import Workers
from methylens.selection.reduction import SELECTORS
from methylens.stats.metrics import compute_auc


@pytest.mark.parametrize(
    "configuration",
    [Configuration("correlation", "8", name) for name in (BLEND, *BINARY_CLASSIFIERS)]
    + [Configuration(name, "75%", "logistic") for name in SELECTORS]
    + [Configuration("cfs", "own", "logistic")],
    ids="-".join,
)
def test_every_configuration_handles_missing_values_and_round_trips(configuration, tmp_path):
    (x, y), (new, truth) = simulate_binary_classes(), simulate_binary_classes(seed=1)
    x[::7, 1] = new[::5, 2] = x[:, 10] = np.nan
    x[:, 11] = 3
    reversal = ContrastReversal(np.arange(x.shape[1]), np.where(np.arange(x.shape[1]) < 10, -1, 1))
    fitted = fit_pipeline((configuration, 1.0), x=x, reversal=reversal, y=y, seed=0)
    contrasts = reversal.stack_contrasts(new, fitted.reduction.columns)
    assert compute_auc(truth, fitted.predict_probability(contrasts)) > 0.8
    assert not {10, 11} & set(fitted.reduction.columns)
    save_model(tmp_path, "regulation", {}, fitted.to_arrays())
    restored = Pipeline.from_arrays(configuration, read_model(tmp_path).arrays)
    np.testing.assert_array_equal(
        restored.predict_probability(contrasts),
        fitted.predict_probability(contrasts),
    )


def test_the_roc_curve_equals_scikit_learns_with_ties():
    x, y = simulate_binary_classes()
    scores = x[:, 0].round(1)
    expected = np.column_stack(roc_curve(y, scores, drop_intermediate=False)[:2])
    np.testing.assert_allclose(compute_roc_curve(y, scores), expected)


def test_a_folds_labels_do_not_affect_its_predictions():
    x, y = simulate_binary_classes()
    names = [f"x{index}" for index in range(x.shape[1])]
    block = FeatureBlock(
        "methylation", None, "gene", names, x, {name: (-1, name) for name in names}
    )
    table = FeatureTable.from_blocks(pd.DataFrame(index=range(len(y))), [block])
    folds = create_outer_folds(y, np.arange(len(y)), 0)
    flipped = np.where(folds == 3, 1 - y, y)
    assert flipped.sum() == y.sum()
    first, second = (
        run_search(table, labels, folds, build_grid(False), [[0]], seed=0, workers=Workers(1))
        for labels in (y, flipped)
    )
    differs = first.held_out.probability != second.held_out.probability
    assert not differs[folds == 3].any()
    assert differs[folds != 3].all()
