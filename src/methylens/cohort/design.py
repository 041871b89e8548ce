"""From a sample sheet to a design matrix whose rows are independent observations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from methylens.cohort.duplicates import find_replicates, merge_identifiers
from methylens.config.design import DesignConfig
from methylens.data.labels import get_labels
from methylens.data.matrix import Matrix
from methylens.preprocess.batch import get_corrected_batches
from methylens.preprocess.covariates import (
    describe_covariate,
    encode_covariates,
    encode_one_hot,
    parse_continuous,
    parse_covariates,
)
from methylens.runtime.arrays import FloatArray, IntArray
from methylens.runtime.errors import InputError, ParameterError, format_examples, parse_choice
from methylens.runtime.provenance import log_event, log_items
from methylens.stats.linear_model import BlockDesign

# Pairing cancels the variance between patients, so it is worth this many unpaired comparisons.
PAIRING_ADVANTAGE = 2
MAX_VARIANCE_INFLATION = 1.15


@dataclass(frozen=True, eq=False)
class StudyDesign:
    """The samples that inform a test, and its linear model.

    A unit is one row of the model: the mean of the samples of one patient in one group.
    """

    sample_indices: IntArray
    """Columns of the matrix, ordered by unit."""
    unit_bounds: IntArray
    """Unit i consists of `sample_indices[unit_bounds[i] : unit_bounds[i + 1]]`."""
    phenotype: pd.Series
    """The group label or the continuous value of each of those samples."""
    levels: tuple[str, ...]
    """The groups: the reference, then one for each tested predictor. Empty if continuous."""
    contrast: tuple[str, str] | None
    covariate_types: dict[str, str]
    """Such as {"age": "continuous", "plate": "6 categories"}."""
    patient_count: int
    model: BlockDesign

    @property
    def is_f_test(self) -> bool:
        return bool(self.levels) and self.contrast is None

    @property
    def unit_count(self) -> int:
        return len(self.unit_bounds) - 1

    @property
    def pair_count(self) -> int:
        """The number of patients that are compared with themselves; 0 in an unpaired design."""
        return self.patient_count if self.patient_count < self.unit_count else 0

    def average_units(self, values: FloatArray) -> FloatArray:
        """Features x units, from features x `sample_indices`. Missing values are skipped."""
        if self.unit_count == values.shape[1]:
            return values
        is_observed, starts = ~np.isnan(values), self.unit_bounds[:-1]
        sums = np.add.reduceat(np.where(is_observed, values, 0), starts, axis=1, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return sums / np.add.reduceat(is_observed, starts, axis=1)

    def add_covariates(self, predictors: FloatArray) -> Self:
        """Return the design with further nuisance `predictors` (units x predictors)."""
        model = self.model
        nuisance, tested = np.split(model.centred, [-model.tested_count])
        columns = np.hstack([nuisance.T, predictors, tested.T])
        extended = BlockDesign.from_predictors(columns, model.block_ids, model.tested_count)
        return replace(self, model=extended)


def build_design(matrix: Matrix, patient_ids: IntArray, config: DesignConfig) -> StudyDesign:
    """Select the samples of `matrix` and build the model, refusing one that is not estimable.

    `patient_ids` has one entry for each sample. Patients that cross the groups are paired, and
    samples of one patient in one group are averaged.
    """
    phenotype, contrast = _parse_phenotype(matrix, config)
    sheet = matrix.samples.loc[phenotype.index]
    covariates = parse_covariates(sheet, config.covariate)
    covariates = covariates.join(get_corrected_batches(matrix))
    columns = matrix.sample_names.get_indexer(phenotype.index)
    samples = pd.DataFrame({"phenotype": phenotype, "patient": patient_ids[columns]})
    _check_variation(phenotype, f"samples with {phenotype.name!r}", matrix.source)
    pairs = {} if config.pair is None else {config.pair: get_labels(sheet, config.pair)}
    for name, column in [*pairs.items(), *covariates.items()]:
        is_missing = column[samples.index].isna()
        log_items("dropped", matrix.source, f"samples without {name!r}", samples.index[is_missing])
        samples = samples[~is_missing]
        _check_variation(samples["phenotype"], f"samples with {name!r}", matrix.source)
    samples = _drop_conflicting_copies(samples, matrix)
    if config.pair is not None:
        pair_ids = pd.factorize(pairs[config.pair][samples.index])[0]
        samples["patient"] = merge_identifiers(samples["patient"].to_numpy(), pair_ids)

    samples, is_paired = _select_informative(samples, config.pair is not None, matrix.source)
    unit_keys = ["patient", "phenotype"] if is_paired else ["patient"]
    samples = samples.sort_index().sort_values(unit_keys, kind="stable")
    samples = samples if is_paired else _limit_replicates(samples, matrix.source)
    phenotype = samples["phenotype"].rename(phenotype.name)
    levels = contrast[::-1] if contrast else _list_levels(phenotype)
    tested = _encode_phenotype(phenotype, levels)
    predictors = np.hstack([encode_covariates(covariates.loc[samples.index]), tested])
    starts = np.flatnonzero(~samples.duplicated(unit_keys))
    bounds = np.append(starts, len(samples))
    model = BlockDesign.from_predictors(
        np.add.reduceat(predictors, starts) / np.diff(bounds)[:, None],
        samples["patient"].to_numpy()[starts] if is_paired else None,
        tested.shape[1],
    )
    indices = matrix.sample_names.get_indexer(samples.index)
    types = {str(name): describe_covariate(column) for name, column in covariates.items()}
    patient_count = samples["patient"].nunique()
    design = StudyDesign(indices, bounds, phenotype, levels, contrast, types, patient_count, model)
    _check_estimable(design)
    log_event("matched", matrix.source, f"samples tested: {describe_sample_counts(design)}")
    return design


def describe_sample_counts(design: StudyDesign) -> str:
    """Such as "80 samples (40 tumour, 40 normal) in 40 pairs"."""
    sample_count, sizes = len(design.phenotype), design.phenotype.value_counts()
    groups = [
        f"{sizes[level]:,} {level if level[0].isalpha() else f'in group {level}'}"
        for level in design.contrast or design.levels
    ]
    text = f"{sample_count:,} samples"
    if groups:
        text += f" ({', '.join(groups[:8])}{', …' * (len(groups) > 8)})"
    if design.pair_count > 1:
        is_two_each = design.unit_count == 2 * design.pair_count
        return f"{text} in {design.pair_count:,} {'pairs' if is_two_each else 'patients, paired'}"
    if design.patient_count == 1:
        return f"{text} of one patient"
    if design.unit_count < sample_count:
        return f"{text} averaged to {design.unit_count:,} patients"
    return text


def _parse_phenotype(
    matrix: Matrix, config: DesignConfig
) -> tuple[pd.Series, tuple[str, str] | None]:
    """The tested column of the included samples, and the contrast as the sheet spells it."""
    if config.group is None:
        values = parse_continuous(matrix.samples, str(config.continuous))
        description = f"samples without {values.name!r}"
        log_items("dropped", matrix.source, description, values.index[values.isna()])
        return values.dropna(), None
    labels = get_labels(matrix.samples, config.group).dropna()
    if config.contrast is None:
        return labels, None
    present = sorted(labels.unique())
    first, second = (
        parse_choice(str(name), present, f"{config.group!r} group") for name in config.contrast
    )
    if first == second:
        raise ParameterError("contrast", f"names {first!r} twice. Give two different groups.")
    is_compared = labels.isin([first, second])
    log_items("dropped", matrix.source, "samples in neither group", labels.index[~is_compared])
    return labels[is_compared], (first, second)


def _check_variation(phenotype: pd.Series, description: str, source: str) -> None:
    if phenotype.empty:
        raise InputError(f"In {source}, there are no {description}. Complete the sample sheet.")
    if phenotype.nunique() < 2:
        raise InputError(
            f"In {source}, the {len(phenotype):,} {description} do not differ in the tested column "
            f"(values: {format_examples(phenotype.unique())}). Correct the sample sheet."
        )


def _find_conflicts(samples: pd.DataFrame, set_ids: IntArray | pd.Series) -> pd.Series:
    """Whether each sample shares its entry of `set_ids` with a sample of another phenotype."""
    return samples["phenotype"].groupby(set_ids).transform("nunique") > 1


def _drop_conflicting_copies(samples: pd.DataFrame, matrix: Matrix) -> pd.DataFrame:
    """One array with two phenotypes is mislabelled, and must not be paired with itself."""
    if samples["patient"].is_unique or not _find_conflicts(samples, samples["patient"]).any():
        return samples
    copy_ids = find_replicates(matrix.values, only_copies=True)
    is_conflict = _find_conflicts(samples, copy_ids[matrix.sample_names.get_indexer(samples.index)])
    description = "copies of one array that differ in the tested column"
    log_items("dropped", matrix.source, description, samples.index[is_conflict])
    if samples["phenotype"][~is_conflict].nunique() < 2:
        raise InputError(
            f"In {matrix.source}, {is_conflict.sum():,} samples are {description} "
            f"({format_examples(samples.index[is_conflict])}), and nothing remains to compare "
            "without them. Check the matrix for repeated columns, and the sample sheet."
        )
    return samples[~is_conflict]


def _list_levels(phenotype: pd.Series) -> tuple[str, ...]:
    return () if phenotype.dtype.kind == "f" else tuple(sorted(phenotype.unique()))


def _encode_phenotype(phenotype: pd.Series, levels: Sequence[str]) -> FloatArray:
    values = phenotype.to_numpy()[:, None]
    return (values == np.array(levels[1:], object) if levels else values).astype(np.float64)


def _select_informative(
    samples: pd.DataFrame, require_pairs: bool, source: str
) -> tuple[pd.DataFrame, bool]:
    """Choose between comparing within patients and between them, and drop the unused samples.

    Both tests are exact whatever a probe's correlation within patients, which a mixture is not.
    """
    if samples["patient"].is_unique:
        return samples, False
    is_crossing = _find_conflicts(samples, samples["patient"])
    if not is_crossing.any():
        return samples, False
    if require_pairs or _is_pairing_informative(samples):
        description = (
            f"the test is paired within {samples['patient'][is_crossing].nunique():,} patients, so "
            "it omits samples without a partner"
        )
        log_items("dropped", source, description, samples.index[~is_crossing])
        return samples[is_crossing], True
    if samples["phenotype"].dtype.kind == "f":
        return samples, False
    # Each crossing patient joins whichever of its groups has the fewest patients so far.
    sizes = Counter(samples[~is_crossing].drop_duplicates("patient")["phenotype"])
    keep_mask = ~is_crossing
    for _, labels in samples["phenotype"][is_crossing].groupby(samples["patient"]):
        smallest = min(sorted(labels), key=sizes.__getitem__)
        sizes[smallest] += 1
        keep_mask[labels.index] = labels == smallest
    description = "samples of a patient who is tested in another group (too few patients to pair)"
    log_items("dropped", source, description, samples.index[~keep_mask])
    return samples[keep_mask], False


def _is_pairing_informative(samples: pd.DataFrame) -> bool:
    """Compare the phenotype's sums of squares within and between patients."""
    units = samples.drop_duplicates().sort_values("patient")
    tested = _encode_phenotype(units["phenotype"], _list_levels(units["phenotype"]))
    paired = BlockDesign.from_predictors(tested, units["patient"].to_numpy(), tested.shape[1])
    unpaired = BlockDesign.from_predictors(tested, None, tested.shape[1])
    paired_fit, total_fit = paired.fit_complete_row(), unpaired.fit_complete_row()
    within_fractions = (total_fit.unscaled_errors / paired_fit.unscaled_errors) ** 2
    is_informative = PAIRING_ADVANTAGE * within_fractions >= 1 - within_fractions
    return bool(is_informative.all() and (paired_fit.df[0] > 0 or within_fractions.min() > 0.99))


