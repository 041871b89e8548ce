"""RIPPER's search for the rules of one class, guided by description length (Cohen 1995)."""

import math
from dataclasses import dataclass

import numpy as np

from methylens.models.rules.conditions import Rule, grow_rule, prune_rule
from methylens.models.tree.ranks import RankedFeatures
from methylens.runtime.arrays import BoolArray

MAX_EXCESS_BITS = 64


@dataclass(frozen=True)
class RuleSearch:
    """The search for rules that separate `positive` samples from the others that are `present`.

    `n_conditions` is the number of possible conditions, and `false_positive_fraction` is the
    expected fraction of errors that are false positives.
    """

    ranked: RankedFeatures
    positive: BoolArray
    present: BoolArray
    n_conditions: int
    false_positive_fraction: float
    folds: int
    rng: np.random.Generator

    def find_rules(self, optimisations: int) -> list[Rule]:
        rules = self._extend_rules([])
        for _ in range(optimisations):
            rules = self._prune_rule_set(self._extend_rules(self._revise_rules(rules)))[0]
        return [rule for rule in rules if rule.conditions]

    def _extend_rules(self, rules: list[Rule]) -> list[Rule]:
        """Add rules for uncovered positives, until one is inaccurate or exceeds MAX_EXCESS_BITS."""
        remaining = self._list_uncovered(rules)[-1]
        bits = min_bits = 0.0
        while (remaining & self.positive).any():
            growing, pruning = self._split_samples(remaining)
            rule = self._learn_rule(growing, pruning, self._create_empty_rule(), by_accuracy=False)
            uncovered = remaining & ~rule.coverage
            bits += self._compute_rule_bits(rule) + self._compute_error_bits(uncovered)
            bits -= self._compute_error_bits(remaining)
            min_bits = min(min_bits, bits)
            if bits > min_bits + MAX_EXCESS_BITS or self._is_inaccurate(rule, remaining):
                break
            rules, remaining = [*rules, rule], uncovered
        return rules

    def _revise_rules(self, rules: list[Rule]) -> list[Rule]:
        """Replace each rule by its revision or replacement, if that shortens the description."""
        remaining = self.present
        for index, rule in enumerate(rules):
            if (remaining & self.positive).any() and (remaining & rule.coverage).any():
                growing, pruning = self._split_samples(remaining)
                pruning = pruning & self._list_uncovered(rules[index + 1 :])[-1]
                starts = (rule, self._create_empty_rule())
                alternatives = [
                    self._learn_rule(growing, pruning, start, by_accuracy=True) for start in starts
                ]
                choices = [
                    [*rules[:index], alternative, *rules[index + 1 :]]
                    for alternative in (rule, *alternatives)
                ]
                rules = min(
                    choices,
                    key=lambda choice: self._prune_rule_set(choice, fixed_count=index + 1)[1],
                )
            remaining = remaining & ~rules[index].coverage
        return rules

    def _prune_rule_set(self, rules: list[Rule], fixed_count: int = 0) -> tuple[list[Rule], float]:
        """Drop, last first, the rules that lengthen the description. Returns the rest and bits."""
        *uncovered_masks, remaining = self._list_uncovered(rules)
        retained: list[Rule] = []
        uncovered_by_later, error_bits = self.present, self._compute_error_bits(remaining)
        for rule, uncovered_mask in zip(
            rules[fixed_count:][::-1], uncovered_masks[fixed_count:][::-1], strict=True
        ):
            bits_without_rule = self._compute_error_bits(uncovered_mask & uncovered_by_later)
            bits_with_rule = error_bits + self._compute_rule_bits(rule)
            if bits_without_rule <= bits_with_rule or self._is_inaccurate(rule, uncovered_mask):
                error_bits = bits_without_rule
            else:
                retained.insert(0, rule)
                uncovered_by_later = uncovered_by_later & ~rule.coverage
        retained = rules[:fixed_count] + retained
        return retained, error_bits + sum(map(self._compute_rule_bits, retained))

    def _learn_rule(
        self, growing: BoolArray, pruning: BoolArray, start: Rule, *, by_accuracy: bool
    ) -> Rule:
        grown = grow_rule(self.ranked, self.positive, growing, start)
        return prune_rule(
            self.ranked.values, self.positive, pruning, grown, by_accuracy=by_accuracy
        )

    def _split_samples(self, samples: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Growing and pruning samples: one of `folds` stratified folds is for pruning."""
        members = np.flatnonzero(samples)
        order = np.argsort(self.rng.random(len(members)) - self.positive[members])
        pruning = np.zeros_like(samples)
        pruning[members[order[self.folds - 1 :: self.folds]]] = True
        return samples & ~pruning, pruning

    def _create_empty_rule(self) -> Rule:
        return Rule((), np.ones_like(self.present))

    def _list_uncovered(self, rules: list[Rule]) -> list[BoolArray]:
        """The samples that reach each rule, and last those that pass them all."""
        uncovered_masks = [self.present]
        for rule in rules:
            uncovered_masks.append(uncovered_masks[-1] & ~rule.coverage)
        return uncovered_masks

    def _is_inaccurate(self, rule: Rule, uncovered_mask: BoolArray) -> bool:
        covered = rule.coverage & uncovered_mask
        return 2 * _count_samples(covered & self.positive) <= _count_samples(covered)

    def _compute_rule_bits(self, rule: Rule) -> float:
        """Bits for the rule's length and conditions, halved as conditions are redundant."""
        length = len(rule.conditions)
        if length == 0:
            return 0.0
        length_bits = math.log2(length) + 2 * math.log2(math.log2(length)) if length > 1 else 0.0
        return (length_bits + compute_subset_bits(self.n_conditions, length, length)) / 2

    def _compute_error_bits(self, remaining: BoolArray) -> float:
        """Bits to encode the errors of rules that leave `remaining` uncovered (Quinlan 1995)."""
        uncovered = _count_samples(remaining)
        false_negatives = _count_samples(remaining & self.positive)
        covered = _count_samples(self.present) - uncovered
        false_positives = covered - (_count_samples(self.present & self.positive) - false_negatives)
        expected_false, expected_missed = float(false_positives), float(false_negatives)
        error_count = false_positives + false_negatives
        if covered > uncovered:
            expected_false = self.false_positive_fraction * error_count
        else:
            expected_missed = (1 - self.false_positive_fraction) * error_count
        bits = compute_subset_bits(covered, false_positives, expected_false)
        return bits + compute_subset_bits(uncovered, false_negatives, expected_missed)


def compute_subset_bits(total: int, subset_size: int, expected: float) -> float:
    """Bits to encode `subset_size` of `total` items, given an `expected` subset size."""
    if total == 0:
        return 0.0
    probability = min(max(expected / total, 1e-15), 1 - 1e-15)
    other_count = total - subset_size
    return -subset_size * math.log2(probability) - other_count * math.log2(1 - probability)


def _count_samples(samples: BoolArray) -> int:
    return int(np.count_nonzero(samples))
