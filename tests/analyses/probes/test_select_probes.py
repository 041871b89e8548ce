import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import methylens
from methylens import InputError
from methylens.analyses.probes.methods import METHODS


def run_probes(study, methylation=None, expression=None, **options):
    return methylens.select_probes(
        study.methylation if methylation is None else methylation,
        study.expression if expression is None else expression,
        **{"annotation": study.annotation, **options},
    )


def index_by_gene(result):
    return result.genes.set_index("gene").sort_index()


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("probes", genes=60, samples=70, effect=2.5)


@pytest.fixture(scope="module")
def result(study):
    return run_probes(study)


@pytest.fixture(scope="module")
def noise():
    return methylens.simulate("probes", genes=300, samples=25, probes_per_gene=18, sensitive=0)


def test_planted_probes_are_recovered(study, result):
    sensitive, planted = set(result.genes.query("q < 0.05")["gene"]), set(study.truth["gene"])
    assert len(planted - sensitive) <= 1 and len(sensitive - planted) <= 2
    actual = study.truth.merge(result.probes, on=["gene", "probe"])
    assert len(actual) >= 0.9 * len(study.truth)
    assert (actual["sign_x"] == actual["sign_y"]).mean() > 0.9
    assert actual["stability"].mean() > 0.9 and actual["region"].notna().all()


@pytest.mark.parametrize("method", ["linear", "sfs-1nn"])
def test_noise_scores_at_chance(noise, method):
    genes = run_probes(noise, method=method).scored
    assert -0.12 < genes["mcc"].mean() < 0.03
    assert (genes["p"] < 0.05).mean() < 0.08 and genes["q"].min() > 0.05


def test_the_papers_protocol_scores_high_on_noise_and_says_so(noise):
    actual = run_probes(noise, protocol="paper")
    row = actual.comparison.iloc[0]
    assert 0.4 < row["mcc"] < 0.65 and row["mcc_shuffled"] == pytest.approx(row["mcc"], abs=0.05)
    assert abs(row["mcc_nested"]) < 0.05 and actual.scored["q"].min() > 0.05
    assert set(actual.scored["protocol"]) == {"paper"} and "NOT held out" in repr(actual)


@pytest.mark.slow
def test_every_method_finds_signal_and_scores_at_chance_when_shuffled(tmp_path):
    study = methylens.simulate("probes", genes=250, samples=25, sensitive=1, effect=4)
    files = study.save(tmp_path / "in")
    actual = run_probes(study, method="every", gene_models=files["genes"], repeats=3)
    table = actual.comparison.set_index("method")
    assert list(table.index) == list(METHODS)
    assert (table["mcc_shuffled"] < 0.06).all()
    assert (table["mcc"] > table["mcc_shuffled"] + 0.05).all()
    sizes = actual.scores.pivot(index="gene", columns="method", values="n_selected")
    for name in ("svm-rfe", "relieff-1", "relieff-3", "relieff-5", "random"):
        assert sizes[name].equals(sizes["sfs-1nn"])
    assert set(actual.repeats["method"]) == {"linear", "sfs-1nn", "random", "top-two"}
    assert "sfs-bayes" in actual.save(tmp_path / "out").read_text()


@pytest.mark.filterwarnings("ignore:.*lines above the table")
def test_the_simple_selectors_follow_their_definitions(tmp_path):
    study = methylens.simulate("probes", genes=12, samples=40, probes_per_gene=12, missing=0)
    files = study.save(tmp_path / "in")
    links = methylens.load_annotation(
        files["manifest"], gene_models=files["genes"]
    ).get_gene_links()
    methods = "top-two,anticorrelated,all-1nn,top-sd-1nn,tss-1nn,upstream-island-1nn"
    actual = run_probes(study, method=methods, gene_models=files["genes"], fold_change=1)
    selected = actual.scores.set_index(["gene", "method"])["selected"].fillna("").str.split(";")
    islands = study.annotation.set_index("IlmnID")["Relation_to_UCSC_CpG_Island"] == "Island"
    for gene, gene_links in links.groupby("gene"):
        betas = study.methylation.loc[gene_links["probe"]]
        r = betas.corrwith(study.expression.loc[gene], axis=1)
        upstream = ~gene_links["region"].isin(["Body", "3'UTR"]) & gene_links["probe"].map(islands)
        expected = {
            "top-two": r.abs().nlargest(2).index,
            "anticorrelated": [r.idxmin()],
            "all-1nn": betas.index,
            "top-sd-1nn": [betas.std(axis=1).idxmax()],
            "tss-1nn": gene_links["probe"][gene_links["tss_distance"].abs() <= 2_500],
            "upstream-island-1nn": gene_links["probe"][upstream],
        }
        for method, probes in expected.items():
            assert set(selected[gene, method]) - {""} == set(probes), (gene, method)


def test_order_threads_and_other_genes_change_no_score(study, result):
    mixed = study.methylation.sample(frac=1, random_state=0).iloc[:, ::-1]
    again = run_probes(study, mixed, study.expression[::-1], threads=1)
    pd.testing.assert_frame_equal(again.genes, result.genes)
    subset = index_by_gene(run_probes(study, expression=study.expression[:20]))[["mcc", "selected"]]
    pd.testing.assert_frame_equal(subset, index_by_gene(result).loc[subset.index, subset.columns])


