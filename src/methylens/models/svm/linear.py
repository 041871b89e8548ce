"""Multiclass linear SVM with Weka's defaults: C = 1 on min-max scaled features."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from methylens.models.linear.model import LinearModel
from methylens.models.scaling import fit_range_scaler
from methylens.models.svm.smo import TOLERANCE, solve_svm
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel

COST = 1.0


class _BinaryProblems(NamedTuple):
    """Problem `i` has the samples `rows[offsets[i]:offsets[i + 1]]`, with those signs and duals."""

    offsets: IntArray
    rows: IntArray
    signs: FloatArray
    duals: FloatArray
    intercepts: FloatArray


class PairwiseLinearModel(LinearModel):
    """One-vs-one: a decision value for each pair of classes, positive for the earlier class."""

    def predict_scores(self, x: FloatArray) -> FloatArray:
        return compute_class_margins(self.compute_decision_values(x))


def fit_linear_svm(
    x: FloatArray,
    y: IntArray,
    class_count: int,
    *,
    against_rest: bool = False,
    cost: float = COST,
    tolerance: float = TOLERANCE,
) -> LinearModel:
    """Fit one binary SVM for each pair of classes or, with `against_rest`, for each class."""
    scaler = fit_range_scaler(x)
    scaled = np.ascontiguousarray(scaler.transform(x), np.float64)
    problems = _create_problems(y, class_count, against_rest)
    _solve_problems(scaled @ scaled.T, problems, float(cost), float(tolerance))
    model_type = LinearModel if against_rest else PairwiseLinearModel
    return model_type.from_scaled(_combine_rows(problems, scaled, 0).T, problems.intercepts, scaler)


def score_svm_path(
    x: FloatArray,
    y: IntArray,
    x_test: FloatArray,
    sizes: Sequence[int],
    class_count: int,
    *,
    against_rest: bool = False,
) -> Iterator[FloatArray]:
    """Yield the class scores of `x_test` from an SVM on the first columns, for each of `sizes`.

    The Gram matrix is updated with the new columns, and each fit is warm-started from the last.
    """
    scaler = fit_range_scaler(x)
    scaled = np.concatenate([scaler.transform(x).T, scaler.transform(x_test).T], axis=1)
    problems = _create_problems(y, class_count, against_rest)
    gram = np.zeros((len(x), len(x) + len(x_test)))
    for start, stop in pairwise([0, *sizes]):
        gram += scaled[start:stop, : len(x)].T @ scaled[start:stop]
        _solve_problems(gram, problems, COST, TOLERANCE)
        decisions = _combine_rows(problems, gram, len(x)).T + problems.intercepts
        yield decisions if against_rest else compute_class_margins(decisions)


def compute_class_margins(decisions: FloatArray) -> FloatArray:
    """Return each class's minimum decision value against another, from samples x pairs.

    A class that wins all of its pairs, and so the vote, has the only positive margin.
    """
    class_count = math.isqrt(2 * decisions.shape[1]) + 1
    margins, start = np.full((class_count, len(decisions)), np.inf, np.float32), 0
    for label in range(class_count - 1):
        against_later = decisions.T[start : start + class_count - 1 - label]
        np.minimum(margins[label], against_later.min(0), out=margins[label])
        np.minimum(margins[label + 1 :], -against_later, out=margins[label + 1 :])
        start += len(against_later)
    return margins.T


def _create_problems(y: IntArray, class_count: int, against_rest: bool) -> _BinaryProblems:
    one_hot = (y == np.arange(class_count)[:, None]).astype(np.int8)
    first, second = np.triu_indices(class_count, 1)
    signs = 2 * one_hot - 1 if against_rest else one_hot[first] - one_hot[second]
    problem_indices, rows = np.nonzero(signs)
    return _BinaryProblems(
        offsets=np.searchsorted(problem_indices, np.arange(len(signs) + 1)),
        rows=rows.copy(),
        signs=signs[problem_indices, rows].astype(np.float64),
        duals=np.zeros(len(rows)),
        intercepts=np.zeros(len(signs)),
    )


@kernel
def _solve_problems(
    gram: FloatArray, problems: _BinaryProblems, cost: float, tolerance: float
) -> None:
    offsets, rows, signs, duals, intercepts = problems
    costs = np.full(len(gram), cost)
    for problem in range(len(intercepts)):
        start, stop = offsets[problem], offsets[problem + 1]
        intercepts[problem] = solve_svm(
            gram,
            rows[start:stop],
            signs[start:stop],
            costs[: stop - start],
            duals[start:stop],
            tolerance,
        )


@kernel
def _combine_rows(problems: _BinaryProblems, matrix: FloatArray, first_column: int) -> FloatArray:
    """Sum the rows of `matrix[:, first_column:]` for each problem, weighted by its duals."""
    sums = np.zeros((len(problems.intercepts), matrix.shape[1] - first_column))
    for problem in range(len(sums)):
        total = sums[problem]
        for entry in range(problems.offsets[problem], problems.offsets[problem + 1]):
            dual, row = problems.duals[entry], matrix[problems.rows[entry]][first_column:]
            if dual != 0:
                for column in range(len(total)):
                    total[column] += dual * row[column]
    return sums
