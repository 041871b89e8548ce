"""The methods by name: how each selects probes, and which classifier scores them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from methylens.annotation.probes import ProbeAnnotation
from methylens.config.types import Names
from methylens.runtime.errors import InputError, parse_choices
from methylens.runtime.provenance import log_event
from methylens.selection.forward.registry import NEIGHBOR_COUNTS

EVERY = "every"
DEFAULT_METHODS = {"nested": "linear", "paper": "sfs-1nn"}
UNSUPERVISED_SELECTORS = ("all", "upstream-island", "tss", "top-sd")
UNSUPERVISED_CLASSIFIERS = ("1nn", "svm", "tree", "bayes")


@dataclass(frozen=True)
class Method:
    """`cost` is its approximate run time relative to `linear`, for sizing blocks of work."""

    name: str
    selector: str
    classifier: str
    description: str
    cost: int = 2

    @property
    def is_unsupervised(self) -> bool:
        return self.selector in UNSUPERVISED_SELECTORS


_CLASSIFIERS = {
    "1nn": "the nearest neighbour",
    "3nn": "3 nearest neighbours",
    "5nn": "5 nearest neighbours",
    "svm": "a linear SVM",
    "tree": "a decision tree",
    "bayes": "kernel-density naive Bayes",
}
_UNSUPERVISED = {
    "all": "all of the gene's probes",
    "upstream-island": "the probes in upstream CpG islands",
    "tss": "the probes within 2,500 bp of a transcription start",
    "top-sd": "the most variable probe",
}


def _define_methods() -> list[Method]:
    methods = [Method("linear", "linear", "linear", "forward selection by ridge regression", 1)]
    for name, text in _CLASSIFIERS.items():
        cost = 2 if name.endswith("nn") else 30
        methods.append(
            Method(f"sfs-{name}", f"sfs-{name}", name, f"forward selection with {text}", cost)
        )
    text = "recursive feature elimination with a Gaussian SVM"
    methods.append(Method("svm-rfe", "svm-rfe", "gaussian-svm", text, 30))
    for prefix, suffix, text, cost in (
        ("ga", "nn", "a genetic algorithm", 100),
        ("relieff", "", "ReliefF", 3),
    ):
        for k in NEIGHBOR_COUNTS:
            name, description = f"{prefix}-{k}{suffix}", f"{text} with {_CLASSIFIERS[f'{k}nn']}"
            methods.append(Method(name, name, f"{k}nn", description, cost))
    for name, classifier, text in (
        ("random", "1nn", "random probes with the nearest neighbour"),
        ("top-two", "1nn", "the two most correlated probes with the nearest neighbour"),
        ("anticorrelated", "linear", "the most negatively correlated probe with a threshold"),
    ):
        methods.append(Method(name, name, classifier, text))
    for selector, text in _UNSUPERVISED.items():
        for name in UNSUPERVISED_CLASSIFIERS:
            description = f"{text} with {_CLASSIFIERS[name]}"
            methods.append(Method(f"{selector}-{name}", selector, name, description))
    return methods


METHODS = {method.name: method for method in _define_methods()}
METHOD_CHOICES = (EVERY, *METHODS, *UNSUPERVISED_SELECTORS)
"""An unsupervised selector without a classifier stands for all four."""


def parse_methods(names: Names | None, protocol: str) -> list[str]:
    return parse_choices(names, METHOD_CHOICES, "method") or [DEFAULT_METHODS[protocol]]


def resolve_methods(names: Sequence[str], annotation: ProbeAnnotation) -> list[Method]:
    """Expand `names` to methods. Only `every` skips those that the annotation cannot support."""
    unavailable = _find_unavailable_selectors(annotation)
    methods: list[Method] = []
    for name in names:
        matches = [m for m in METHODS.values() if name in (EVERY, m.name, m.selector)]
        if name != EVERY and matches[0].selector in unavailable:
            raise InputError(
                f"The method {name} needs {unavailable[matches[0].selector]}, or leave it out."
            )
        methods += [method for method in matches if method.selector not in unavailable]
    if EVERY in names:
        for selector, requirement in unavailable.items():
            message = f"The {selector} methods are left out. They need {requirement}."
            log_event("warning", annotation.source, message)
            # Events are printed when the run ends, which may be many minutes away.
            logging.getLogger("methylens").warning(message)
    return list(dict.fromkeys(methods))


def _find_unavailable_selectors(annotation: ProbeAnnotation) -> dict[str, str]:
    unavailable = {}
    if not (annotation.has_islands and annotation.has_regions):
        unavailable["upstream-island"] = (
            f"each probe's gene region and CpG island relation, which {annotation.source} does "
            "not give. Give Illumina's manifest as `annotation`"
        )
    if not annotation.has_tss:
        hint = "" if annotation.has_positions else "a manifest with positions, and "
        unavailable["tss"] = (
            f"each probe's distance to a transcription start, which {annotation.source} does not "
            f"give. Give {hint}`gene_models` on the same genome build"
        )
    return unavailable
