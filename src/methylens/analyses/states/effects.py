"""The effect of each aberrant state on expression, by the locus test of `probes`."""

import numpy as np
import pandas as pd

from methylens.analyses.states.calls import HYPER, HYPO, MISSING_STATE, STATE_NAMES
from methylens.analyses.states.dataset import StatesDataset
from methylens.cohort.locus import build_locus_model
from methylens.models.association.adjustment import Adjustment
from methylens.models.association.scan import build_locus_design, run_locus_test
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray, SharedRows
from methylens.runtime.parallel import Workers, split_range
from methylens.runtime.provenance import log_event

MIN_PATIENTS_PER_STATE = 3
"""A state is tested if this many patients have it, and this many do not."""
VALUES_PER_BLOCK = 1_000_000

_COLUMNS = {
    "link": int,
    "state": object,
    "expression_log_fc": float,
    "partial_correlation": float,
    "p": float,
    "gene_p": float,
}


def estimate_state_effects(
    dataset: StatesDataset, states: Array, workers: Workers
) -> tuple[pd.DataFrame, str | None]:
    """Test the indicator of each aberrant state against the expression of its feature's genes.

    Parameters
    ----------
    dataset
        The cohort and the links between features and genes.
    states
        Features x `dataset.columns`.
    workers
        Where the blocks run.

    Returns
    -------
    tests : pandas.DataFrame
        One row per tested state and gene: link (a row of `dataset.links`), state,
        expression_log_fc, partial_correlation, p, and on each gene's strongest test, gene_p.
    null : str or None
        distant or parametric; None if nothing was tested.
    """
    cohort, links = dataset.paired, dataset.links
    no_tests = pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS), None
    if cohort is None or cohort.expression is None:
        return no_tests
    called_samples = dataset.betas.sample_names[dataset.columns]
    states = states.take(called_samples.get_indexer(cohort.betas.sample_names), axis=1)
    rows, state_codes = _list_testable_states(states, cohort.patient_ids)
    tests = pd.DataFrame({"row": rows, "indicator": np.arange(len(rows))}).merge(
        links.loc[links["expression_row"] >= 0, ["row", "expression_row"]].reset_index(names="link")
    )
    if tests.empty:
        message = f"not tested: no state is present and absent in {MIN_PATIENTS_PER_STATE} patients"
        log_event("warning", cohort.expression.source, message)
        return no_tests

    genes, indicator_rows = tests["expression_row"].to_numpy(), tests["indicator"].to_numpy()
    model = build_locus_model(cohort, dataset.covariates, genes, tests["row"].to_numpy())
    indicators = (states[rows] == state_codes[:, None]).astype(np.float32)
    indicators[states[rows] == MISSING_STATE] = np.nan
    is_null = np.isin(rows, model.null_candidates) & model.design.has_distant_null
    design = build_locus_design(
        genes, indicator_rows, model.coordinates[rows], np.flatnonzero(is_null)
    )
    if model.design.has_distant_null and not design.has_distant_null:
        message = "too few states for a null of distant features, so p is parametric"
        log_event("warning", cohort.betas.source, message)
    expression, adjustment = cohort.expression.values, model.adjustment
    statistics = run_locus_test(design, indicators, expression, adjustment, workers)

    shared = {"indicators": SharedRows(indicators), "expression": SharedRows(expression)}
    blocks = [
        (indicator_rows[block], genes[block])
        for block in split_range(len(tests), max(1, VALUES_PER_BLOCK // states.shape[1]))
    ]
    slopes = workers.map(
        _fit_slopes, blocks, label="Estimating effects", shared=shared | {"adjustment": adjustment}
    )
    is_lead = statistics.lead_links[genes] == np.arange(len(tests))
    tests = tests.assign(
        state=pd.Series(state_codes[indicator_rows]).map(STATE_NAMES),
        expression_log_fc=np.concatenate(slopes),
        partial_correlation=statistics.correlations,
        p=statistics.pair_p,
        gene_p=np.where(is_lead, statistics.gene_p[genes], np.nan),
    )
    null_name = "distant" if design.has_distant_null else "parametric"
    return tests[list(_COLUMNS)].dropna(subset="p"), null_name


def _list_testable_states(states: Array, patient_ids: IntArray) -> tuple[IntArray, Array]:
    """Return the feature row and the code of each state that varies between enough patients."""
    order = np.argsort(patient_ids, kind="stable")
    starts = np.unique(patient_ids[order], return_index=True)[1]

    def is_frequent(mask: BoolArray) -> BoolArray:
        if len(starts) < len(order):
            mask = np.logical_or.reduceat(mask[:, order], starts, axis=1)
        return mask.sum(axis=1) >= MIN_PATIENTS_PER_STATE

    is_observed = states != MISSING_STATE
    hyper, hypo = (
        is_frequent(states == code) & is_frequent(is_observed & (states != code))
        for code in (HYPER, HYPO)
    )
    # Where every sample is aberrant, the two indicators are one contrast.
    hypo &= (states == 0).any(axis=1)
    rows, is_hypo = np.nonzero(np.column_stack([hyper, hypo]))
    return rows, np.where(is_hypo, HYPO, HYPER).astype(np.int8)


def _fit_slopes(
    block: tuple[IntArray, IntArray],
    *,
    indicators: SharedRows,
    expression: SharedRows,
    adjustment: Adjustment,
) -> FloatArray:
    """The adjusted regression coefficient of log2 expression on each indicator."""
    units, norms = [], []
    for matrix, rows in zip((indicators, expression), block, strict=True):
        unique_rows, inverse = np.unique(rows, return_inverse=True)
        values = adjustment.average_patients(matrix.take(unique_rows))
        unit_residuals = adjustment.compute_residuals(values)
        means = np.nansum(values, axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)
        units.append(unit_residuals[inverse])
        norms.append(np.nansum(unit_residuals * (values - means[:, None]), axis=1)[inverse])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.einsum("ij,ij->i", *units) * norms[1] / norms[0]
