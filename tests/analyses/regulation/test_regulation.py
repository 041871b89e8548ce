"""`predict_regulation`, its command, and the saved model."""

import json
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import methylens
from methylens import InputError
from methylens.stats.metrics import compute_auc


def build_arguments(files, *contrast):
    return (
        *("--samples", files["samples"], "--annotation", files["manifest"], "--group", "tissue"),
        *("--contrast", *(contrast or ("tumour", "normal"))),
    )


def test_planted_signal_is_detected_in_every_family(result, study):
    assert result.auc > 0.88
    assert result.auc > result.baseline_auc + 0.05
    actual = result.predictions.set_index("gene")["label"]
    assert (study.truth.set_index("gene")["label"].reindex(actual.index) == actual).mean() > 0.97
    alone = result.contributions.set_index(["kind", "part"])["auc_alone"]
    assert (alone["family"][["methylation", "histone", "conservation"]] > 0.7).all()
    assert alone["family", "sequence"] > 0.55
    assert alone["segment", "TSS200"] > alone["segment", "last_intron"] + 0.1
    assert result.auc == compute_auc(actual == "up", result.predictions["probability"])


def test_the_manifest_suffices_and_more_inputs_raise_the_auc(result, study, groups):
    alone = methylens.predict_regulation(study.methylation, study.expression, **groups)
    assert 0.75 < alone.auc < result.auc


def test_threads_and_order_change_nothing(result, study, families):
    def shuffle_axes(table):
        return table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)

    options = {"samples": study.samples[::-1], "annotation": study.annotation[::-1], "threads": 2}
    methylation = shuffle_axes(study.methylation)
    before = methylation.copy()
    repeated = methylens.predict_regulation(
        methylation, shuffle_axes(study.expression), **families | options
    )
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(repeated.tables[name], table)
    pd.testing.assert_frame_equal(methylation, before)


@pytest.mark.slow
def test_noise_scores_at_chance_when_each_gene_has_many_transcripts():
    scores = []
    for seed in range(6):
        noise = methylens.simulate("regulation", genes=250, samples=8, effect=0, seed=seed)
        models = pd.concat(
            noise.gene_models.assign(transcript=noise.gene_models["transcript"] + copy)
            for copy in "abcd"
        )
        actual = methylens.predict_regulation(
            noise.methylation,
            noise.expression,
            samples=noise.samples,
            group="tissue",
            contrast=("tumour", "normal"),
            annotation=noise.annotation,
            gene_models=models,
            level="transcript",
            classifier="knn,boosting",
            threads=1,
        )
        folds = actual.predictions.groupby("gene")["fold"]
        assert (folds.size() == 4).all()
        assert (folds.nunique() == 1).all()
        scores.append(actual.auc)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.04)


def test_genes_that_share_a_probe_share_a_fold(study, groups):
    links = study.annotation[["Name", "UCSC_RefGene_Name"]].set_axis(["probe", "gene"], axis=1)
    genes = study.truth["gene"].to_numpy()
    partner = dict(zip(genes[:40], genes[40:80], strict=True))
    shared = links[links["gene"].isin(partner)].drop_duplicates("gene").replace({"gene": partner})
    options = groups | {"annotation": pd.concat([links, shared]), "classifier": "logistic"}
    actual = methylens.predict_regulation(study.methylation, study.expression, **options)
    folds = actual.predictions.set_index("gene")["fold"]
    pairs = [pair for pair in partner.items() if set(pair) <= set(folds.index)]
    assert len(pairs) > 30
    assert all(folds[one] == folds[other] for one, other in pairs)


@pytest.mark.slow
def test_the_full_grid_has_every_share_and_split(study, groups, tmp_path):
    options = groups | {"grid": "full", "classifier": ["logistic"]}
    actual = methylens.predict_regulation(study.methylation, study.expression, **options)
    assert set(actual.grid["selector"]) == {"cfs", "gain-ratio", "relieff", "pca"}
    assert set(actual.grid["split"]) == {"inner", "10-fold", "90:10", "80:20", "70:30", "60:40"}
    assert len(actual.grid) == (4 * 11 + 1) * 6
    assert actual.grid["auc"].between(0.5, 1).all()
    assert actual.plot.grid_folds().axes


def test_the_papers_protocol_is_shown_beside_its_score_on_noise(study, families):
    options = families | {"protocol": "paper", "grid": "quick", "classifier": "logistic"}
    actual = methylens.predict_regulation(study.methylation, study.expression, **options)
    assert actual.paper.auc > actual.auc
    assert actual.paper.shuffled_auc > 0.75
    assert "not held out" in actual.summary()[-1]
    assert set(actual.grid["protocol"]) == {"nested", "paper", "paper, shuffled labels"}


def test_the_command_writes_a_model_that_predict_applies(run_command, files, tmp_path):
    peaks = f"H3K4me3={files['H3K4me3_tumour']},{files['H3K4me3_normal']}"
    study = (*build_arguments(files), "--gene-models", files["genes"])
    out, new = tmp_path / "out", tmp_path / "new"
    inputs = (files["methylation"], files["expression"])
    status, output = run_command("regulation", *inputs, *study, "--histone", peaks, "--out", out)
    assert status == 0, output
    assert "Held-out AUC" in output
    assert {"features.tsv", "predictions.tsv", "grid.tsv", "model"} < {
        p.name for p in out.iterdir()
    }
    figures = {"roc", "grid", "families", "segments", "clusters"}
    assert figures < {path.stem for path in (out / "figures").iterdir()}
    recorded = json.loads((out / "run.json").read_text())["inputs"]
    assert str(files["H3K4me3_normal"]) in {entry["path"] for entry in recorded}

    predict = ("predict", out / "model", files["methylation"], "--out", new)
    for options, cause in ((study, "--histone H3K4me3=FILE_A,FILE_B"), ((), "--group")):
        status, output = run_command(*predict, *options)
        assert (status, cause in output) == (2, True), output
    status, output = run_command(*predict, *study, "--histone", peaks)
    assert status == 0, output
    table = pd.read_csv(new / "predictions.tsv", sep="\t")
    assert {"gene", "predicted", "probability", "coverage", "call"} < set(table)
    assert len(table) == 200


