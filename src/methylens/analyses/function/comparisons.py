"""One model on other versions of the data: controls, regions, strata and expression."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from methylens.analyses.function.config import FunctionConfig
from methylens.analyses.function.dataset import FOLD_COUNT, FunctionDataset, impute_rows
from methylens.analyses.function.evaluation import Evaluation, evaluate_scorer
from methylens.analyses.function.expression import GeneExpression
from methylens.analyses.function.inputs import ProbeInputs
from methylens.analyses.function.scorers import SCORER_BUILDERS
from methylens.analyses.function.strata import Strata
from methylens.preprocess.collapse import ProbeGroups
from methylens.preprocess.collapse_rules import PAPER_REGIONS, CollapseRule
from methylens.runtime.arrays import FloatArray
from methylens.runtime.errors import InputError, ParameterError
from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_event, log_items
from methylens.runtime.seeds import create_rng
from methylens.stats.profiles import View, split_rows

SHUFFLED, CHROMOSOMES, RANDOM = "shuffled gene names", "chromosomes held out", "random probes"
BETA_BINS = 50
LARGE_GENE_COUNT, REDUCED_LANDMARK_COUNT, STRATUM_LANDMARK_COUNT = 5_000, 256, 128
"""Comparisons on more annotated genes use fewer landmarks, which lowers macro-AUC by about 0.001.
Strata are many, and are compared only with each other, so they use fewer still (about 0.01)."""
COLUMNS = ("kind", "name", "genes", "samples", "terms", "auc", "auprc", "auc_naive")


@dataclass
class Comparisons:
    """Collects a row of `COLUMNS` for each variant of `dataset`, and each term's AUC for some."""

    model: str
    dataset: FunctionDataset
    workers: Workers
    rows: list[tuple[object, ...]] = field(default_factory=list)
    term_aucs: dict[str, pd.Series] = field(default_factory=dict)
    densities: dict[str, pd.Series] = field(default_factory=dict)
    """The density of betas in each region."""

    def build_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=list(COLUMNS))

    def add_controls(
        self, evaluation: Evaluation, chromosomes: pd.Series, probes: ProbeInputs | None
    ) -> None:
        dataset = self.dataset
        self._add_variant("control", "as given", dataset, evaluation=evaluation)
        self._add_chromosome_holdout(chromosomes.iloc[: dataset.annotated_count])
        order = create_rng(dataset.seed, "shuffled").permutation(dataset.annotated_count)
        shuffled = replace(dataset, members=dataset.members[:, order])
        self._add_variant("control", SHUFFLED, shuffled, "auc_shuffled")
        if probes is not None:
            # Each gene keeps its probe count, but the probes are drawn from all genes.
            rows = create_rng(dataset.seed, "random probes").permutation(probes.groups.rows)
            variant = self._collapse_probes(probes, replace(probes.groups, rows=rows))
            self._add_variant("control", RANDOM, variant, "auc_random_probes")

    def add_regions(self, probes: ProbeInputs, rules: list[CollapseRule]) -> None:
        groups: dict[CollapseRule, ProbeGroups] = {}
        names = probes.betas.head.feature_names
        for rule in rules:
            variant = None
            if len(pairs := probes.layout.select_pairs(rule)):
                groups[rule] = ProbeGroups.from_pairs(pairs, names, rule.summary)
                variant = self._collapse_probes(probes, groups[rule], str(rule))
            self._add_variant("region", str(rule), variant, f"auc_{rule}")
        for rule, body in groups.items():
            limits = groups.get(rule.replace_region("TSS1500")) or groups.get(
                rule.replace_region("TSS0-1500")
            )
            if limits and rule.region.name in ("body", "transcript"):
                thinned = thin_groups(body, limits, create_rng(self.dataset.seed, "thinned"))
                variant = self._collapse_probes(probes, thinned) if len(thinned.genes) else None
                self._add_variant("region", f"{rule}, thinned to TSS1500's count", variant)

    def add_strata(self, strata: Strata) -> None:
        rows = np.arange(self.dataset.annotated_count)
        for column, groups in strata.items():
            for name, samples in groups.items():
                variant = self.dataset.replace_betas(self.dataset.betas.take(samples, axis=1), rows)
                self._add_variant(f"stratum: {column}", name, variant)

    def add_expression(self, expression: GeneExpression) -> None:
        """The two views share their genes, but need no sample in common."""
        rows = expression.rows[: self.dataset.annotated_count]
        betas = View(self.dataset.betas[np.flatnonzero(rows >= 0)])
        levels = View(impute_rows(expression.matrix.values, rows[rows >= 0]), is_beta=False)
        for name, column, views in (
            ("methylation", "auc_methylation", (betas,)),
            ("expression", "auc_expression", (levels,)),
            ("both", "auc_combined", (betas, levels)),
        ):
            variant = self.dataset.select_genes(rows >= 0, *views)
            self._add_variant("expression", name, variant, column)

    def _add_variant(
        self,
        category: str,
        name: str,
        variant: FunctionDataset | None,
        column: str | None = None,
        evaluation: Evaluation | None = None,
    ) -> None:
        if variant is None:
            log_event("warning", category, f"{name}: not scored, as too few annotated genes remain")
            return
        if self.dataset.annotated_count > LARGE_GENE_COUNT:
            is_stratum = category.startswith("stratum")
            count = STRATUM_LANDMARK_COUNT if is_stratum else REDUCED_LANDMARK_COUNT
            variant = replace(variant, landmark_count=count)
        evaluation = evaluation or evaluate_scorer(
            SCORER_BUILDERS[self.model](variant, self.workers), variant, self.workers
        )
        sizes = (variant.annotated_count, variant.betas.shape[1], len(variant.terms))
        scores = (evaluation.auc.mean(), evaluation.auprc.mean(), _compute_naive_auc(variant))
        self.rows.append((category, name, *sizes, *scores))
        if column is not None:
            self.term_aucs[column] = pd.Series(evaluation.auc, variant.terms)

    def _add_chromosome_holdout(self, chromosomes: pd.Series) -> None:
        is_located = chromosomes.notna().to_numpy()
        groups, names = pd.factorize(chromosomes[is_located], sort=True)
        if len(names) < 2:
            reason = "the genes lie on one" if len(names) else "give `gene_models` or `annotation`"
            log_event("warning", "control", f"chromosomes cannot be held out: {reason}")
            return
        unlocated = self.dataset.genes[np.flatnonzero(~is_located)]
        log_items("dropped", CHROMOSOMES, "genes with no known chromosome", unlocated)
        variant = self.dataset.select_genes(is_located)
        variant = variant and variant.group_folds(groups)
        if variant is not None and len(groups) - np.bincount(variant.folds).max() < FOLD_COUNT:
            variant = None
        self._add_variant("control", CHROMOSOMES, variant, "auc_chromosomes")

    def _collapse_probes(
        self, probes: ProbeInputs, groups: ProbeGroups, density_name: str | None = None
    ) -> FunctionDataset | None:
        values = probes.collapse_groups(groups, self.workers)
        if density_name is not None:
            self.densities[density_name] = _compute_density(values)
        rows = groups.genes.get_indexer(self.dataset.genes[: self.dataset.annotated_count])
        return self.dataset.replace_betas(values, rows)


