"""Null versions of a design's tested predictors, for permutation tests with nuisance terms."""

import numpy as np

from methylens.runtime.arrays import FloatArray
from methylens.stats.linear_model import BlockDesign, compute_residuals


def draw_null_directions(design: BlockDesign, count: int, rng: np.random.Generator) -> FloatArray:
    """Orthonormal bases (1 + `count`) x tested x samples: the observed one, then the null ones.

    The tested predictors are adjusted for the nuisance terms, permuted within blocks, and adjusted
    again. Projecting a null model's residuals on a basis gives the sum of squares that those
    predictors explain. A small design has fewer than `count` distinct permutations; random
    rotations (Langsrud 2005) make up the rest.
    """
    null_design, sample_count = design.null_design, design.centred.shape[1]
    observed = _orthonormalise_bases(design.centred[None, -design.tested_count :], null_design)
    orders = np.argsort(design.block_ids + rng.random((count, sample_count)), axis=1)
    permuted = _orthonormalise_bases(observed[0][:, orders].transpose(1, 0, 2), null_design)
    bases = np.concatenate([observed, permuted])
    # Bases of one subspace give the same test, and the same projection of any vector.
    fingerprints = ((bases @ rng.normal(size=sample_count)) ** 2).sum(axis=1)
    bases = bases[np.sort(np.unique(fingerprints.round(10), return_index=True)[1])]
    rotations = rng.normal(size=(1 + count - len(bases), *observed.shape[1:]))
    return np.concatenate([bases, _orthonormalise_bases(rotations, null_design)])


def _orthonormalise_bases(bases: FloatArray, null_design: BlockDesign) -> FloatArray:
    """Adjust each basis for the null design and orthonormalise it, dropping singular ones."""
    norms = np.linalg.norm(bases, axis=2)
    adjusted = compute_residuals(bases.reshape(-1, bases.shape[2]), null_design)
    q, r = np.linalg.qr(adjusted.reshape(bases.shape).transpose(0, 2, 1))
    is_regular = (np.abs(np.diagonal(r, axis1=1, axis2=2)) > 1e-8 * norms).all(axis=1)
    return q[is_regular].transpose(0, 2, 1)
