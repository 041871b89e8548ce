import json

import numpy as np
import pandas as pd
import pytest
from signature_runs import QUICK_SEARCH, run_signature

import methylens
from methylens import InputError
from methylens.models.registry import MULTICLASS_CLASSIFIERS


def test_simulated_markers_are_selected(study, result):
    assert result.mcc > 0.9
    assert result.ranking["probe"][:10].isin(study.truth["probe"]).all()
    marks = result.signature.merge(study.truth, on="probe")
    assert (marks["marks"] == marks["subtype"]).all()
    assert (marks["genes"] == marks["gene"]).all()
    assert sorted(result.predictions["sample"]) == sorted(study.samples.index)
    assert result.rules["conditions"].str.contains(r"cg\d+ \(").any()


def test_only_the_top_of_a_long_signature_is_enriched(study):
    options = {"annotation": study.annotation, "sets": study.gene_sets, "ranker": "anova"}
    actual = run_signature(study, classifier="svm", step=400, **options)
    assert len(actual.signature) == 400
    assert any("first 50 probes" in note.message for note in actual.run.notes)
    terms = actual.tables["enrichment/terms"]
    assert (terms["overlap"] < terms["size"]).any()


@pytest.mark.slow
def test_noise_scores_at_chance():
    studies = [
        methylens.simulate("signature", probes=10_000, samples=60, markers=0, seed=seed)
        for seed in range(5)
    ]
    assert np.mean([run_signature(study).mcc for study in studies]) < 0.08


def test_the_papers_protocol_is_optimistic_on_noise_and_labelled_so():
    noise = methylens.simulate("signature", probes=2_000, samples=45, markers=0)
    actual = run_signature(
        noise, protocol="paper", ranker="anova", classifier="svm", max_probes=200
    )
    assert min(actual.mcc, actual.shuffled_mcc) > 0.7
    assert all((table["protocol"] == "paper").all() for table in actual.tables.values())
    assert "not held out" in " ".join(actual.summary())


def test_a_patients_samples_stay_in_one_fold(study):
    sheet = study.samples.assign(person=np.arange(len(study.samples)) // 3)
    table = run_signature(study, None, sheet, patient="person", **QUICK_SEARCH).predictions
    assert (table.groupby(table["sample"].map(sheet["person"]))["fold"].nunique() == 1).all()


def test_the_order_of_rows_and_columns_changes_nothing(study, result):
    permuted = study.methylation.sample(frac=1, random_state=0).iloc[:, ::-1]
    actual = run_signature(study, permuted, annotation=study.annotation, threads=1)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(actual.tables[name], table, obj=name)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["nested", "paper"])
def test_monte_carlo_gives_a_cutoff_and_pairs(study, protocol, tmp_path):
    ranker = "mcfs" if protocol == "nested" else "auto"
    actual = run_signature(study, ranker=ranker, protocol=protocol, classifier="svm", shuffles=5)
    above = actual.ranking.loc[actual.ranking["above_cutoff"], "probe"]
    assert len(above) >= 10 and above.isin(study.truth["probe"]).mean() > 0.8
    assert actual.pairs["probe"][:5].isin(study.truth["probe"]).all()
    assert "Monte Carlo" in actual.save(tmp_path / "out").read_text()


@pytest.mark.parametrize("classifier", MULTICLASS_CLASSIFIERS)
def test_a_saved_model_predicts_as_it_did(study, classifier, tmp_path):
    actual = run_signature(study, ranker="anova", classifier=classifier, max_probes=12)
    assert len(actual.signature) <= 12
    actual.model.save(tmp_path / "model")
    before = actual.model.predict(study.methylation).predictions
    after = methylens.load_model(tmp_path / "model").predict(study.methylation).predictions
    pd.testing.assert_frame_equal(before, after)
    assert (after["predicted"] == after["sample"].map(study.samples["subtype"])).mean() > 0.85


def test_a_test_cohort_is_scored_on_shared_probes(study):
    new_betas = study.methylation.iloc[::2, 60:]
    actual = run_signature(
        study, study.methylation.iloc[:, :60], test=new_betas, test_samples=study.samples
    )
    assert actual.ranking["probe"].isin(new_betas.index).all()
    assert actual.score(test=True)["n_samples"] == 30
    assert actual.score(test=True)["mcc"] > 0.8


@pytest.fixture(scope="module")
def weak_model():
    """A model of overlapping classes, and many new samples."""
    study = methylens.simulate("signature", probes=300, samples=1_400, markers=20, effect=0.5)
    model = run_signature(study, study.methylation.iloc[:, :400], classifier="elastic-net").model
    return model, study.methylation.iloc[:, 400:], study.samples["subtype"]


