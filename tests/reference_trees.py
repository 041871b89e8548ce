"""A reference decision tree, and simulated classification data."""

from dataclasses import dataclass

import numpy as np


def simulate_classes(seed, samples=90, features=8, classes=3, digits=2, shift=1.0):
    """The first third of the features separate the classes. Rounding creates ties."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(samples) % classes)
    x = rng.normal(size=(samples, features))
    informative_count = -(-features // 3)
    x[:, :informative_count] += shift * rng.normal(size=(classes, informative_count))[y]
    return x.round(digits).astype(np.float32), y


def write_arff(path, x, y):
    lines = ["@relation t", *(f"@attribute f{index} numeric" for index in range(x.shape[1]))]
    lines += [f"@attribute class {{{','.join(map(str, np.unique(y)))}}}", "@data"]
    lines += [",".join(map(str, [*row, label])) for row, label in zip(x, y, strict=True)]
    path.write_text("\n".join(lines))
    return path


@dataclass
class Node:
    labels: np.ndarray
    feature: int = -1
    threshold: float = 0.0
    criterion: float = 0.0
    children: tuple = ()

    def find_leaf(self, row):
        if not self.children:
            return self
        return self.children[int(row[self.feature] > self.threshold)].find_leaf(row)


def compute_entropy(labels):
    fractions = np.unique(labels, return_counts=True)[1] / len(labels)
    return -(fractions * np.log2(fractions)).sum()


def grow_reference_tree(x, y, n_classes, min_parent=2, min_leaf=1, gain_ratio=False):
    min_size = max(min_leaf, min(25, len(y) / n_classes / 10)) if gain_ratio else min_leaf
    splits = []
    for feature in range(x.shape[1] if len(y) >= min_parent and len(set(y)) > 1 else 0):
        distinct_values, candidates = np.unique(x[:, feature]), []
        for threshold in distinct_values[:-1] / 2 + distinct_values[1:] / 2:
            left = x[:, feature] <= threshold
            if min_size <= left.sum() <= len(y) - min_size:
                after = left.mean() * compute_entropy(y[left]) + (~left).mean() * compute_entropy(
                    y[~left]
                )
                candidates.append((compute_entropy(y) - after, threshold, left))
        if candidates:
            gain, threshold, left = max(candidates, key=lambda candidate: round(candidate[0], 10))
            gain -= np.log2(len(candidates)) / len(y) if gain_ratio else 0
            if gain > 1e-6:
                criterion = gain / compute_entropy(left) if gain_ratio else gain
                splits.append((criterion, gain, feature, threshold, left))
    if not splits:
        return Node(y)
    if gain_ratio:
        average = np.mean([split[1] for split in splits])
        splits = [split for split in splits if split[1] > average - 1e-3]
    criterion, _, feature, threshold, left = max(splits, key=lambda split: round(split[0], 10))
    children = tuple(
        grow_reference_tree(x[side], y[side], n_classes, min_parent, min_leaf, gain_ratio)
        for side in (left, ~left)
    )
    return Node(y, feature, threshold, criterion, children)
