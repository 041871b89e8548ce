"""Features sorted once, so that trees and rules can order any subset of samples in linear time."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from methylens.runtime.arrays import Array, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel
from methylens.runtime.parallel import split_range

VALUES_PER_CHUNK = 1 << 16
VALUES_PER_CACHE_LINE = 16


class RankedFeatures(NamedTuple):
    """Features x samples: float32 `values` with no NaN, and each one's uint32 rank in its row."""

    values: FloatArray
    ranks: IntArray


def rank_features(x: FloatArray) -> RankedFeatures:
    """Sort each feature of `x` (samples x features). NaN becomes the feature's median."""
    values = np.array(np.transpose(x), np.float32, order="C")
    ranks = np.empty(values.shape, np.uint32)
    for rows in split_range(len(values), 1 + VALUES_PER_CHUNK // values.shape[1]):
        block = values[rows]
        missing_mask = np.isnan(block)
        if missing_mask.any():
            np.copyto(block, _compute_medians(block)[:, None], where=missing_mask)
        keys = _build_sort_keys(block.view(np.int32))
        keys.sort(axis=1)
        _invert_order(keys, ranks[rows])
    return RankedFeatures(values, ranks)


def _compute_medians(values: FloatArray) -> FloatArray:
    """The median of each row's observed values; 0 for a row without any."""
    ordered = np.sort(values, axis=1)
    observed_counts = (~np.isnan(ordered)).sum(1)
    rows = np.arange(len(ordered))
    middle = ordered[rows, (observed_counts - 1) // 2] / 2 + ordered[rows, observed_counts // 2] / 2
    return np.where(observed_counts > 0, middle, np.float32(0))


@kernel
def summarise_features(values: FloatArray, ranks: IntArray) -> tuple[FloatArray, int]:
    """Each ranked feature's median, and the number of distinct values summed over features."""
    n_features, n_samples = values.shape
    medians, ordered = np.empty(n_features, np.float32), np.empty(n_samples, np.float32)
    distinct_count = n_features
    for row in range(n_features):
        for sample in range(n_samples):
            ordered[ranks[row, sample]] = values[row, sample]
        for rank in range(n_samples - 1):
            distinct_count += ordered[rank] != ordered[rank + 1]
        medians[row] = ordered[(n_samples - 1) // 2] / 2 + ordered[n_samples // 2] / 2
    return medians, distinct_count


@kernel
def _build_sort_keys(bits: IntArray) -> IntArray:
    """Order-preserving integers with the sample in their low bits: faster than an argsort."""
    keys = np.empty(bits.shape, np.int64)
    for row in range(len(bits)):
        for sample in range(bits.shape[1]):
            value = np.int64(bits[row, sample])
            keys[row, sample] = (value ^ (value >> 31 & 0x7FFFFFFF)) << 32 | sample
    return keys


@kernel
def _invert_order(keys: IntArray, ranks: IntArray) -> None:
    for row in range(len(keys)):
        for rank in range(keys.shape[1]):
            ranks[row, np.uint32(keys[row, rank])] = rank


@inline_kernel
def order_samples(
    ranks: IntArray,
    feature: int,
    samples: IntArray,
    start: int,
    stop: int,
    bitset: Array,
    ordered: IntArray,
) -> None:
    """Write `samples[start:stop]` to the start of `ordered`, in ascending order of `feature`.

    Each sample sets the bit of its rank, and its position is the number of lower bits that are
    set. Nothing is compared, so no branch is mispredicted. `bitset` is from `allocate_bitset`.
    """
    fill_bitset(ranks, feature, samples, start, stop, bitset)
    for index in range(np.uint64(start), np.uint64(stop)):
        ordered[count_lower_ranks(bitset, ranks[np.uint64(feature), samples[index]])] = samples[
            index
        ]


@inline_kernel
def fill_bitset(
    ranks: IntArray, feature: int, samples: IntArray, start: int, stop: int, bitset: Array
) -> None:
    """Set in `bitset` the ranks that `samples[start:stop]` have in `feature`."""
    for word in range(len(bitset)):
        bitset[word, 0] = 0
    for index in range(np.uint64(start), np.uint64(stop)):
        rank = np.uint64(ranks[np.uint64(feature), samples[index]])
        bitset[rank >> np.uint64(6), 0] |= np.uint64(1) << (rank & np.uint64(63))
    prefix_count = np.uint64(0)
    for word in range(len(bitset)):
        bitset[word, 1] = prefix_count
        prefix_count += _count_bits(bitset[word, 0])


@inline_kernel
def count_lower_ranks(bitset: Array, rank: int) -> int:
    one, word = np.uint64(1), np.uint64(rank) >> np.uint64(6)
    lower = bitset[word, 0] & ((one << (np.uint64(rank) & np.uint64(63))) - one)
    return bitset[word, 1] + _count_bits(lower)


def allocate_bitset(n_samples: int) -> Array:
    """For each 64 ranks: their bits, and the number of set bits in the preceding words."""
    return np.zeros((n_samples // 64 + 1, 2), np.uint64)


@inline_kernel
def prefetch_samples(
    ranked: RankedFeatures, feature: int, samples: IntArray, start: int, stop: int
) -> None:
    """Start to load a feature's entries for `samples[start:stop]`: a random row is not cached."""
    values, ranks = ranked
    offset, line_count = feature * values.shape[1], values.shape[1] // VALUES_PER_CACHE_LINE + 1
    is_sparse = stop - start < line_count
    for step in range(min(stop - start, line_count)):
        index = offset + (
            np.int64(samples[start + step]) if is_sparse else step * VALUES_PER_CACHE_LINE
        )
        _prefetch_item(values, index)
        _prefetch_item(ranks, index)


@intrinsic
def _prefetch_item(typing_context: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        operands = [address, *map(cgutils.int32_t, (0, 3, 1))]  # Read, keep in all caches, data.
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"),
            operands,
        )

    return types.void(array, index), generate_code


@intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@inline_kernel
def compute_midpoint(low: float, high: float) -> float | np.float32:
    """A float32 threshold with `low` at or below it and `high` above it."""
    middle = np.float32(low / 2 + high / 2)
    return middle if middle < high else low
