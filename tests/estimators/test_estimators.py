import numpy as np
import pandas as pd
import pytest
from reference_trees import simulate_classes
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from methylens import estimators
from methylens.estimators import MCFSSelector, Ripper

FILTERS = [estimators.ReliefFSelector(2), estimators.GainRatioSelector(2), estimators.CFSSelector()]
RANDOMIZED = [
    estimators.RandomForest(10),
    Ripper(),
    MCFSSelector(2, offers=3),
    estimators.IncrementalSelector(folds=3),
    estimators.ForwardSelector(),
]
DETERMINISTIC = [
    estimators.LinearSVM(),
    estimators.LinearSVM(against_rest=True),
    estimators.ElasticNetClassifier(),
    estimators.NonredundantSelector(2),
]


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([*FILTERS, *RANDOMIZED, *DETERMINISTIC])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("selector", FILTERS, ids=repr)
def test_planted_features_are_selected(selector):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 12))
    x[:, [3, 7]] += 2 * y[:, None]
    assert list(selector.fit(x, y).get_support(indices=True)) == [3, 7]


@pytest.mark.parametrize("estimator", RANDOMIZED, ids=repr)
def test_random_state_follows_scikit_learns_convention(estimator):
    x, y = simulate_classes(0, 60, 12, 2, shift=0.5)

    def fit_output(random_state):
        model = clone(estimator).set_params(random_state=random_state).fit(x, y)
        names = ("mcc_", "scores_", "selected_")
        output = next((getattr(model, name) for name in names if hasattr(model, name)), None)
        return (model.predict_proba(x) if output is None else output).tobytes()

    outputs = [fit_output(np.random.RandomState(seed)) for seed in (0, 0, 1, 2, 3)]
    assert outputs[0] == outputs[1] and len(set(outputs)) > 1
    np.random.seed(0)  # noqa: NPY002
    assert fit_output(None) == outputs[0]


def test_a_pipeline_keeps_the_features_above_the_cutoff_and_names_them():
    x, y = simulate_classes(0, 80, 50, 2, shift=0)
    x[:, 7] += 10 * y
    frame, labels = pd.DataFrame(x).add_prefix("cg"), np.array(["low", "high"])[y]
    pipeline = make_pipeline(MCFSSelector(None, offers=5), Ripper()).set_output(transform="pandas")
    assert cross_val_score(pipeline, frame, labels, cv=3).min() == 1
    assert list(pipeline.fit(frame, labels)[0].get_feature_names_out()) == ["cg7"]
    first, last = pipeline[1].describe()
    assert first.conditions.startswith("cg7 > ") and (first.label, last.label) == ("high", "low")