def select_rules(config: FunctionConfig, probes: ProbeInputs | None) -> list[CollapseRule]:
    """Return the rules that `compare` names; by default, the paper's that can be located."""
    if not config.compare:
        if probes is None or config.quick:
            return []
        defaults = map(probes.rule.replace_region, PAPER_REGIONS)
        return [rule for rule in defaults if probes.layout.find_missing_input(rule) is None]
    if probes is None:
        raise ParameterError("compare", "requires a matrix of probes, and this one holds genes.")
    texts = [config.compare] if isinstance(config.compare, str) else config.compare
    rules = list(dict.fromkeys(map(CollapseRule.from_text, texts)))
    for rule in rules:
        if reason := probes.layout.find_missing_input(rule):
            raise InputError(f"The region {rule} cannot be compared: {reason}.")
    return rules


def thin_groups(groups: ProbeGroups, limits: ProbeGroups, rng: np.random.Generator) -> ProbeGroups:
    """Subsample each gene's probes to at most its count in `limits`, dropping empty genes."""
    maximum = pd.Series(limits.sizes, limits.genes).reindex(groups.genes, fill_value=0).to_numpy()
    gene = np.repeat(np.arange(len(groups.genes)), groups.sizes)
    order = np.lexsort((rng.random(len(gene)), gene))
    keep_mask = np.arange(len(gene)) - groups.offsets[gene] < maximum[gene]
    sizes = np.minimum(groups.sizes, maximum)
    offsets, rows = np.append(0, np.cumsum(sizes[sizes > 0])), groups.rows[order][keep_mask]
    return replace(groups, genes=groups.genes[sizes > 0], offsets=offsets, rows=rows)


def _compute_naive_auc(dataset: FunctionDataset) -> float:
    """`naive` ranks the genes alike for every term, so one ranking gives its macro-AUC."""
    from scipy.stats import rankdata

    ranks = rankdata(dataset.term_counts[: dataset.annotated_count])
    sizes = np.diff(dataset.members.indptr)
    return float(
        np.mean((dataset.members @ ranks / sizes - (sizes + 1) / 2) / (len(ranks) - sizes))
    )


def _compute_density(values: FloatArray) -> pd.Series:
    counts = np.zeros(BETA_BINS)
    for block in (values[rows] for rows in split_rows(values)):
        bins = (block[~np.isnan(block)] * BETA_BINS).astype(np.int32).clip(0, BETA_BINS - 1)
        counts += np.bincount(bins, minlength=BETA_BINS)
    bin_centers = (np.arange(BETA_BINS) + 0.5) / BETA_BINS
    return pd.Series(counts * BETA_BINS / max(counts.sum(), 1), bin_centers)
