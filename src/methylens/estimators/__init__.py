"""Classifiers and feature selectors for use in scikit-learn. Samples are in rows."""

from methylens.estimators.filters import (
    CFSSelector,
    GainRatioSelector,
    NonredundantSelector,
    ReliefFSelector,
)
from methylens.estimators.linear import ElasticNetClassifier, LinearSVM
from methylens.estimators.searches import ForwardSelector, IncrementalSelector, MCFSSelector
from methylens.estimators.trees import RandomForest, Ripper

__all__ = [
    "CFSSelector",
    "ElasticNetClassifier",
    "ForwardSelector",
    "GainRatioSelector",
    "IncrementalSelector",
    "LinearSVM",
    "MCFSSelector",
    "NonredundantSelector",
    "RandomForest",
    "ReliefFSelector",
    "Ripper",
]