def test_labels_follow_the_fold_change_and_small_classes_are_skipped(study):
    expression = study.expression.copy()
    expression.iloc[0] = [9] * 4 + [7] * 60 + [5] * 6
    genes = index_by_gene(run_probes(study, expression=expression))
    changes = expression.sub(expression.median(axis=1), axis=0)
    # A sample in which none of a gene's probes was measured is not counted.
    assert ((changes > np.log2(1.2)).sum(axis=1) - genes["n_up"]).between(0, 1).all()
    assert genes.loc[expression.index[0], "status"] == "fewer than 5 samples up"


def test_ratios_use_their_direction_and_the_smaller_fold(study):
    ratios = study.expression.sub(study.expression.mean(axis=1), axis=0).round(1)
    direct = run_probes(study, expression=ratios, ratio="treated/control")
    inverse = run_probes(
        study, expression=-ratios * np.log10(2), ratio="control/treated", expression_scale="log10"
    )
    assert ((ratios > np.log2(1.1)).sum(axis=1) - index_by_gene(direct)["n_up"]).between(0, 1).all()
    pd.testing.assert_series_equal(index_by_gene(direct)["mcc"], index_by_gene(inverse)["mcc"])


def test_rows_may_be_transcripts(study, result, tmp_path):
    models = study.gene_models.iloc[:, :2].set_axis(["gene", "transcript"], axis=1)
    names = models.drop_duplicates("gene").set_index("gene")["transcript"]
    files = study.save(tmp_path / "in")
    actual = run_probes(
        study, expression=study.expression.rename(names), gene_models=files["genes"]
    )
    assert set(actual.genes["gene"]) == set(names)
    assert actual.scored["mcc"].mean() == pytest.approx(result.scored["mcc"].mean(), abs=0.05)


def test_duplicated_samples_of_a_patient_do_not_predict_each_other(noise):
    betas, expression = (
        pd.concat([table, table.add_suffix("b")], axis=1)
        for table in (noise.methylation, noise.expression[:150])
    )
    sheet = pd.DataFrame({"person": betas.columns.str.removesuffix("b")}, betas.columns)
    for options in ({}, {"samples": sheet, "patient": "person"}):
        actual = run_probes(noise, betas, expression, method="sfs-1nn", **options)
        assert actual.parameters["patients"] == 25
        assert actual.scored["mcc"].mean() < 0.05 and actual.sensitive.empty


def test_a_saved_selection_gives_the_same_gene_methylation(study, result, tmp_path):
    result.save(tmp_path / "out")
    collapsed = methylens.collapse(study.methylation, selection=tmp_path / "out").gene_methylation
    np.testing.assert_allclose(collapsed, result.gene_methylation, atol=1e-6)
    gene = result.probes.query("flipped")["gene"].iloc[0]
    gene_links = result.probes[result.probes["gene"] == gene].set_index("probe")
    betas = study.methylation.loc[gene_links.index].dropna(axis=1)
    betas.loc[gene_links["flipped"]] = 1 - betas.loc[gene_links["flipped"]]
    np.testing.assert_allclose(collapsed.loc[gene, betas.columns], betas.mean(), atol=1e-6)


def test_two_runs_overlap_by_the_hypergeometric_test(study, result):
    other = run_probes(study, study.methylation.iloc[:, :40], compare=result)
    row = methylens.overlap(other, result).iloc[0]
    sizes = row[["scored_in_both", "in_first", "in_second"]].astype(int)
    assert row["p"] == pytest.approx(hypergeom.sf(row["overlap"] - 1, *sizes)) and row["p"] < 1e-4
    assert other.overlap["overlap"][0] == row["overlap"]


@pytest.mark.parametrize(("method", "need"), [("tss", "transcription"), ("upstream-island", "CpG")])
def test_a_method_that_lacks_annotation_says_so(study, method, need):
    links = methylens.load_annotation(study.annotation).links[["probe", "gene"]]
    with pytest.raises(InputError, match=f"The method {method} needs.*{need}"):
        run_probes(study, annotation=links, method=["linear", method])


def test_bad_input_is_named(study):
    with pytest.raises(InputError, match=r"sfs-1nm.*sfs-1nn"):
        run_probes(study, method="sfs-1nm")
    with pytest.raises(InputError, match="share only 8 samples"):
        run_probes(study, study.methylation.iloc[:, :8])
    with pytest.raises(InputError, match=r"No row of .* is a gene with probes"):
        run_probes(study, expression=study.expression.add_prefix("other", axis=0))


def test_real_tumours_score_above_the_papers_method(real_data):
    directory = real_data / "cohorts/tcga_lihc_locus_paired"
    actual = methylens.select_probes(
        directory / "beta.tsv.gz",
        directory / "expression_log2.tsv.gz",
        annotation=directory / "probe_gene.tsv",
        method="linear,sfs-1nn",
    )
    linear, paper = actual.comparison["mcc"]
    assert linear > 0.25 and linear > 1.3 * paper
    assert actual.parameters["patients"] < actual.gene_methylation.shape[1]
