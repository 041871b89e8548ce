"""Kernel ridge regression for all terms at once, with targets smoothed over overlapping terms."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from methylens.models.randomized_pca import project_on_components
from methylens.runtime.arrays import BoolArray, FloatArray
from methylens.stats.profiles import View, normalize_rows, split_rows

COMPONENT_COUNT, LANDMARK_COUNT = 128, 800
SHAPE_WEIGHT, GAMMA, L2_PENALTY = 0.5, 0.5, 10.0
_PCA_ITERATIONS = 1
_BETA_LIMIT = 0.001
_QUANTILES = np.array([0.02, 0.25, 0.75, 0.98])


def extract_features(view: View) -> tuple[FloatArray, FloatArray]:
    """Return each gene's normalized profile, and the shape statistics of its distribution."""
    profiles = np.empty(view.values.shape, np.float32)
    sample_count, shapes = view.values.shape[1], []
    ranks = np.round(_QUANTILES * (sample_count - 1)).astype(int)
    for rows in split_rows(profiles):
        raw = values = view.values[rows]
        if view.is_beta:
            values = values.clip(_BETA_LIMIT, 1 - _BETA_LIMIT)
            values = np.log2(values / (1 - values))
        normalized = profiles[rows] = normalize_rows(values)
        squares = normalized * normalized
        low, lower_quartile, upper_quartile, high = np.sort(values, axis=1)[:, ranks].T
        skewness = np.einsum("ij,ij->i", squares, normalized) * sample_count**0.5
        kurtosis = np.einsum("ij,ij->i", squares, squares) * sample_count
        dispersions = [values.std(1), raw.std(1), upper_quartile - lower_quartile + 0.01, kurtosis]
        logs = np.log(np.array(dispersions) + 1e-4)
        shapes.append(np.column_stack([values.mean(1), low, high, np.arcsinh(skewness), *logs]))
    return profiles, np.concatenate(shapes).astype(np.float32)


def fit_term_kernel(
    view_features: Sequence[tuple[FloatArray, FloatArray]],
    members: sparse.csr_array,
    train_mask: BoolArray,
    landmark_count: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Fit on the genes of `train_mask`, which are the columns of `members`.

    Returns every gene's kernel features and every term's weights. Their product is the score.
    """
    points = np.hstack([_embed_genes(*view, train_mask, rng) for view in view_features])
    points *= np.float32(np.sqrt(GAMMA / len(view_features)))
    # Nystrom approximation: the kernel is evaluated against a sample of the training genes.
    landmarks = rng.permutation(np.flatnonzero(train_mask))[:landmark_count]
    features = _compute_gaussian_kernel(points, points[landmarks])
    penalty = L2_PENALTY * features[landmarks].astype(np.float64)
    features -= (train_mask / train_mask.sum()).astype(np.float32) @ features
    training = features[train_mask]
    gram = training.T @ training + penalty
    # Without this jitter, nearly identical landmarks make the matrix numerically singular.
    gram[np.diag_indices_from(gram)] += 1e-5 * np.trace(gram) / len(gram)
    inverse = np.linalg.inv(gram).astype(np.float32)
    return features, _multiply_targets(members, training) @ inverse


def _embed_genes(
    profiles: FloatArray, shapes: FloatArray, train_mask: BoolArray, rng: np.random.Generator
) -> FloatArray:
    scores = project_on_components(profiles, train_mask, COMPONENT_COUNT, _PCA_ITERATIONS, rng)
    # Partial whitening keeps the leading components from dominating the distance.
    deviations = np.sqrt((train_mask / train_mask.sum()).astype(np.float32) @ scores**2)
    weights = 1 / np.sqrt(deviations + 1e-6)
    scores *= weights / (np.linalg.norm(deviations * weights) or 1)
    shapes = (shapes - shapes[train_mask].mean(0)) / (shapes[train_mask].std(0) + 1e-3)
    shapes /= np.sqrt(shapes[train_mask].var(0).sum()) or 1
    return np.hstack([scores, SHAPE_WEIGHT * shapes])


def _compute_gaussian_kernel(points: FloatArray, landmarks: FloatArray) -> FloatArray:
    # Two more columns make one matrix product give 2 p.l - |p|^2 - |l|^2.
    left = np.column_stack([points, -(points**2).sum(1), np.ones(len(points), np.float32)])
    right = np.column_stack(
        [2 * landmarks, np.ones(len(landmarks), np.float32), -(landmarks**2).sum(1)]
    )
    exponents = left @ right.T
    return np.exp(np.clip(exponents, -30, 0, out=exponents), out=exponents)


def _multiply_targets(members: sparse.csr_array, features: FloatArray) -> FloatArray:
    """Return each term's regression target times `features`.

    The target is a walk from term to gene to term to gene. Members of overlapping terms get partial
    weight, and an overlap is divided by the shared gene's number of terms.
    """
    sizes, degrees = (members.sum(axis=axis).clip(1)[:, None] for axis in (1, 0))
    scaled = members.multiply(sizes**-0.5).tocsr()
    return scaled @ (scaled.T.tocsr() @ (scaled @ features) / degrees)
