from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from signature_runs import QUICK_SEARCH, run_signature
from sklearn.metrics import matthews_corrcoef

import methylens
from methylens import InputError
from methylens.analyses.signature import search
from methylens.analyses.signature.config import SearchConfig
from methylens.analyses.signature.dataset import build_dataset
from methylens.analyses.signature.grid import build_grid
from methylens.analyses.signature.scoring import CohortPredictions, build_score_tables
from methylens.cohort.loading import load_cohort
from methylens.config.shared import CohortConfig
from methylens.runtime.parallel import SERIAL


@pytest.mark.parametrize("error_count", [0, 3, 20])
def test_the_accuracy_interval_is_close_to_clopper_and_pearsons(error_count):
    y = np.arange(60) % 2
    predictions = CohortPredictions(
        y, np.arange(60), {"signature": y ^ (np.arange(60) < error_count)}
    )
    row = build_score_tables(("a", "b"), {"test": predictions}, 0).scores.iloc[0]
    expected = stats.binomtest(60 - error_count, 60).proportion_ci()
    assert (row.accuracy_low, row.accuracy_high) == pytest.approx(expected, abs=0.025)
    assert row.mcc_low < row.mcc <= row.mcc_high


@pytest.mark.parametrize("min_pilot_size", [10, 50])
def test_no_models_predictions_depend_on_the_labels_of_their_fold(min_pilot_size, monkeypatch):
    study = methylens.simulate("signature", probes=100, markers=8, effect=1)
    cohort = load_cohort(CohortConfig(methylation=study.methylation, samples=study.samples))
    dataset, folds = build_dataset(cohort, "subtype", None, None), np.arange(90) % 5
    monkeypatch.setattr(search, "create_stratified_folds", lambda *_: folds)
    monkeypatch.setattr(search, "MIN_PILOT_SIZE", min_pilot_size)
    grid = build_grid(SearchConfig(max_probes=10))
    expected = search.run_search(dataset, grid, 0, SERIAL).selections
    dataset.y[folds == 0] = (dataset.y[folds == 0] + 1) % 3
    actual = search.run_search(dataset, grid, 0, SERIAL).selections
    assert {"signature", "compact", "ripper"} <= actual.keys()
    for name, selection in actual.items():
        np.testing.assert_array_equal(selection.fold_probes[0], expected[name].fold_probes[0])
        # Warm starts differ when other folds keep other sizes.
        np.testing.assert_allclose(
            selection.probabilities[folds == 0], expected[name].probabilities[folds == 0], atol=0.01
        )


def test_predict_scores_a_saved_model_against_known_labels(study, result, tmp_path, run_command):
    result.model.save(tmp_path / "model")
    files = study.save(tmp_path / "inputs")
    sheet = pd.read_csv(files["new_samples"], index_col=0, dtype=str).iloc[::-1]
    sheet["subtype"] = ["other", None, "SUBTYPE 1", *sheet["subtype"][3:]]
    sheet.to_csv(tmp_path / "labels.csv")
    status, output = run_command(
        *("predict", tmp_path / "model", files["new_methylation"], "--out", tmp_path / "out"),
        *("--samples", tmp_path / "labels.csv", "--label", "subtype", "--no-report"),
    )
    assert status == 0 and "95% CI" in output and "of 1 samples of unseen classes" in output
    scores, table = (
        pd.read_csv(tmp_path / f"out/{name}.tsv", sep="\t") for name in ("scores", "predictions")
    )
    scored = table[table["label"].isin(result.model.classes)]
    assert scores["n_samples"].item() == len(scored) == len(sheet) - 2
    assert scores["mcc"].item() == pytest.approx(
        matthews_corrcoef(scored["label"], scored["predicted"])
    )


def test_copies_of_training_arrays_are_not_scored_as_a_test_cohort(study):
    sheet = pd.concat([study.samples, study.samples.add_suffix("b", axis=0)])
    training, test = study.methylation.iloc[:, :60], study.methylation.add_suffix("b")
    actual = run_signature(
        study, training, test=test.iloc[:, 50:], test_samples=sheet, **QUICK_SEARCH
    )
    assert (len(actual.test_predictions), actual.score(test=True).n_samples) == (40, 30)
    with pytest.raises(InputError, match="duplicates one in"):
        run_signature(study, training, test=test.iloc[:, :20], test_samples=sheet)


def test_labels_of_one_class_have_no_mcc_and_blank_labels_are_an_error(study, result, tmp_path):
    betas = study.methylation.iloc[:, :1]
    prediction = result.model.predict(betas, samples=study.samples, label="subtype")
    assert prediction.scores[["mcc", "mcc_low", "mcc_high"]].isna().all(axis=None)
    assert "MCC undefined" in str(prediction)
    prediction.save(tmp_path / "out")
    with pytest.raises(InputError, match="blank for every sample"):
        result.model.predict(betas, samples=study.samples.assign(subtype=None), label="subtype")


@pytest.mark.parametrize(("size", "expected"), [(1, "1 probe;"), (2, "2 probes;")])
def test_the_summary_states_the_compact_size(result, size, expected):
    scores = result.scores.assign(n_probes=np.where(result.scores["model"] == "compact", size, 50))
    assert f"As good within noise: {expected}" in str(replace(result, scores=scores))
