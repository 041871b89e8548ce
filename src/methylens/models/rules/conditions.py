"""Growing and pruning one rule of RIPPER: a conjunction of thresholds on features."""

from typing import NamedTuple

import numpy as np

from methylens.models.tree.ranks import (
    RankedFeatures,
    allocate_bitset,
    compute_midpoint,
    count_lower_ranks,
    fill_bitset,
    order_samples,
)
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

MIN_COVERED = 2


class Condition(NamedTuple):
    """A feature lies `above` a threshold, or else at or below it."""

    feature: int
    threshold: float
    above: bool

    def evaluate_samples(self, values: FloatArray) -> BoolArray:
        return (values[self.feature] > np.float32(self.threshold)) == self.above


class Rule(NamedTuple):
    """Conditions that must all hold, and the samples for which they do."""

    conditions: tuple[Condition, ...]
    coverage: BoolArray


def grow_rule(ranked: RankedFeatures, positive: BoolArray, growing: BoolArray, rule: Rule) -> Rule:
    """Add the condition of highest FOIL gain until `rule` covers no negative growing sample."""
    conditions, coverage = rule
    bitset = allocate_bitset(len(positive)), allocate_bitset(len(positive))
    while True:
        positives, negatives = (
            np.flatnonzero(coverage & growing & side) for side in (positive, ~positive)
        )
        samples = np.concatenate([positives, negatives]).astype(np.uint32)
        best = Condition(*_find_best_condition(*ranked, positive, samples, len(positives), *bitset))
        if best.feature < 0:
            return Rule(conditions, coverage)
        conditions, coverage = (*conditions, best), coverage & best.evaluate_samples(ranked.values)


def prune_rule(
    values: FloatArray, positive: BoolArray, pruning: BoolArray, rule: Rule, *, by_accuracy: bool
) -> Rule:
    """Keep the prefix of conditions that is best on the pruning samples; the shortest on a tie.

    Best is the highest Laplace precision, or with `by_accuracy` the highest accuracy.
    """
    n_pruning, n_positive = np.count_nonzero(pruning), np.count_nonzero(pruning & positive)
    if n_pruning == 0:
        return rule
    best = Rule((), np.ones_like(positive))
    coverage, best_value = best.coverage, (n_positive + 1) / (n_pruning + 2)
    for length, condition in enumerate(rule.conditions, 1):
        coverage = coverage & condition.evaluate_samples(values)
        covered = np.count_nonzero(coverage & pruning)
        correct = np.count_nonzero(coverage & pruning & positive)
        errors = (covered - correct) + (n_positive - correct)
        value = 1 - errors / n_pruning if by_accuracy else (correct + 1) / (covered + 2)
        if value > best_value:
            best, best_value = Rule(rule.conditions[:length], coverage), value
    return best


@kernel
def _find_best_condition(
    values: FloatArray,
    ranks: IntArray,
    positive: BoolArray,
    samples: IntArray,
    n_positive: int,
    bitset: Array,
    negative_bitset: Array,
) -> tuple[int, float, bool]:
    """The condition of highest gain; feature -1 if there is no gain, or too few positives.

    Keeping p positives among c samples, of P among C, gains p log((p+1)/(c+1) / ((P+1)/(C+1))).
    The positives come first in `samples`.
    """
    size = len(samples)
    logs = np.zeros(size + 1)
    for index in range(size):
        logs[index + 1] = np.log(index + 2.0)
    best, best_value, covered = (-1, 0.0, False), 1e-9, 0
    if n_positive == size or n_positive < MIN_COVERED:
        return best
    baseline = logs[n_positive] - logs[size]
    ordered = np.empty(size, np.uint32)
    for feature in range(len(values)):
        if best_value >= -n_positive * baseline:
            break
        fill_bitset(ranks, feature, samples, 0, n_positive, bitset)
        fill_bitset(ranks, feature, samples, n_positive, size, negative_bitset)
        if not _can_improve(
            best_value, ranks, feature, samples, n_positive, bitset, negative_bitset, logs
        ):
            continue
        order_samples(ranks, feature, samples, 0, size, bitset, ordered)
        left = 0
        for index in range(1, size):
            left += positive[ordered[index - 1]]
            right = n_positive - left
            gain_left = left * (logs[left] - logs[index] - baseline)
            gain_right = right * (logs[right] - logs[size - index] - baseline)
            if max(gain_left, gain_right) > best_value:
                low, high = values[feature, ordered[index - 1]], values[feature, ordered[index]]
                if low < high:
                    above = gain_right > gain_left
                    best = (feature, np.float64(compute_midpoint(low, high)), above)
                    best_value, covered = max(gain_left, gain_right), right if above else left
    return best if covered >= MIN_COVERED else (-1, 0.0, False)


@inline_kernel
def _can_improve(
    best_value: float,
    ranks: IntArray,
    feature: int,
    samples: IntArray,
    n_positive: int,
    positives: Array,
    negatives: Array,
    logs: FloatArray,
) -> bool:
    """Whether an upper bound of a feature's gain, which ignores ties, exceeds `best_value`.

    The best condition ends at a positive, so only those are evaluated, in any order.
    """
    one, size, total = np.uint64(1), np.uint64(len(samples)), np.uint64(n_positive)
    baseline = logs[total] - logs[size]
    can_improve = False
    for index in range(total):
        rank = ranks[np.uint64(feature), samples[index]]
        lower = count_lower_ranks(positives, rank)
        position = lower + count_lower_ranks(negatives, rank)
        left, right = lower + one, total - lower
        can_improve |= np.int64(left) * (logs[left] - logs[position + one] - baseline) > best_value
        can_improve |= (
            np.int64(right) * (logs[right] - logs[size - position] - baseline) > best_value
        )
    return can_improve