def test_a_saved_model_holds_in_a_new_study(study, groups, tmp_path):
    trained = methylens.predict_regulation(study.methylation, study.expression, **groups).model
    model = methylens.load_model(trained.save(tmp_path / "model"))
    new = methylens.simulate("regulation", genes=200, samples=30, effect=1.3, seed=1)
    options = groups | {"samples": new.samples, "annotation": new.annotation}
    predictions = model.predict(new.methylation, **options).predictions
    pd.testing.assert_frame_equal(
        predictions, trained.predict(new.methylation, **options).predictions
    )
    labelled = predictions.merge(new.truth)
    assert compute_auc(labelled["label"] == "up", labelled["probability"]) > 0.75


@pytest.mark.parametrize("name", ["mask", "drop_sex", "max_missing"])
def test_a_saved_model_applies_its_training_filters(study, groups, tmp_path, name):
    annotation = study.annotation.assign(CHR=study.annotation["CHR"].astype(str))
    annotation.loc[::3, "CHR"] = "X"
    betas = study.methylation.copy()
    betas.iloc[::3, :3] = np.nan
    (tmp_path / "mask.txt").write_text("\n".join(betas.index[::3]))
    filters = {"mask": tmp_path / "mask.txt", "drop_sex": True, "max_missing": 0.2}
    options = groups | {"annotation": annotation}
    training = options | {name: filters[name], "classifier": "logistic"}
    trained = methylens.predict_regulation(betas, study.expression, **training).model
    unfiltered = replace(trained, filters={})
    expected = unfiltered.predict(betas, **options, **{name: filters[name]}).predictions
    (tmp_path / "mask.txt").unlink()
    actual = methylens.load_model(trained.save(tmp_path / "model")).predict(betas, **options)
    pd.testing.assert_frame_equal(actual.predictions, expected)
    assert not unfiltered.predict(betas, **options).predictions.equals(expected)
    checksums = {Path(item["path"]).name: item["sha256"] for item in actual.run.to_json()["inputs"]}
    assert (
        checksums["arrays.npz"] == sha256((tmp_path / "model/arrays.npz").read_bytes()).hexdigest()
    )
    assert "model.json" in checksums


@pytest.mark.parametrize(
    ("absent", "minimum", "maximum"), [(0, 0, 0), (0.17, 0, 0.1), (0.8, 0.85, 1)]
)
def test_absent_probes_lower_coverage_and_then_stop_calls(
    result, study, families, absent, minimum, maximum
):
    subset = study.methylation.sample(frac=1 - absent, random_state=0)
    predictions = result.model.predict(subset, **families).predictions
    assert predictions["coverage"].mean() == pytest.approx(1 - absent, abs=0.04)
    low = predictions["coverage"] < 0.5
    assert minimum <= low.mean() <= maximum
    assert (predictions["call"][low] == "no call").all()


@pytest.mark.slow
@settings(max_examples=3)
@given(st.integers(0, 100), st.sampled_from([1, 30]))
def test_reports_render_for_noise_and_for_one_gene(tmp_path_factory, seed, gene_count):
    noise = methylens.simulate("regulation", genes=60, samples=8, effect=0, seed=seed)
    links = noise.annotation[["Name", "UCSC_RefGene_Name"]].set_axis(["probe", "gene"], axis=1)
    options = {"samples": noise.samples, "group": "tissue", "contrast": ("tumour", "normal")}
    result = methylens.predict_regulation(
        noise.methylation, noise.expression, annotation=links, classifier="logistic", **options
    )
    assert result.save(tmp_path_factory.mktemp("training")).is_file()
    assert not hasattr(result.plot, "families")
    links = links[links["gene"].isin(noise.gene_models["gene"][:gene_count])]
    betas = noise.methylation.loc[links["probe"].unique()]
    prediction = result.model.predict(betas, annotation=links, **options)
    assert len(prediction.predictions) == gene_count
    assert prediction.save(tmp_path_factory.mktemp("prediction")).is_file()


def test_an_unknown_group_is_named(run_command, files, tmp_path):
    inputs = (files["methylation"], files["expression"], "--out", tmp_path / "out")
    status, output = run_command("regulation", *inputs, *build_arguments(files, "tumor", "normal"))
    assert status == 2
    assert "'tumor'. Did you mean 'tumour'?" in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_log_fc": 9}, "Too few .* 0 up and 0 down"),
        ({"level": "transcript"}, "requires `gene_models`"),
        ({"genome": "genome.fa"}, "requires `gene_models`"),
        ({"classifier": "forrest"}, "Did you mean 'forest'"),
        ({"max_q": 5}, "from 0 to 1"),
    ],
)
def test_bad_options_are_refused(study, groups, options, cause):
    with pytest.raises(InputError, match=cause):
        methylens.predict_regulation(study.methylation, study.expression, **groups | options)


def test_methylation_given_as_expression_is_refused(study, groups):
    with pytest.raises(InputError, match="rows are methylation probes"):
        methylens.predict_regulation(study.methylation, study.methylation, **groups)
