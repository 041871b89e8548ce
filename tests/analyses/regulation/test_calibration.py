"""Negative controls: reversed contrasts, random halves, repeated donors and duplicate arrays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import methylens
from methylens import InputError
from methylens.analyses.regulation.config import PredictionConfig
from methylens.analyses.regulation.inputs import load_inputs
from methylens.runtime.parallel import Workers

RELEASED = Path(__file__).parents[2] / "released"


def reverse_contrast(options):
    histone = {mark: files[::-1] for mark, files in options.get("histone", {}).items()}
    return options | {"contrast": options["contrast"][::-1], "histone": histone}


def assert_antisymmetric(model, methylation, options):
    forward, reverse = (
        model.predict(methylation, **item).predictions
        for item in (options, reverse_contrast(options))
    )
    np.testing.assert_allclose(forward["probability"] + reverse["probability"], 1, atol=1e-6)
    assert forward["call"].replace({"up": "down", "down": "up"}).equals(reverse["call"])
    assert not (forward["predicted"] == reverse["predicted"]).any()
    return forward


def test_the_reversal_equals_the_features_of_the_reversed_contrast(study, families):
    betas = study.methylation.copy()
    betas.iloc[::50] = 0.37
    config = PredictionConfig.from_keywords({"methylation": betas, **families})
    inputs = load_inputs(config.study, Workers(1))
    table, _ = inputs.build_features(inputs.list_rows("gene"), Workers(1))
    expected = methylens.regulation_features(betas, **reverse_contrast(families)).iloc[:, 2:]
    _, actual = table.reversal.stack_contrasts(table.values, np.arange(len(table.columns)))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_probabilities_of_the_two_contrasts_sum_to_one(result, study, families):
    predictions = assert_antisymmetric(result.model, study.methylation, families)
    calls = predictions[predictions["call"] != "no call"].merge(study.truth)
    assert len(calls) > 0.3 * len(study.truth)
    assert (calls["call"] == calls["label"]).mean() > 0.9


def test_a_format_1_model_is_antisymmetric():
    inputs = RELEASED / "inputs/regulation"
    options = {"samples": inputs / "samples.csv", "annotation": inputs / "manifest.csv"}
    options |= {"group": "tissue", "contrast": ("tumour", "normal"), "threads": 1}
    model = methylens.load_model(RELEASED / "stored/regulation/knn")
    predictions = assert_antisymmetric(model, inputs / "methylation.tsv.gz", options)
    assert predictions["probability"].std() > 0.05


def test_a_gene_without_probes_has_no_direction(study, groups):
    model = methylens.predict_regulation(study.methylation, study.expression, **groups).model
    gene = study.truth["gene"][0]
    probes = study.annotation["Name"][study.annotation["UCSC_RefGene_Name"].str.contains(gene)]
    betas = study.methylation.copy()
    betas.loc[probes] = np.nan
    predictions = assert_antisymmetric(model, betas, groups)
    row = predictions.set_index("gene").loc[gene]
    assert (row["probability"], row["call"]) == (0.5, "no call")
    assert pd.isna(row["predicted"])


@pytest.mark.slow
def test_real_subtypes_get_calls_and_random_halves_do_not(real_data):
    directory = real_data / "cohorts/tcga_brca_450k_paired"
    betas = methylens.read(directory / "beta.tsv.gz")
    sheet = pd.read_csv(directory / "samples.tsv", sep="\t", index_col=0)
    options = {"samples": sheet, "group": "pam50", "contrast": ("Basal", "LumA")}
    options["annotation"] = directory / "probe_gene.tsv"
    result = methylens.predict_regulation(betas, directory / "expression_log2.tsv.gz", **options)
    assert len(result.predictions) == 571
    assert result.auc > 0.73
    assert result.baseline_auc == pytest.approx(0.69, abs=0.015)
    assert (assert_antisymmetric(result.model, betas, options)["call"] != "no call").mean() > 0.3
    halves, fractions = sheet[sheet["pam50"] == "LumA"], []
    for seed in range(5):
        labels = np.random.default_rng(seed).permutation(
            np.resize(options["contrast"], len(halves))
        )
        prediction = result.model.predict(
            betas, **options | {"samples": halves.assign(pam50=labels)}
        )
        fractions.append((prediction.predictions["call"] != "no call").mean())
    assert np.mean(fractions) < 0.02


@pytest.mark.parametrize("design", ["donors", "copies"])
def test_repeated_samples_of_noise_give_no_labels_and_no_calls(result, study, families, design):
    rng, donors = np.random.default_rng(0), np.repeat(np.arange(8), 4)
    names = [f"s{index:02}" for index in range(len(donors))]

    def simulate_noise(index):
        # Half of the rows are almost entirely donor-specific, and the others not at all.
        between = rng.normal(size=(len(index), 8))[:, donors]
        within = rng.normal(size=between.shape)
        weights = np.resize([0.1, 10], len(index))[:, None] * (design == "donors")
        return pd.DataFrame((between + weights * within) / np.hypot(1, weights), index, names)

    betas = 1 / (1 + 2 ** -simulate_noise(study.methylation.index))
    expression = 8 + simulate_noise(study.expression.index)
    sheet = pd.DataFrame(
        {"tissue": np.where(donors < 4, "tumour", "normal"), "donor": donors}, names
    )
    options = families | {"samples": sheet, "patient": "donor" if design == "donors" else None}
    assert result.model.predict(betas, **options).count_calls("no call") == 200
    with pytest.raises(InputError, match=r"Too few annotated genes .* 0 up and 0 down"):
        methylens.predict_regulation(betas, expression, min_log_fc=0, **options)


def test_copies_of_every_sample_leave_the_features_unchanged(study, groups):
    copies = study.methylation.add_suffix("_copy")
    sheet = pd.concat([study.samples, study.samples.set_axis(copies.columns)])
    with pytest.warns(UserWarning, match="duplicates"):
        actual = methylens.regulation_features(
            study.methylation.join(copies), **groups | {"samples": sheet}
        )
    expected = methylens.regulation_features(study.methylation, **groups)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