def _limit_replicates(samples: pd.DataFrame, source: str) -> pd.DataFrame:
    """Average fewer samples of each patient where unequal replication would inflate the test.

    A mean of many samples can vary less than one sample. If the small group has the fewer
    replicates, the pooled variance understates the variance of the effect.
    """
    _, starts, counts = np.unique(samples["patient"], return_index=True, return_counts=True)
    if counts.min() == counts.max():
        return samples
    phenotype = samples["phenotype"].iloc[starts]
    tested = (
        phenotype.to_numpy()[:, None] if phenotype.dtype.kind == "f" else encode_one_hot(phenotype)
    )
    leverages = (tested - tested.mean(axis=0)) ** 2
    for limit in range(counts.max(), 0, -1):
        variances = 1 / np.minimum(counts, limit)
        pooled = MAX_VARIANCE_INFLATION * variances.mean() * leverages.sum(axis=0)
        if (variances @ leverages <= pooled).all():
            break
    keep_mask = samples.groupby("patient").cumcount() < limit
    description = f"samples beyond {limit} a patient, because replication is unequal between groups"
    log_items("dropped", source, description, samples.index[~keep_mask])
    return samples[keep_mask]


def _check_estimable(design: StudyDesign) -> None:
    name, fit = design.phenotype.name, design.model.fit_complete_row()
    if np.isnan(fit.unscaled_errors).any():
        terms = [*map(repr, design.covariate_types), *["the pairs"] * bool(design.pair_count)]
        raise InputError(
            f"{name!r} is confounded with {', '.join(terms) or 'the patients'} in "
            f"{describe_sample_counts(design)}, so their effects cannot be separated. If a "
            "covariate identifies donors, give it as `patient` instead; if it is a quantity taken "
            "as categories, write NAME:continuous; otherwise remove it."
        )
    if fit.df[0] < 1:
        hint = " For a numeric phenotype, use `continuous`." * design.is_f_test
        if design.patient_count == 1:
            hint = " To compare cultures of one donor or cell line, omit `patient` and `pair`."
        raise InputError(
            f"The design has no residual degrees of freedom: its terms use up all "
            f"{describe_sample_counts(design)}. Give more patients, or fewer covariates.{hint}"
        )