@pytest.mark.parametrize("missing_fraction", [0, 0.17, 0.6])
def test_calls_are_calibrated(weak_model, missing_fraction):
    model, new_betas, labels = weak_model
    absent = np.random.default_rng(0).permutation(model.probes)[
        : round(missing_fraction * len(model.probes))
    ]
    table = model.predict(new_betas.drop(absent)).predictions
    called = table[table["call"] != "no call"]
    assert len(called) > 200 and table["coverage"].median() == pytest.approx(
        1 - missing_fraction, abs=0.03
    )
    is_correct = called["call"] == called["sample"].map(labels)
    # With most probes gone, the model may be more cautious than it need be.
    assert (
        -0.05
        < is_correct.mean() - called["probability"].mean()
        < (0.05 if missing_fraction < 0.5 else 0.1)
    )


def test_too_few_probes_or_an_outlier_get_no_call(weak_model):
    model, new_betas, _ = weak_model
    sparse_calls = model.predict(
        new_betas.drop(model.probes[len(model.probes) // 5 :]).iloc[:, :5]
    ).predictions
    assert set(sparse_calls["call"]) == {"no call"} and set(sparse_calls["reason"]) == {
        "low coverage"
    }
    outliers = model.predict(1 - new_betas.iloc[:, :5]).predictions
    assert set(outliers["reason"]) == {"unlike the training samples"}
    with pytest.raises(InputError, match="0 of the model's"):
        model.predict(new_betas.iloc[:, :5].add_suffix("9", axis=0))


def test_a_model_of_one_array_predicts_on_epic_v2(study, result):
    replicated = pd.concat([study.methylation.add_suffix(f"_TC1{n}", axis=0) for n in (1, 2)])
    calls = (result.model.predict(betas).predictions for betas in (replicated, study.methylation))
    pd.testing.assert_frame_equal(*calls)


def test_the_command_refuses_a_model_from_a_later_format(study, result, tmp_path, run_command):
    result.save(tmp_path / "out")
    study.methylation.to_csv(tmp_path / "new.csv")
    description_path = tmp_path / "out/model/model.json"
    description = json.loads(description_path.read_text())
    description_path.write_text(json.dumps({**description, "format": 999}))
    status, output = run_command(
        "predict", description_path.parent, tmp_path / "new.csv", "--out", tmp_path / "calls"
    )
    assert status == 2 and "999" in output and not (tmp_path / "calls").exists()


def test_bad_input_is_refused_with_its_cause(study):
    with pytest.raises(InputError, match=r"grade.*subtype"):
        run_signature(study, label="grade")
    rare = study.samples.assign(subtype=["rare", "rare", *study.samples["subtype"][2:]])
    with pytest.raises(InputError, match="too small for the folds: 'rare' has 2"):
        run_signature(study, samples=rare)
    renamed = study.methylation.add_suffix("9", axis=0)
    with pytest.raises(InputError, match="no probe in common"):
        run_signature(study, test=renamed, test_samples=study.samples)


def test_brain_tumours_are_classified_and_another_series_gets_no_wrong_call(real_data):
    training_directory, new_betas = (
        real_data / "cohorts" / name
        for name in ("methped_brain_tumours", "gse85212_medulloblastoma_paired")
    )
    actual = methylens.find_signature(
        training_directory / "beta.tsv.gz",
        samples=training_directory / "samples.tsv",
        label="class",
    )
    assert actual.mcc > 0.97
    calls = actual.model.predict(new_betas / "beta.tsv.gz").predictions
    assert set(calls["reason"]) == {"low coverage"}


def test_scale_applies_to_the_test_cohort(study):
    """M-values between 0 and 1 would be detected as betas."""
    m_values = study.methylation
    betas = 2**m_values / (1 + 2**m_values)
    options = {"ranker": "anova", "classifier": "svm", "test_samples": study.samples}
    actual = run_signature(
        study, m_values.iloc[:, :60], test=m_values.iloc[:, 60:], scale="m", **options
    )
    expected = run_signature(
        study,
        m_values.iloc[:, :60],
        test=betas.iloc[:, 60:],
        scale="m",
        test_scale="beta",
        **options,
    )
    pd.testing.assert_frame_equal(actual.test_predictions, expected.test_predictions, atol=1e-3)


def test_duplicate_arrays_of_noise_score_at_chance():
    noise = methylens.simulate("signature", probes=2_000, samples=45, markers=0)
    duplicated = pd.concat([noise.methylation, noise.methylation.add_suffix("b")], axis=1)
    sheet = pd.concat([noise.samples, noise.samples.add_suffix("b", axis=0)])
    actual = run_signature(noise, duplicated, sheet)
    assert actual.near_chance
    folds = actual.predictions.groupby(actual.predictions["sample"].str.removesuffix("b"))["fold"]
    assert (folds.nunique() == 1).all()
