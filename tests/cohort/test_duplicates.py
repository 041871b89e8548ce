import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methylens
from methylens.cohort.duplicates import _find_neighbors, find_replicates, merge_identifiers
from methylens.cohort.loading import load_cohort
from methylens.config.shared import CohortConfig
from methylens.runtime.provenance import record_run

SEEDS = st.integers(0, 10**6)


def simulate_betas(rng, sample_count, probe_count=600, shift=0.0, noise=0.5):
    """The first half of the samples is shifted by `shift` M-units at half of the probes."""
    m_values = rng.choice([-3, 0, 3], (probe_count, 1)) + rng.normal(
        0, noise, (probe_count, sample_count)
    )
    m_values[: probe_count // 2, : sample_count // 2] += shift
    return (1 / (1 + 2**-m_values)).astype(np.float32)


@given(SEEDS, st.integers(2, 30), st.sampled_from([0, 0.2]))
def test_neighbor_distances_equal_the_reference_implementation(seed, sample_count, missing):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(sample_count, 200))
    values[rng.random(values.shape) < missing] = np.nan
    expected = np.sqrt(np.nanmean((values[:, None] - values) ** 2, axis=2))
    np.fill_diagonal(expected, np.inf)
    neighbors, distances = _find_neighbors(values)
    np.testing.assert_allclose(distances, np.sort(expected)[:, : distances.shape[1]])
    np.testing.assert_allclose(distances, np.take_along_axis(expected, neighbors, axis=1))


@given(SEEDS, st.integers(2, 4), st.sampled_from([0, 0.005, 0.015]), st.sampled_from([0, 0.1]))
def test_copies_and_technical_replicates_are_detected(seed, copy_count, noise, missing):
    rng = np.random.default_rng(seed)
    specimens = rng.permutation(np.repeat(np.arange(10), copy_count))
    betas = simulate_betas(rng, 10, shift=2)[:, specimens]
    betas = (betas + rng.normal(0, noise, betas.shape)).clip(0, 1).round(3)
    betas[rng.random(betas.shape) < missing] = np.nan
    replicate_ids = find_replicates(betas.astype(np.float32))
    assert np.array_equal(replicate_ids[:, None] == replicate_ids, specimens[:, None] == specimens)


@given(SEEDS, st.integers(2, 40), st.sampled_from([0, 1, 4]), st.sampled_from([0.1, 0.5, 1]))
def test_distinct_samples_of_tight_subtypes_stay_distinct(seed, sample_count, shift, noise):
    betas = simulate_betas(np.random.default_rng(seed), sample_count, shift=shift, noise=noise)
    group_ids = (np.arange(sample_count) >= sample_count // 2).astype(int)
    assert list(find_replicates(betas, group_ids)) == list(range(sample_count))


def test_cultures_of_one_condition_stay_distinct_unless_they_are_copies():
    rng = np.random.default_rng(0)
    conditions = np.repeat(np.arange(5), 3)
    copies = simulate_betas(rng, 5)[:, conditions]
    cultures = copies + rng.normal(0, 0.01, copies.shape).astype(np.float32)
    assert list(find_replicates(cultures, conditions)) == list(range(15))
    assert list(find_replicates(copies, conditions)) == list(3 * conditions)


def test_patients_that_share_an_array_are_merged():
    patient_ids, replicate_ids = np.array([0, 0, 1, 1, 2, 3]), np.array([0, 1, 1, 2, 3, 4])
    assert list(merge_identifiers(patient_ids, replicate_ids)) == [0, 0, 0, 0, 1, 2]


def test_load_cohort_lists_duplicates_and_counts_them_as_one_patient():
    betas = simulate_betas(np.random.default_rng(0), 6)[:, [0, 1, 2, 3, 4, 5, 1]]
    frame = pd.DataFrame(betas, [f"cg{index:08d}" for index in range(600)], list("abcdefg"))
    with record_run("test", {}) as recorder:
        cohort = load_cohort(CohortConfig(methylation=frame))
    assert list(cohort.patient_ids) == list(cohort.replicate_ids) == [0, 1, 2, 3, 4, 5, 1]
    assert [event.items for event in recorder.events if event.action == "warning"] == [("b = g",)]


@pytest.mark.parametrize(
    "name",
    [
        "gse40279_blood_age",
        "gse59685_cortex_chr22",
        "methped_brain_tumours",
        "tcga_brca_450k_paired",
        "tcga_laml_450k_paired",
        "tcga_lihc_locus_paired",
        "tcga_lusc_tumour_normal",
    ],
)
def test_a_real_cohort_has_only_the_planted_replicate(real_data, name):
    betas = methylens.read(real_data / "cohorts" / name / "beta.tsv.gz").X.T
    sample_count = betas.shape[1]
    noise = np.random.default_rng(0).normal(0, 0.015, len(betas)).astype(np.float32)
    replicate_ids = find_replicates(np.column_stack([betas, (betas[:, 3] + noise).clip(0, 1)]))
    assert list(replicate_ids) == [*range(sample_count), 3]
