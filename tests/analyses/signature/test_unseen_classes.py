import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from signature_runs import QUICK_SEARCH, run_signature

import methylens
from methylens.validation.novelty import fit_novelty_model


@pytest.fixture(scope="module")
def four_classes():
    """Subtype 4 equals subtype 1 at the markers of subtypes 1 to 3, and differs at 60 others."""
    study = methylens.simulate("signature", probes=1_500, samples=300, markers=15, effect=3)
    betas, labels = study.methylation.copy(), study.samples["subtype"].copy()
    unseen = labels.index[labels == "subtype 1"][::2]
    is_extreme = (betas.mean(axis=1) - 0.5).abs() > 0.3
    rows = betas.index[is_extreme].difference(study.truth["probe"])[::10][:60]
    betas.loc[rows, unseen] = 1 - betas.loc[rows, unseen]
    labels[unseen] = "subtype 4"
    seen_samples = labels.index.difference(unseen)
    model = run_signature(study, betas[seen_samples[:150]], max_probes=10, **QUICK_SEARCH).model
    return model, betas[seen_samples[150:]], betas[unseen], betas, labels


def test_a_class_that_the_signature_cannot_see_gets_no_call(four_classes):
    model, seen_betas, unseen, *_ = four_classes
    assert model.predict(seen_betas).called.mean() >= 0.9
    table = model.predict(unseen).predictions
    assert table["probability"].median() > 0.9
    assert (table["reason"] == "unlike the training samples").mean() >= 0.9
    assert model.predict(unseen, max_novelty=1000).called.mean() > 0.8


def test_known_samples_are_called_after_a_batch_effect_or_on_the_signature_alone(four_classes):
    model, seen_betas, *_ = four_classes
    shifts = np.random.default_rng(0).normal(0, 0.1, (len(seen_betas), 1))
    processed = 0.04 + 0.9 * expit(logit(seen_betas.clip(0.001, 0.999)) + shifts)
    assert model.predict(processed).called.mean() >= 0.85
    assert model.predict(seen_betas.loc[model.probes]).called.mean() >= 0.9


def test_the_reported_rejection_rate_tells_distinct_classes_from_indistinct_ones(four_classes):
    *_, betas, labels = four_classes
    labels = labels.copy()
    labels[labels.index[labels == "subtype 2"][::2]] = "same as 2"
    result = methylens.find_signature(
        betas, samples=labels.to_frame(), label="subtype", **QUICK_SEARCH
    )
    table = result.novelty.set_index("class")
    assert table.loc["subtype 4", "rejected_when_omitted"] > 0.9
    assert table.loc["same as 2", "rejected_when_omitted"] < 0.2
    assert table.loc["same as 2", "nearest_class"] == "subtype 2"


def test_a_saved_model_has_no_array_with_a_sample_axis(study, result, tmp_path):
    result.model.save(tmp_path / "model")
    with np.load(tmp_path / "model/arrays.npz") as arrays:
        assert all(len(study.samples) not in array.shape for array in arrays.values())
        assert "novelty.centroids" in arrays


@pytest.mark.slow
def test_ependymomas_get_no_call_from_a_model_without_them(real_data):
    directory = real_data / "cohorts/methped_brain_tumours"
    betas, sheet = (
        pd.read_csv(directory / name, sep="\t", index_col=0)
        for name in ("beta.tsv.gz", "samples.tsv")
    )
    is_unseen = sheet["class"].isin(["Ependymoma", "ETMR", "MB_WNT"])
    is_new = is_unseen | (np.arange(len(sheet)) % 4 == 0)
    result = methylens.find_signature(betas, samples=sheet[~is_new], label="class", **QUICK_SEARCH)
    assert result.model.predict(betas, samples=sheet[is_unseen]).called.mean() <= 0.1
    assert result.model.predict(betas, samples=sheet[is_new & ~is_unseen]).called.mean() >= 0.9


def test_predict_warns_if_the_array_lacks_the_novelty_probes(four_classes):
    model, seen_betas, *_ = four_classes
    assert "novelty check" not in str(model.predict(seen_betas).run.notes)
    notes = str(model.predict(seen_betas.loc[model.probes[:8]]).run.notes)
    assert "probes of the novelty check" in notes and "without a novelty check" in notes


def test_a_small_class_with_missing_values_discloses_no_sample_values():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [3, 12])
    x = rng.random((len(y), 30), np.float32)
    x[:2, :5], x[0, 5:10] = np.nan, np.nan
    model, _ = fit_novelty_model(x, y, np.arange(len(y)) % 3)
    assert not np.isin(model.profiles.centroids, x).any()
    np.testing.assert_allclose(model.profiles.centroids[0, :10], np.nanmean(x, 0)[:10], rtol=1e-5)
    assert np.isfinite(model.compute_novelty(x, y)).all()
