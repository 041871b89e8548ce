"""One method on one gene, under the nested protocol and under the paper's."""

import numpy as np

from methylens.analyses.probes.gene import GeneData, TrainingSet
from methylens.analyses.probes.methods import Method
from methylens.analyses.probes.selectors import AS_PUBLISHED, SELECTORS, run_selector
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.selection.forward.linear import cross_predict_linear
from methylens.selection.forward.registry import CROSS_PREDICTORS


class MethodEvaluator:
    """A method's selections and predictions on a gene."""

    def __init__(self, method: Method, gene: GeneData) -> None:
        self._method, self._gene = method, gene
        if method.selector == "linear":
            data = (gene.betas, gene.log_fold_changes, gene.labels, gene.folds)
            self._linear_predictions, self._linear_orders = cross_predict_linear(*data, True, True)

    def is_applicable(self) -> bool:
        """False if the annotation leaves an unsupervised method no probe of this gene."""
        return not self._method.is_unsupervised or len(self.select_final("nested")) > 0

    def select_final(self, protocol: str) -> IntArray:
        """Return the probes selected on all samples."""
        selector, gene = self._method.selector, self._gene
        if selector == "linear":
            order = self._linear_orders[-1]
            return order[order >= 0]
        if protocol == "paper" and selector + AS_PUBLISHED in SELECTORS:
            selector += AS_PUBLISHED
        return run_selector(selector, gene, gene.training_sets[-1])

    def compute_stability(self) -> FloatArray:
        """Return the fraction of outer folds that selected each probe."""
        selector, gene = self._method.selector, self._gene
        if selector == "linear":
            orders = self._linear_orders[:-1]
            selected, fold_count = orders[orders >= 0], len(orders)
        else:
            selections = [run_selector(selector, gene, each) for each in gene.training_sets[:-1]]
            selected, fold_count = np.concatenate(selections), len(selections)
        return np.bincount(selected, minlength=len(gene.betas)) / fold_count

    def compute_confusion(self, protocol: str) -> IntArray:
        """Return the 2 x 2 confusion matrix of the labelled samples."""
        selector, gene = self._method.selector, self._gene
        if protocol == "paper":
            predictions = self._predict_fold(None, self.select_final(protocol))
        elif selector == "linear":
            predictions = self._linear_predictions[gene.is_labeled]
        else:
            # Each sample is predicted in one fold, and is -1 in the others.
            predictions = np.maximum.reduce(
                [
                    self._predict_fold(training, run_selector(selector, gene, training))
                    for training in gene.training_sets[:-1]
                ]
            )
        return np.bincount(2 * gene.y + predictions, minlength=4).reshape(2, 2)

    def _predict_fold(self, training: TrainingSet | None, selected: IntArray) -> IntArray:
        """Predict the fold that `training` omits or, with None, each patient from all others."""
        gene, classifier = self._gene, self._method.classifier
        if classifier == "linear":
            folds = gene.patient_folds if training is None else (gene.folds == training.fold) - 1
            data = (gene.betas[selected], gene.log_fold_changes, gene.labels, folds)
            return cross_predict_linear(*data, False, False)[0][gene.is_labeled]
        folds = gene.patient_folds[gene.is_labeled] if training is None else training.test_folds
        x = (training or gene.training_sets[-1]).imputed_betas.take(selected, axis=0)
        return CROSS_PREDICTORS[classifier](x, gene.y, folds)
