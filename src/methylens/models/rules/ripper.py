"""Multiclass RIPPER (Cohen 1995), with the defaults of Weka's JRip."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from methylens.models.rules.conditions import Condition, Rule
from methylens.models.rules.search import RuleSearch
from methylens.models.tree.ranks import rank_features, summarise_features
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.errors import check_range
from methylens.runtime.seeds import create_rng

# Keys of model format 1, in the order of the fields.
STORED_KEYS = ("rule", "feature", "threshold", "above", "counts", "fill")


class Rules(NamedTuple):
    """An ordered rule list.

    Condition i belongs to rule `rule[i]`, and requires `feature[i]` `above[i]` `threshold[i]`
    (or else at most that). The first satisfied rule applies; the last has no conditions. `counts`
    is rules x classes: the training samples that each rule classified. `fill` replaces missing
    values.
    """

    rule: IntArray
    feature: IntArray
    threshold: FloatArray
    above: BoolArray
    counts: IntArray
    fill: FloatArray

    def to_arrays(self) -> dict[str, Array]:
        return dict(zip(STORED_KEYS, self, strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(*(arrays[key] for key in STORED_KEYS))


class RuleDescription(NamedTuple):
    """A rule, its class, and its numbers of covered and misclassified training samples."""

    conditions: str
    label: str
    covered: int
    wrong: int


def fit_ripper(
    x: FloatArray,
    y: IntArray,
    *,
    n_classes: int | None = None,
    folds: int = 3,
    optimisations: int = 2,
    seed: int = 0,
) -> Rules:
    """Learn rules for each class of `y` (integers from 0), rarest first; the largest is default.

    `x` is samples x features. Each rule is pruned on one of `folds` folds. NaN is imputed with the
    feature's training median, here and in prediction.
    """
    check_range(folds, "folds", 2)
    check_range(optimisations, "optimisations", 0)
    y = np.asarray(y, np.int64)
    ranked = rank_features(x)
    fill, distinct_count = summarise_features(*ranked)
    sizes = np.bincount(y, minlength=n_classes or 0)
    order = np.argsort(sizes, kind="stable")
    rng = create_rng(seed, "ripper")

    rules: list[Rule] = []
    counts = []
    present = np.ones(len(y), np.bool_)
    for index, label in enumerate(order[:-1]):
        false_positive_fraction = float(sizes[label] / sizes[order[index:]].sum())
        search = RuleSearch(
            ranked, y == label, present, 2 * distinct_count, false_positive_fraction, folds, rng
        )
        for rule in search.find_rules(optimisations):
            rules.append(rule)
            counts.append(np.bincount(y[present & rule.coverage], minlength=len(sizes)))
            present = present & ~rule.coverage
    counts.append(np.bincount(y[present], minlength=len(sizes)))

    by_rule = [_drop_redundant(rule.conditions) for rule in rules]
    conditions = list(chain.from_iterable(by_rule))
    return Rules(
        rule=np.repeat(np.arange(len(rules)), list(map(len, by_rule))),
        feature=np.array([condition.feature for condition in conditions], np.int64),
        threshold=np.array([condition.threshold for condition in conditions], np.float32),
        above=np.array([condition.above for condition in conditions], np.bool_),
        counts=np.array(counts),
        fill=fill,
    )


def predict_rule_probabilities(rules: Rules, x: FloatArray) -> FloatArray:
    """Samples x classes: the class fractions of the applicable rule, with one pseudo-count."""
    values = np.asarray(x[:, rules.feature], np.float32)
    values = np.where(np.isnan(values), rules.fill[rules.feature], values)
    samples, failed = np.nonzero((values > rules.threshold) != rules.above)
    is_satisfied = np.ones((len(x), len(rules.counts)), np.bool_)
    is_satisfied[samples, rules.rule[failed]] = False
    return _estimate_probabilities(rules.counts)[is_satisfied.argmax(1)]


def describe_rules(
    rules: Rules, feature_names: Sequence[str], class_names: Sequence[str]
) -> list[RuleDescription]:
    """The rules in order, such as "cg01 > 0.62 and cg02 <= 0.3"; the last is "otherwise"."""
    descriptions = []
    for number, label in enumerate(_estimate_probabilities(rules.counts).argmax(1)):
        parts = [
            f"{feature_names[rules.feature[index]]} {'>' if rules.above[index] else '<='} "
            f"{rules.threshold[index]:.4g}"
            for index in np.flatnonzero(rules.rule == number)
        ]
        covered = int(rules.counts[number].sum())
        wrong = covered - int(rules.counts[number, label])
        text = " and ".join(parts) or "otherwise"
        descriptions.append(RuleDescription(text, str(class_names[label]), covered, wrong))
    return descriptions


def _drop_redundant(conditions: Sequence[Condition]) -> list[Condition]:
    """Drop a condition when a later one, which is always tighter, bounds the same side."""
    by_side = {(condition.feature, condition.above): condition for condition in conditions}
    return list(by_side.values())


def _estimate_probabilities(counts: IntArray) -> FloatArray:
    prior = counts.sum(0) / counts.sum()
    return (counts + prior) / (counts.sum(1, keepdims=True) + 1)
