"""The default method on a block of genes in one kernel, so that threads do not wait for the GIL."""

import numpy as np

from methylens.analyses.probes.gene import assign_outer_folds
from methylens.runtime.arrays import BoolArray, FloatArray, IntArray
from methylens.runtime.jit import kernel
from methylens.selection.forward.linear import cross_predict_linear
from methylens.stats.correlation import correlate_rows


@kernel
def score_linear_genes(
    gene_mask: BoolArray,
    betas: FloatArray,
    offsets: IntArray,
    targets: FloatArray,
    labels: IntArray,
    patient_ids: IntArray,
    seeds: IntArray,
    ranks: IntArray,
    stability: FloatArray,
    correlation: FloatArray,
) -> IntArray:
    """Return the nested confusion matrices of `linear`, as `MethodEvaluator` computes them.

    Gene g has the rows `offsets[g]` to `offsets[g + 1]` of `betas`, and uses the samples whose
    target is not NaN. The last three arguments are outputs with an element per row of `betas`, or
    are empty if the selections are not needed.
    """
    samples = np.empty(len(patient_ids) + 1, np.uint64)
    counts = np.zeros((len(gene_mask), 2, 2), np.int32)
    # A literal argument would compile the callee a second time.
    select = len(gene_mask) > 0
    for gene in range(len(gene_mask)):
        if not gene_mask[gene]:
            continue
        size, start, stop = 0, offsets[gene], offsets[gene + 1]
        for sample in range(len(patient_ids)):
            samples[size] = sample
            size += not np.isnan(targets[gene, sample])
        x, target = np.empty((stop - start, size), np.float32), np.empty(size, np.float32)
        y, groups = np.empty(size, np.int64), np.empty(size, np.int64)
        for index in range(size):
            target[index], y[index] = targets[gene, samples[index]], labels[gene, samples[index]]
            groups[index] = patient_ids[samples[index]]
        for probe in range(len(x)):
            for index in range(size):
                x[probe, index] = betas[np.uint64(start + probe), samples[index]]
        folds = assign_outer_folds(y, groups, seeds[gene])
        predictions, orders = cross_predict_linear(x, target, y, folds, select, len(ranks) > 0)
        for index in range(size):
            if y[index] >= 0:
                counts[gene, y[index], predictions[index]] += 1
        if len(ranks):
            correlations = correlate_rows(x, target, np.ones(size, np.bool_))
            for rank in range(orders.shape[1]):
                if orders[-1, rank] >= 0:
                    ranks[start + orders[-1, rank]] = rank + 1
                for fold in range(len(orders) - 1):
                    if orders[fold, rank] >= 0:
                        stability[start + orders[fold, rank]] += 1
            for probe in range(len(x)):
                stability[start + probe] /= len(orders) - 1
                correlation[start + probe] = correlations[probe]
    return counts
