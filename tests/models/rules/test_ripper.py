import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_weka
from reference_trees import simulate_classes, write_arff

from methylens.models.rules.conditions import Condition, Rule, grow_rule, prune_rule
from methylens.models.rules.ripper import describe_rules, fit_ripper, predict_rule_probabilities
from methylens.models.tree.ranks import rank_features
from methylens.runtime.errors import InputError


def predict_labels(rules, x):
    return predict_rule_probabilities(rules, x).argmax(1)


def grow_reference_conditions(x, positive):
    """Add the condition of most FOIL gain until no negative is left."""
    conditions = []
    while not positive.all():
        before, best, best_gain = np.log((positive.sum() + 1) / (len(x) + 1)), None, 1e-9
        for feature, column in enumerate(x.T):
            levels = np.unique(column)
            for threshold in levels[:-1] / 2 + levels[1:] / 2:
                for above in (False, True):
                    is_covered = (column > threshold) == above
                    hits = positive[is_covered].sum()
                    gain = hits * (np.log((hits + 1) / (is_covered.sum() + 1)) - before)
                    if gain > best_gain + 1e-12:
                        best, best_gain, covers = (feature, threshold, above), gain, is_covered
        if best is None or positive[covers].sum() < 2:
            break
        conditions.append(best)
        x, positive = x[covers], positive[covers]
    return conditions


@given(st.integers(0, 10_000), st.integers(5, 140), st.integers(0, 2))
def test_rule_growth_equals_reference_implementation(seed, samples, digits):
    x, y = simulate_classes(seed, samples, 5, digits=digits)
    growing = np.arange(samples) % 4 > 0
    rule = grow_rule(rank_features(x), y == 0, growing, Rule((), np.ones(samples, np.bool_)))
    expected = grow_reference_conditions(x[growing], y[growing] == 0)
    np.testing.assert_allclose(rule.conditions, expected, atol=1e-6)


def test_pruning_drops_the_conditions_that_only_lose_positives():
    values = np.array([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 1, 1, 0, 0]], np.float32)
    positive, all_samples = values[0] > 0, np.ones(8, np.bool_)
    rule = Rule((Condition(0, 0.5, True), Condition(1, 0.5, True)), values.all(0))
    for by_accuracy in (False, True):
        pruned = prune_rule(values, positive, all_samples, rule, by_accuracy=by_accuracy)
        assert pruned.conditions == rule.conditions[:1]


def test_simulated_rules_are_recovered_rarest_class_first():
    x = np.random.default_rng(0).integers(0, 10, (900, 12)).astype(np.float32)
    y = np.where((x[:, 3] > 6) & (x[:, 5] < 4), 2, np.where(x[:, 0] > 6, 0, 1))
    rules = describe_rules(fit_ripper(x, y), [f"cg{n}" for n in range(12)], "ABC")
    assert [(sorted(rule.conditions.split(" and ")), rule.label, rule.wrong) for rule in rules] == [
        (["cg3 > 6.5", "cg5 <= 3.5"], "C", 0),
        (["cg0 > 6.5"], "A", 0),
        (["otherwise"], "B", 0),
    ]
    assert sum(rule.covered for rule in rules) == len(y)


def test_accuracy_and_rule_count_are_on_a_par_with_jrip(tmp_path):
    actual, expected = [], []
    for seed in range(6):
        x, y = simulate_classes(seed, 1_300, 15, 4)
        rules = fit_ripper(x[:300], y[:300])
        actual.append((np.mean(predict_labels(rules, x[300:]) == y[300:]), len(rules.counts)))
        train = write_arff(tmp_path / "train.arff", x[:300], y[:300])
        test = write_arff(tmp_path / "test.arff", x[300:], y[300:])
        output = run_weka("weka.classifiers.rules.JRip", "-t", train, "-T", test)
        correct = int(re.findall(r"Correctly Classified Instances +(\d+)", output)[-1])
        expected.append((correct / 1_000, int(re.findall(r"Number of Rules : (\d+)", output)[0])))
    (accuracy, count), (expected_accuracy, expected_count) = (
        np.mean(actual, 0),
        np.mean(expected, 0),
    )
    assert accuracy > expected_accuracy - 0.02
    assert count == pytest.approx(expected_count, rel=0.25)


def test_noise_scores_at_chance():
    x, y = simulate_classes(1, 1_100, 300, 2, shift=0)
    correct = predict_labels(fit_ripper(x[:100], y[:100]), x[100:]) == y[100:]
    assert correct.mean() == pytest.approx(0.5, abs=0.05)


def test_thirty_classes_with_missing_values():
    rng = np.random.default_rng(2)
    y = np.arange(1_300) % 30
    x = rng.normal(size=(1_300, 120)) + 6 * (np.arange(120) % 30 == y[:, None])
    x[rng.random(x.shape) < 0.1] = np.nan
    assert np.mean(predict_labels(fit_ripper(x[:1_000], y[:1_000]), x[1_000:]) == y[1_000:]) > 0.9


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0], [1, 1, 1, 0, 2], [3, 3, 3, 3, 0]])
def test_with_nothing_to_learn_the_commonest_class_is_called(y):
    x = np.ones((5, 2), np.float32)
    probabilities = predict_rule_probabilities(fit_ripper(x, np.array(y), n_classes=4), x)
    np.testing.assert_allclose(probabilities, [np.bincount(y, minlength=4) / 5] * 5)


@pytest.mark.parametrize("option", [{"folds": 1}, {"optimisations": -1}])
def test_impossible_settings_are_refused(option):
    with pytest.raises(InputError, match=">="):
        fit_ripper(*simulate_classes(0), **option)
