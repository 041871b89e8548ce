"""One least-squares fit per row of a matrix, each on the samples observed in that row."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.jit import kernel, vector_kernel

# A predictor is aliased if the preceding ones leave less than this fraction of its variance.
ALIASING_TOLERANCE = 1e-10


@dataclass(frozen=True)
class BlockDesign:
    """A design matrix with one intercept per block of adjacent samples.

    Subtracting block means replaces one indicator column per block, so a paired design costs no
    more than an unpaired one.
    """

    centred: FloatArray
    """Predictors x samples, minus their block means."""
    bounds: IntArray
    tested_count: int
    """The last `tested_count` predictors are tested; the others are nuisance terms."""

    @classmethod
    def from_predictors(
        cls, predictors: FloatArray, block_ids: IntArray | None = None, tested_count: int = 0
    ) -> Self:
        """`predictors` is samples x predictors, without an intercept. `block_ids` is sorted."""
        starts = np.zeros(1, np.int64) if block_ids is None else np.unique(block_ids, True)[1]
        bounds = np.append(starts, len(predictors))
        predictors, sizes = np.asarray(predictors, np.float64), np.diff(bounds)
        means = np.repeat(np.add.reduceat(predictors, starts) / sizes[:, None], sizes, axis=0)
        centred = predictors - means
        # Rounding error must not give variance to a predictor that is constant within blocks.
        centred[:, np.abs(centred).max(0) <= 1e-12 * np.abs(predictors).max(0)] = 0
        return cls(np.ascontiguousarray(centred.T), bounds, tested_count)

    @property
    def block_ids(self) -> IntArray:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    @property
    def null_design(self) -> BlockDesign:
        """The design without its tested predictors."""
        nuisance_count = len(self.centred) - self.tested_count
        return BlockDesign(self.centred[:nuisance_count], self.bounds, 0)

    def fit_complete_row(self) -> LinearFit:
        """The fit of a row without missing values: its `df` and NaN pattern show the rank."""
        return fit_rows(np.zeros((1, self.centred.shape[1])), self)


class LinearFit(NamedTuple):
    """Each field has one entry per row. The coefficient of an aliased predictor is NaN."""

    coefficients: FloatArray
    unscaled_errors: FloatArray
    """Standard errors of the tested coefficients at residual variance 1; NaN if one is aliased."""
    tested_squares: FloatArray
    """The sum of squares that the tested predictors add to the null model."""
    variance: FloatArray
    """Residual variance; NaN where `df` is 0."""
    df: FloatArray
    mean: FloatArray


def fit_rows(values: FloatArray, design: BlockDesign) -> LinearFit:
    """Regress each row of `values` (features x samples, NaN for missing) on `design`."""
    values = np.require(values, np.float64, ["C", "W"])
    gram = design.centred @ design.centred.T
    fit = LinearFit(
        np.empty((len(values), len(gram))),
        np.empty((len(values), design.tested_count)),
        *np.empty((4, len(values))),
    )
    _fit_rows(values, design.centred, design.bounds, gram, *fit)
    return fit


def compute_residuals(values: FloatArray, design: BlockDesign) -> FloatArray:
    """The residuals of `fit_rows`, with 0 for a missing value."""
    coefficients = np.nan_to_num(fit_rows(values, design).coefficients)
    residuals = np.ascontiguousarray(values - coefficients @ design.centred)
    _centre_rows(residuals, design.bounds)
    return residuals


@vector_kernel
def _centre_rows(values: FloatArray, bounds: IntArray) -> None:
    centred = np.empty(values.shape[1])
    for row in range(len(values)):
        _centre_blocks(values, row, bounds, centred)
        for sample in range(len(centred)):
            values[row, sample] = centred[sample]


@vector_kernel
def _centre_blocks(
    values: FloatArray, row: int, bounds: IntArray, centred: FloatArray
) -> tuple[int, int, float, float]:
    """Subtract block means from a row, writing 0 for missing values.

    Returns the numbers of observed samples and blocks, the sum, and the centred sum of squares.
    """
    observed_count, block_count, total, squares = 0, 0, 0.0, 0.0
    for block in range(len(bounds) - 1):
        samples = range(np.uint64(bounds[block]), np.uint64(bounds[block + 1]))
        count, subtotal = 0, 0.0
        for sample in samples:
            count += not np.isnan(values[row, sample])
            subtotal += 0.0 if np.isnan(values[row, sample]) else values[row, sample]
        mean = subtotal / count
        for sample in samples:
            centred[sample] = 0.0 if np.isnan(values[row, sample]) else values[row, sample] - mean
            squares += centred[sample] ** 2
        observed_count += count
        block_count += count > 0
        total += subtotal
    return observed_count, block_count, total, squares


@vector_kernel
def _fit_rows(
    values: FloatArray,
    predictors: FloatArray,
    bounds: IntArray,
    gram: FloatArray,
    coefficients: FloatArray,
    unscaled_errors: FloatArray,
    tested_squares: FloatArray,
    variance: FloatArray,
    df: FloatArray,
    mean: FloatArray,
) -> None:
    predictor_count, sample_count = predictors.shape
    first_tested = predictor_count - unscaled_errors.shape[1]
    complete_factor, partial_factor = gram.copy(), gram.copy()
    _factorise_gram(complete_factor, gram)
    response, buffer = np.empty(sample_count), np.empty(predictor_count)
    for row in range(len(values)):
        observed_count, rank, total, squares = _centre_blocks(values, row, bounds, response)
        factor = complete_factor
        if observed_count < sample_count:
            factor = partial_factor
            _downdate_gram(values[row], predictors, bounds, gram, factor, buffer)
            _factorise_gram(factor, gram)

        tested_squares[row] = 0.0
        for column in range(predictor_count):
            effect = 0.0
            if factor[column, column] > 0:
                for sample in range(sample_count):
                    effect += predictors[column, sample] * response[sample]
                for other in range(column):
                    effect -= factor[column, other] * coefficients[row, other]
                effect /= factor[column, column]
                rank += 1
            coefficients[row, column] = effect
            squares -= effect**2
            tested_squares[row] += effect**2 if column >= first_tested else 0.0
        for column in range(predictor_count - 1, -1, -1):
            pivot = factor[column, column]
            coefficients[row, column] /= pivot if pivot > 0 else np.nan
            for other in range(column if pivot > 0 else 0):
                coefficients[row, other] -= factor[column, other] * coefficients[row, column]

        # A coefficient's variance is the squared norm of its column of the inverse factor.
        for column in range(first_tested, predictor_count):
            norm = 0.0
            for lower in range(column, predictor_count):
                entry = 1.0 if lower == column else 0.0
                for other in range(column, lower):
                    entry -= factor[lower, other] * buffer[other]
                buffer[lower] = entry / factor[lower, lower] if factor[lower, lower] > 0 else np.nan
                norm += buffer[lower] ** 2
            unscaled_errors[row, column - first_tested] = np.sqrt(norm)
        df[row] = observed_count - rank
        variance[row] = max(squares, 0.0) / df[row] if df[row] > 0 else np.nan
        mean[row] = total / observed_count


@kernel
def _downdate_gram(
    response: FloatArray,
    predictors: FloatArray,
    bounds: IntArray,
    gram: FloatArray,
    downdated: FloatArray,
    missing_sums: FloatArray,
) -> None:
    """Remove the samples missing in `response` from `gram`, and re-centre their blocks."""
    predictor_count = len(gram)
    for column in range(predictor_count):
        missing_sums[column] = 0.0
        for other in range(column + 1):
            downdated[column, other] = gram[column, other]
    for block in range(len(bounds) - 1):
        count = size = bounds[block + 1] - bounds[block]
        for sample in range(bounds[block], bounds[block + 1]):
            if np.isnan(response[sample]):
                count -= 1
                for column in range(predictor_count):
                    value = predictors[column, sample]
                    missing_sums[column] += value
                    for other in range(column + 1):
                        downdated[column, other] -= value * predictors[other, sample]
        if count < size:
            for column in range(predictor_count - 1, -1, -1):
                for other in range(column + 1 if count else 0):
                    downdated[column, other] -= missing_sums[column] * missing_sums[other] / count
                missing_sums[column] = 0.0


@kernel
def _factorise_gram(matrix: FloatArray, gram: FloatArray) -> None:
    """Cholesky factorisation in place (lower triangle). An aliased column is set to zero."""
    for column in range(len(matrix)):
        for other in range(column + 1):
            remainder = matrix[column, other]
            for earlier in range(other):
                remainder -= matrix[column, earlier] * matrix[other, earlier]
            if other == column:
                is_aliased = remainder <= ALIASING_TOLERANCE * gram[column, column]
                matrix[column, column] = 0.0 if is_aliased else np.sqrt(remainder)
            else:
                pivot = matrix[other, other]
                matrix[column, other] = remainder / pivot if pivot else 0.0
