import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import run_weka

from methylens.selection.filters.cfs import select_cfs
from methylens.selection.filters.gain_ratio import compute_gain_ratio
from methylens.selection.filters.relieff import compute_relieff


def simulate_classes(seed, samples=240, features=30, classes=2, missing=0.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(samples) % (classes + 1) % classes)
    x = rng.normal(size=(samples, features))
    third = features // 3
    x[:, :third] += rng.normal(size=(classes, third))[y] * 1.2
    x[:, third : 2 * third] += x[:, :third] * 1.5
    x[:, -1] = 2
    x[:, 0] = x[:, 0].round()
    x[rng.random(x.shape) < missing] = np.nan
    return x.round(3).astype(np.float32), y


def run_weka_evaluator(evaluator, x, y, directory):
    lines = ["@relation t", *(f"@attribute f{index} numeric" for index in range(x.shape[1]))]
    lines += [f"@attribute class {{{','.join(map(str, np.unique(y)))}}}", "@data"]
    lines += [
        ",".join(map(str, [*row, c])).replace("nan", "?") for row, c in zip(x, y, strict=True)
    ]
    (directory / "t.arff").write_text("\n".join(lines))
    search = ["-s", "weka.attributeSelection.BestFirst"] if evaluator == "CfsSubsetEval" else []
    return run_weka(f"weka.attributeSelection.{evaluator}", *search, "-i", directory / "t.arff")


def parse_weka_scores(output):
    scores = {
        int(index): float(score) for score, index in re.findall(r"(\S+) +\d+ f(\d+)\n", output)
    }
    return [scores[index] for index in sorted(scores)]


CASES = pytest.mark.parametrize(
    ("seed", "classes", "missing"), [(0, 2, 0), (1, 2, 0.15), (2, 3, 0.05), (3, 4, 0.3)]
)


@CASES
@pytest.mark.parametrize(
    ("function", "evaluator"),
    [(compute_gain_ratio, "GainRatioAttributeEval"), (compute_relieff, "ReliefFAttributeEval")],
)
def test_scores_equal_wekas(function, evaluator, seed, classes, missing, tmp_path):
    x, y = simulate_classes(seed, classes=classes, missing=missing)
    expected = parse_weka_scores(run_weka_evaluator(evaluator, x, y, tmp_path))
    np.testing.assert_allclose(function(x, y), expected, atol=1e-4)


@CASES
def test_cfs_chooses_wekas_subset(seed, classes, missing, tmp_path):
    x, y = simulate_classes(seed, classes=classes, missing=missing)
    match = re.search(
        r"Selected attributes: ([\d,]+)", run_weka_evaluator("CfsSubsetEval", x, y, tmp_path)
    )
    order, size = select_cfs(x, y)
    assert sorted(order + 1) == [int(index) for index in match[1].split(",")]
    assert size == len(order)


def compute_reference_relieff(x, y, neighbours):
    scaled = (x - x.min(0)) / np.ptp(x, axis=0)
    scores = np.zeros(x.shape[1])
    for sample in range(len(y)):
        differences = np.abs(scaled - scaled[sample])
        for label in np.unique(y):
            others = [
                index
                for index in np.argsort(differences.sum(1))
                if y[index] == label and index != sample
            ]
            weight = -1 if label == y[sample] else np.mean(y == label) / np.mean(y != y[sample])
            scores += weight * differences[others[:neighbours]].mean(0)
    return scores / len(y)


@given(st.integers(0, 10**6), st.integers(7, 150), st.integers(2, 20), st.integers(1, 10))
def test_relieff_equals_the_reference_implementation(seed, samples, features, neighbours):
    x, y = np.random.default_rng(seed).random((samples, features)), np.arange(samples) % 3
    expected = compute_reference_relieff(x, y, neighbours)
    np.testing.assert_allclose(compute_relieff(x, y, neighbours=neighbours), expected, atol=1e-5)


def find_reference_thresholds(values, y):
    def compute_entropy(labels):
        fractions = np.unique(labels, return_counts=True)[1] / len(labels)
        return -(fractions * np.log2(fractions)).sum()

    def compute_split_entropy(threshold):
        return sum(
            side.mean() * compute_entropy(y[side])
            for side in (values < threshold, values >= threshold)
        )

    thresholds = np.unique(values)[1:]
    if not len(thresholds):
        return []
    threshold = min(thresholds, key=lambda threshold: round(compute_split_entropy(threshold), 10))
    sides = (values < threshold, values >= threshold)
    total, *parts = (
        len(set(labels)) * compute_entropy(labels) for labels in (y, *(y[s] for s in sides))
    )
    cost = np.log2(len(thresholds)) + np.log2(3 ** len(set(y)) - 2) - total + sum(parts)
    if (compute_entropy(y) - compute_split_entropy(threshold)) * len(y) <= cost or compute_entropy(
        y
    ) == 0:
        return []
    return [
        threshold,
        *(inner for side in sides for inner in find_reference_thresholds(values[side], y[side])),
    ]


@given(st.integers(0, 10**6), st.integers(2, 3))
def test_gain_ratio_equals_the_reference_implementation(seed, classes):
    from scipy.stats import entropy
    from sklearn.metrics import mutual_info_score

    x, y = simulate_classes(seed, samples=70, features=4, classes=classes)
    for column, score in zip(x.T, compute_gain_ratio(x, y), strict=True):
        bins = np.searchsorted(sorted(find_reference_thresholds(column, y)), column, side="right")
        expected = mutual_info_score(bins, y) / entropy(np.bincount(bins)) if bins.any() else 0
        assert score == pytest.approx(expected, abs=1e-9)


def test_cfs_continues_to_a_full_order_and_puts_noise_last():
    x, y = simulate_classes(0)
    cfs_order, size = select_cfs(x, y)
    order, same_size = select_cfs(x, y, length=30)
    assert sorted(order) == list(range(30))
    assert same_size == size
    assert list(order[:size]) == list(cfs_order)
    assert cfs_order.max() < 20


def test_cfs_keeps_nothing_when_no_feature_varies():
    order, size = select_cfs(np.zeros((40, 3)), np.arange(40) % 2, length=2)
    assert (list(order), size) == ([0, 1], 0)
